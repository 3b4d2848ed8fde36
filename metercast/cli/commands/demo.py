from argparse import Namespace

from metercast.api.backtesting import Plan, score
from metercast.api.job import Job
from metercast.cli.console import TERMINAL, note, print_table
from metercast.models.trial import open_model
from metercast.producers.files import replacing
from metercast.producers.simulator.fleet import simulate
from metercast.reports.summary import score_cells
from metercast.settings import Settings
from metercast.stream.calendar import DAY, HOUR, Calendar
from metercast.stream.site import Site

METERS = 200
DAYS = 35
SCORED_DAYS = 14
START = 1_772_409_600  # 2 March 2026
INTERVAL_S = 900
SEED = 0


def main(arguments: Namespace, settings: Settings) -> None:
    saved = open_model(settings.model, settings.device, TERMINAL.warn)
    model = saved.model
    batches = list(simulate(METERS, DAYS, START, INTERVAL_S, SEED, Calendar(settings.timezone)))
    count = sum(map(len, batches))
    note(f"Simulated {METERS} meters for {DAYS} days: {count:,} synthetic 15-minute readings.")
    note(f"Forecasting with {model.name} on {model.device}; the first run also compiles the engine.")

    job = Job(settings, Site(settings), inputs=[], reporter=TERMINAL)
    plan = Plan(start=START + (DAYS - SCORED_DAYS) * DAY * HOUR)
    with replacing(arguments.report) as report:
        tracked = TERMINAL.tracked("forecasting", batches, count)
        result = score(tracked, job, plan, [saved], f"{METERS} synthetic meters")
        report.write_text(result.to_html(), "utf-8")
    note(f"Next-hour errors over the last {SCORED_DAYS} days:\n")
    print_table(*score_cells(result.scores))
    note(f"\nReport: {arguments.report.resolve()}")
