"""Model folders for tests."""

from types import SimpleNamespace

from metercast.models.folder import load_model, save_model


def save_changed(source, folder, array, value, place=slice(None)):
    """Save a model, with right checksums, in which some of one array's weights have this value."""
    card, model = load_model(str(source))
    weights = model.weights()
    weights[array] = weights[array].copy()
    weights[array].reshape(-1)[place] = value
    save_model(folder, card, SimpleNamespace(weights=lambda: weights))
