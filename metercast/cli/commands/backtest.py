import sys
import time
from argparse import Namespace
from contextlib import nullcontext

from metercast.cli.console import Shown, note
from metercast.fitting import fit
from metercast.inputs import check_not_input, format_time, parse_time, recording_of, site_of
from metercast.models.devices import choose_device
from metercast.models.evaluation.backtest import backtest
from metercast.models.evaluation.delivery import Delivery
from metercast.models.folder import load_model, needs_training
from metercast.models.online.challengers import challengers
from metercast.models.training.fitting import starting_point
from metercast.producers.files import replacing
from metercast.reports.summary import as_json, delivery_note, print_scores
from metercast.settings import Settings


def main(arguments: Namespace, settings: Settings) -> None:
    start = parse_time(arguments.start, "--from", settings) or 0
    device = choose_device(settings.device)
    delivery = Delivery(arguments.delivery_every, arguments.delay)
    chosen = {
        name: starting_point(name, {}, settings.preprocessing) if needs_training(name) else load_model(name)
        for name in arguments.models or [settings.model]
    }
    if arguments.report:
        check_not_input(arguments.report, arguments.files)
    with replacing(arguments.report) if arguments.report else nullcontext() as report:
        with recording_of(arguments.files, settings, site := site_of(settings)) as recording:
            for name, model in chosen.items():
                model.on(device)
                if needs_training(name):
                    note(f"training {name} on the hours before --from")
                    chosen[name] = fit(model, recording, start, site, time.monotonic() + 60 * arguments.minutes)
                elif (last_hour := str(model.card.training.get("last_hour", ""))) >= format_time(start):
                    note(f"{name} was trained on hours up to {last_hour}: if on these meters, its scores flatter it")
            saved = {each.model.name: each for each in chosen.values()}
            batches = Shown("backtesting", recording, recording.count)
            models = {name: each.model for name, each in saved.items()}
            result = backtest(batches, site, models, challengers(settings.online), start, delivery)
        if report:
            from metercast.reports.report import render  # matplotlib is slow to import

            report.write_text(render(result, saved, ", ".join(path.name for path in arguments.files)), "utf-8")
    note(delivery_note(delivery))
    if arguments.json:
        sys.stdout.write(as_json(result, saved))
    else:
        print_scores(result, saved)
    if arguments.report:
        note(f"report: {arguments.report}")
