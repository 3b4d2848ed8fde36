"""What a model costs to hold, train and run."""

import timeit

from metercast.models.folder import SavedModel
from metercast.stream.windows import Windows


def cost_of(saved: SavedModel, windows: Windows) -> dict[str, float]:
    """Measure a model. Its inference time is for one window's next hour, features included, in a batch of them all."""
    size = saved.model.size(windows)
    timings = timeit.repeat(lambda: saved.model.predict(windows, 1), number=1, repeat=2)
    return {
        "parameters": size.parameters,
        "flops": size.flops,
        "training_s": saved.card.training.get("seconds", float("nan")),
        "inference_us": 1e6 * min(timings) / windows.size,
    }
