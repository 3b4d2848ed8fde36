import sys
from argparse import Namespace

from metercast.api.backtesting import BacktestResult, Plan, run_backtest
from metercast.api.job import Job
from metercast.cli.console import TERMINAL, note, print_table
from metercast.inputs import parse_time
from metercast.models.evaluation.delivery import Delivery
from metercast.reports.summary import delivery_note, score_cells
from metercast.settings import Settings


def main(arguments: Namespace, settings: Settings) -> None:
    start = parse_time(arguments.start, "--from", settings)
    plan = Plan(start, arguments.models, Delivery(arguments.delivery_every, arguments.delay), arguments.minutes)
    result = run_backtest(Job.of_files(arguments.files, settings, TERMINAL), plan, arguments.report)
    note(delivery_note(plan.delivery))
    if arguments.json:
        sys.stdout.write(result.to_json())
    else:
        _print_tables(result)
    if arguments.report:
        note(f"report: {arguments.report}")


def _print_tables(result: BacktestResult) -> None:
    for number, (title, table) in enumerate(result.tables().items()):
        if number:
            print()
        print(title)
        print_table(*score_cells(table))
