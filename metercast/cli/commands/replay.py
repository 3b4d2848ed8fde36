from argparse import Namespace
from contextlib import closing

from metercast.api.job import Job
from metercast.cli.console import TERMINAL
from metercast.producers.replay import as_they_end, replay
from metercast.settings import Settings
from metercast.stream.transport.clients import connect


def main(arguments: Namespace, settings: Settings) -> None:
    with (
        closing(connect(settings.kafka)) as client,
        Job.of_files(arguments.files, settings, TERMINAL).recording() as recording,
    ):
        batches = TERMINAL.tracked("publishing", recording, recording.count)
        replay(as_they_end(batches) if arguments.live else batches, client, settings.topics, arguments.speed)
    print(f"{recording.count:,} readings published to {settings.topics.readings}")
