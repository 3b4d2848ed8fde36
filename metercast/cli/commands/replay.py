from argparse import Namespace
from contextlib import closing

from metercast.cli.console import Shown
from metercast.inputs import recording_of, site_of
from metercast.producers.replay import as_they_end, replay
from metercast.settings import Settings
from metercast.stream.transport.clients import connect


def main(arguments: Namespace, settings: Settings) -> None:
    with (
        closing(connect(settings.kafka)) as client,
        recording_of(arguments.files, settings, site_of(settings)) as recording,
    ):
        batches = Shown("publishing", recording, recording.count)
        replay(as_they_end(batches) if arguments.live else batches, client, settings.topics, arguments.speed)
    print(f"{recording.count:,} readings published to {settings.topics.readings}")
