import time
from argparse import Namespace

import msgspec
import numpy as np

from metercast.console import Shown, note, progress_bar
from metercast.inputs import format_time, parse_time, recording_of
from metercast.settings import Settings
from models.examples import sample_examples
from models.finetuning import MOST_EXAMPLES, fine_tune
from models.folder import check_destination, load_model, save_model
from models.inference import choose_device
from stream.calendar import Calendar
from stream.readings import before


def main(arguments: Namespace, settings: Settings) -> None:
    began, seconds = time.monotonic(), 60 * arguments.minutes
    check_destination(arguments.output)
    base, device = load_model(settings.model), choose_device(settings.device)
    until, calendar = parse_time(arguments.until, "--until", settings), Calendar(settings.timezone, settings.holidays)
    with recording_of(arguments.files, settings) as recording:
        batches = before(Shown("making examples", recording, recording.count), until)
        examples = sample_examples(batches, settings, MOST_EXAMPLES, np.random.default_rng(0))
    with progress_bar("training", seconds) as update:

        def on_step(error: float) -> None:
            update(completed=time.monotonic() - began, description=f"training; validation error {error:.4f}")

        tuned = fine_tune(base.network, examples, device, began + seconds, on_step)

    hours = np.array([examples.windows.origin.min() + 1, tuned.validation_hour, examples.windows.origin.max() + 1])
    first, validation, last = map(format_time, calendar.start_of(hours).tolist())
    training = {
        "from_model": base.name,
        "first_hour": first,
        "first_validation_hour": validation,
        "last_hour": last,
        "timezone": calendar.zone.key,
        "holidays": settings.holidays,
        "examples": examples.size,
        "steps": tuned.steps,
        "validation_error_before": round(tuned.error_before, 4),
        "validation_error_after": round(tuned.error_after, 4),
    }
    save_model(arguments.output, msgspec.structs.replace(base.card, training=training), tuned.network)
    note(f"{examples.size:,} examples on {device}; validated on the hours from {validation}")
    print(f"validation error (scaled MAE): {tuned.error_before:.4f} before, {tuned.error_after:.4f} after")
    kept = "the fine-tuned model" if tuned.steps else f"{base.name} unchanged, as nothing better was found in time"
    print(f"wrote {arguments.output}: {kept}")
