import sys
from argparse import Namespace
from contextlib import nullcontext

from metercast.console import Shown, note
from metercast.inputs import check_not_input, parse_time, recording_of
from metercast.settings import Settings
from metercast.summary import as_json, delivery_note, print_scores
from models.backtest import Delivery, backtest
from models.folder import load_model
from models.inference import choose_device
from models.online import challengers
from producers.files import replacing


def main(arguments: Namespace, settings: Settings) -> None:
    start = parse_time(arguments.start, "--from", settings) or 0
    delivery = Delivery(arguments.delivery_every, arguments.delay)
    loaded = [load_model(name).on(choose_device(settings.device)) for name in arguments.models or [settings.model]]
    if arguments.report:
        check_not_input(arguments.report, arguments.files)
    with replacing(arguments.report) if arguments.report else nullcontext() as report:
        with recording_of(arguments.files, settings) as recording:
            batches, models = Shown("backtesting", recording, recording.count), {model.name: model for model in loaded}
            result = backtest(batches, settings, models, challengers(settings.online), start, delivery)
        if report:
            from metercast.report import render  # matplotlib is slow to import

            report.write_text(render(result, ", ".join(path.name for path in arguments.files)), "utf-8")
    note(delivery_note(delivery))
    if arguments.json:
        sys.stdout.write(as_json(result))
    else:
        print_scores(result)
    if arguments.report:
        note(f"report: {arguments.report}")
