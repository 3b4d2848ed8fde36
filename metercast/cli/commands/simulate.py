from argparse import Namespace

from metercast.cli.console import Shown
from metercast.inputs import parse_time
from metercast.settings import Settings
from producers.files import table_writer
from producers.records import READINGS_SCHEMA, readings_table
from producers.simulator.fleet import simulate
from stream.calendar import DAY, HOUR, Calendar
from stream.errors import InputError
from stream.readings import LATEST_START

DEFAULT_INTERVAL_S = 900


def main(arguments: Namespace, settings: Settings) -> None:
    interval_s, start = settings.interval_s or DEFAULT_INTERVAL_S, parse_time(arguments.start, "--start", settings) or 0
    if start + arguments.days * DAY * HOUR > LATEST_START:
        raise InputError("--start: the simulation must end before 2100")
    batches = simulate(arguments.meters, arguments.days, start, interval_s, arguments.seed, Calendar(settings.timezone))
    count = arguments.meters * arguments.days * DAY * HOUR // interval_s
    schema = READINGS_SCHEMA.remove(READINGS_SCHEMA.get_field_index("estimated"))
    with table_writer(arguments.output, schema) as write:
        for readings in Shown("simulating", batches, count):
            write(readings_table(readings).select(schema.names))
    print(f"{count:,} synthetic readings of {arguments.meters:,} meters written to {arguments.output}")
