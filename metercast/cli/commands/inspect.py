from argparse import Namespace
from collections.abc import Mapping
from contextlib import nullcontext

from metercast.api.job import Job
from metercast.cli.console import TERMINAL
from metercast.cli.survey import Survey, without_repeats
from metercast.inputs import check_not_input
from metercast.producers.files import table_writer
from metercast.producers.records import HINDSIGHT, READINGS_SCHEMA, readings_table, with_hindsight
from metercast.settings import Settings

SHOWN_FILES = 10


def main(arguments: Namespace, settings: Settings) -> None:
    if arguments.output:
        check_not_input(arguments.output, arguments.files)
    job = Job.of_files(arguments.files, settings, TERMINAL)
    with (
        table_writer(arguments.output, READINGS_SCHEMA.append(HINDSIGHT))
        if arguments.output
        else nullcontext() as write,
        job.recording(as_net_energy=True) as recording,
    ):
        survey = Survey(job.site, len(recording.meter_ids))
        for readings in without_repeats(TERMINAL.tracked("inspecting", recording, recording.count)):
            survey.add(readings)
            if write:
                write(with_hindsight(readings_table(readings), readings))
    for reader in recording.readers[:SHOWN_FILES]:
        _print_facts(reader.label, reader.describe())
    if len(recording.readers) > SHOWN_FILES:
        print(f"and {len(recording.readers) - SHOWN_FILES:,} more")
    _print_facts("In all", survey.facts(recording.count))
    if arguments.output:
        print(f"written to {arguments.output}")


def _print_facts(title: str, facts: Mapping[str, str]) -> None:
    print(title, *(f"  {name:<10} {text}" for name, text in facts.items()), sep="\n")
