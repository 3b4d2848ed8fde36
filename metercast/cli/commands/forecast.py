from argparse import Namespace

import numpy as np

from metercast.cli.console import Shown, note
from metercast.inputs import check_not_input, parse_time, recording_of, site_of
from metercast.models.devices import choose_device
from metercast.models.folder import load_model
from metercast.producers.files import table_writer
from metercast.producers.records import issued
from metercast.settings import Settings
from metercast.stream.engine import Engine
from metercast.stream.errors import InputError
from metercast.stream.forecasting.daily import DAILY
from metercast.stream.forecasting.hourly import FORECAST
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import REJECTIONS, Outcome


def main(arguments: Namespace, settings: Settings) -> None:
    check_not_input(arguments.output, arguments.files)
    model = load_model(settings.model).on(choose_device(settings.device))
    engine = Engine(site_of(settings), model, publish_from=parse_time(arguments.start, "--from", settings))
    store = MeterStore()
    outcomes = np.zeros(len(Outcome), int)
    forecasts = 0
    gaps = 0
    outliers = 0
    unconfirmed = 0
    with (
        table_writer(arguments.output, issued((DAILY if settings.daily else FORECAST).empty_table()).schema) as write,
        recording_of(arguments.files, settings, engine.site) as recording,
    ):
        for readings in Shown("forecasting", recording, recording.count):
            step = engine.step([(store, readings)])
            write(table := issued(step.days if settings.daily else step.forecasts))
            (receipt,) = step.receipts
            outcomes += np.bincount(receipt.outcomes, minlength=len(Outcome))
            forecasts = forecasts + len(table)
            unconfirmed = unconfirmed + receipt.discarded
            gaps = gaps + receipt.gaps
            outliers = outliers + receipt.outliers
        for outcome, detail in REJECTIONS.items():
            if outcomes[outcome] > recording.count / 2:
                raise InputError(f"{arguments.files[0]}: most readings cannot be used: {detail}")
            if outcomes[outcome]:
                note(f"{outcomes[outcome]:,} readings were not used: {detail}")
    if unconfirmed := unconfirmed + int(store.meters["held_count"].sum()):
        note(f"{unconfirmed:,} readings were not used: no second reading confirmed their jump in time")
    note(f"{gaps:,} missing and {outliers:,} faulty readings were replaced")
    print(f"{forecasts:,} forecasts by {model.name} on {model.device} written to {arguments.output}")
