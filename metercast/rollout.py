"""Changing the model of a running worker: when its settings name another, or its folder is written anew."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from metercast.models.devices import choose_device
from metercast.models.folder import CARD, WEIGHTS, folder_of, load_model
from metercast.models.interface import TrainableModel
from metercast.monitoring.metrics import Metrics
from metercast.settings import Settings
from metercast.stream.engine import Engine
from metercast.stream.errors import InputError
from metercast.stream.forecasting.shadow import Shadow

log = logging.getLogger(__name__)


class Rollout:
    def __init__(
        self, engine: Engine, metrics: Metrics, settings: Settings, config: Path | None, reload: Callable[[], Settings]
    ) -> None:
        """The engine has the settings' model already."""
        self._engine = engine
        self._metrics = metrics
        self._settings = settings
        self._config = config
        self._reload = reload
        self._device = choose_device(settings.device)
        self._seen = self._tried = self._files()
        self._set_shadow(settings.shadow_model)
        self._announce()

    def check(self) -> None:
        """Call this between transactions. A change counts once it has stood for two calls, as copying takes a while."""
        files = self._files()
        was = self._seen
        self._seen = files
        if files != was or files == self._tried:
            return
        self._tried = files
        self._attempt("the settings", self._read_settings)
        self._attempt("the model", lambda: setattr(self._engine, "model", self._proven(self._settings.model)))
        self._attempt("the shadow model", lambda: self._set_shadow(self._settings.shadow_model))
        self._seen = self._tried = self._files()
        self._announce()

    def _attempt(self, what: str, change: Callable[[], None]) -> None:
        try:
            change()
        except (InputError, OSError) as error:
            self._metrics.model_refused()
            log.error("keeping %s in use, as the new one is refused: %s", what, error)

    def _read_settings(self) -> None:
        self._settings = self._reload()

    def _set_shadow(self, name: str | None) -> None:
        model = self._proven(name) if name else None
        current = self._engine.shadow
        if not (model and current and current.model.name == model.name):
            self._engine.shadow = Shadow(model) if model else None

    def _proven(self, name: str) -> TrainableModel:
        """It must forecast some of the worker's latest windows."""
        model = load_model(name).on(self._device)
        windows = self._engine.latest_windows
        try:
            works = windows is None or np.isfinite(model.predict(windows, 2)).all((1, 2)).any()
        except Exception as error:
            raise InputError(f"{name}: it fails on this feed: {error!r}") from None
        if not works:
            raise InputError(f"{name}: it gives no forecast for this feed's meters")
        return model

    def _announce(self) -> None:
        model = self._engine.model.name
        shadow = self._engine.shadow.model.name if self._engine.shadow else None
        if self._metrics.serving(model, str(self._device), shadow):
            log.info("serving %s%s", model, f", with {shadow} in shadow" if shadow else "", extra={"model": model})

    def _files(self) -> list[object]:
        folders = map(folder_of, filter(None, (self._settings.model, self._settings.shadow_model)))
        paths = [*filter(None, [self._config]), *(folder / name for folder in folders for name in (CARD, WEIGHTS))]
        return list(map(_version, paths))


def _version(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
