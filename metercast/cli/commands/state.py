from argparse import Namespace
from contextlib import closing

from metercast.consumers.admin.erasing import erase_meters
from metercast.consumers.admin.exporting import export_state
from metercast.consumers.admin.importing import import_state
from metercast.producers.files import replacing
from metercast.settings import Settings
from metercast.stream.transport.clients import connect


def main(arguments: Namespace, settings: Settings) -> None:
    kafka = settings.kafka
    topics = settings.topics
    with closing(connect(kafka)) as client:
        if arguments.action == "export":
            with replacing(arguments.output, is_private=True) as path:  # It holds customers' data.
                count = export_state(client, kafka, topics.readings, path)
            print(f"{count:,} meters of {kafka.group_id} written to {arguments.output}")
        elif arguments.action == "import":
            count = import_state(client, kafka, topics, settings.state_settings, arguments.file, arguments.from_start)
            print(f"{count:,} meters imported into {kafka.group_id}")
        else:
            count = erase_meters(client, kafka, topics.readings, arguments.meter_ids)
            print(f"{count:,} meters erased from {kafka.group_id}")
