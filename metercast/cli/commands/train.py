import time
from argparse import Namespace

from metercast.cli.console import note
from metercast.fitting import fit
from metercast.inputs import parse_time, recording_of, site_of
from metercast.models.devices import choose_device
from metercast.models.folder import check_destination, save_model
from metercast.models.training.fitting import starting_point
from metercast.settings import Settings


def main(arguments: Namespace, settings: Settings) -> None:
    deadline = time.monotonic() + 60 * arguments.minutes
    until = parse_time(arguments.until, "--until", settings)
    check_destination(arguments.output)
    start = starting_point(settings.model, dict(arguments.options), settings.preprocessing)
    start.on(choose_device(settings.device))
    with recording_of(arguments.files, settings, site := site_of(settings)) as recording:
        card, model = fit(start, recording, until, site, deadline)
    save_model(arguments.output, card, model)

    facts = card.training
    note(f"{facts['examples']:,} examples on {model.device}; validated from {facts['first_validation_hour']}")
    if "from_model" not in facts:
        print(f"validation error (scaled MAE): {facts['validation_error_after']:.4f}")
        print(f"wrote {arguments.output}: {model.name}")
        return
    before = facts["validation_error_before"]
    after = facts["validation_error_after"]
    print(f"validation error (scaled MAE): {before:.4f} before, {after:.4f} after")
    unchanged = f"{facts['from_model']} unchanged, as nothing better was found in time"
    print(f"wrote {arguments.output}: {'the fine-tuned model' if facts['steps'] else unchanged}")
