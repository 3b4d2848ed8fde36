from argparse import Namespace
from collections.abc import Mapping
from contextlib import nullcontext

from metercast.cli.console import Shown
from metercast.cli.survey import Survey, without_repeats
from metercast.inputs import check_not_input, recording_of, site_of
from metercast.producers.files import table_writer
from metercast.producers.records import READINGS_SCHEMA, readings_table
from metercast.settings import Settings

SHOWN_FILES = 10


def main(arguments: Namespace, settings: Settings) -> None:
    if arguments.output:
        check_not_input(arguments.output, arguments.files)
    with (
        table_writer(arguments.output, READINGS_SCHEMA) if arguments.output else nullcontext() as write,
        recording_of(arguments.files, settings, site := site_of(settings)) as recording,
    ):
        survey = Survey(site, len(recording.meter_ids))
        for readings in without_repeats(Shown("inspecting", recording, recording.count)):
            survey.add(readings)
            if write:
                write(readings_table(readings))
    for reader in recording.readers[:SHOWN_FILES]:
        _print(reader.label, reader.describe())
    if len(recording.readers) > SHOWN_FILES:
        print(f"and {len(recording.readers) - SHOWN_FILES:,} more")
    _print("In all", survey.facts(recording.count))
    if arguments.output:
        print(f"written to {arguments.output}")


def _print(title: str, facts: Mapping[str, str]) -> None:
    print(title, *(f"  {name:<10} {text}" for name, text in facts.items()), sep="\n")
