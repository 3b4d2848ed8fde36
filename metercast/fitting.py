"""Training a model on recorded readings, with progress shown."""

import time

import numpy as np

from metercast.cli.console import Shown, progress_bar
from metercast.consumers.files.recording import Recording
from metercast.models.folder import SavedModel
from metercast.models.interface import Budget
from metercast.models.training.examples import sample_examples
from metercast.models.training.fitting import MOST_EXAMPLES, train
from metercast.stream.errors import InputError
from metercast.stream.readings import before
from metercast.stream.site import Site


def fit(start: SavedModel, recording: Recording, until: int | None, site: Site, deadline: float) -> SavedModel:
    batches = before(Shown("making examples", recording, recording.count), until)
    examples = sample_examples(batches, site, MOST_EXAMPLES, np.random.default_rng(0))
    began = time.monotonic()
    title = f"training {start.card.architecture}"
    with progress_bar(title, deadline - began) as update:

        def on_step(loss: float) -> None:
            update(completed=time.monotonic() - began, description=f"{title}; validation loss {loss:.4f}")

        trained = train(start, examples, site.settings, Budget(deadline, on_step=on_step))
    if not trained.card.training["steps"] and not start.card.training:
        raise InputError(f"--minutes: the time was over before {start.card.architecture} had learnt anything")
    return trained
