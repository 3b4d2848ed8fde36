from argparse import Namespace

from metercast.cli.console import Shown, note, print_table
from metercast.models.devices import choose_device
from metercast.models.evaluation.backtest import backtest
from metercast.models.evaluation.delivery import Delivery
from metercast.models.folder import load_model
from metercast.models.online.challengers import challengers
from metercast.producers.files import replacing
from metercast.producers.simulator.fleet import simulate
from metercast.reports.report import render
from metercast.reports.summary import score_cells
from metercast.settings import Settings
from metercast.stream.calendar import DAY, HOUR, Calendar
from metercast.stream.site import Site

METERS = 200
DAYS = 35
SCORED_DAYS = 14
START = 1_772_409_600  # 2 March 2026


def main(arguments: Namespace, settings: Settings) -> None:
    saved = load_model(settings.model)
    model = saved.on(choose_device(settings.device))
    batches = list(simulate(METERS, DAYS, START, 900, 0, Calendar(settings.timezone)))
    count = sum(map(len, batches))
    note(f"Simulated {METERS} meters for {DAYS} days: {count:,} synthetic 15-minute readings.")
    note(f"Forecasting with {model.name} on {model.device}; the first run also compiles the engine.")
    with replacing(arguments.report) as report:
        shown = Shown("forecasting", batches, count)
        scored_from = START + (DAYS - SCORED_DAYS) * DAY * HOUR
        result = backtest(
            shown, Site(settings), {model.name: model}, challengers(settings.online), scored_from, Delivery()
        )
        report.write_text(render(result, {model.name: saved}, f"{METERS} synthetic meters"), "utf-8")
    note(f"Next-hour errors over the last {SCORED_DAYS} days:\n")
    print_table(*score_cells(result.by()))
    note(f"\nReport: {arguments.report.resolve()}")
