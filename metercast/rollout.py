"""Changing the model of a running worker: when its settings name another, or its folder is written anew."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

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

TRIAL_HORIZON = 2


class _FileVersion(NamedTuple):
    inode: int
    modified_ns: int
    size: int


class Rollout:
    def __init__(
        self, engine: Engine, metrics: Metrics, settings: Settings, config: Path | None, reload: Callable[[], Settings]
    ) -> None:
        """Start to watch the files. The engine must already have the model that the settings name."""
        self._engine = engine
        self._metrics = metrics
        self._settings = settings
        self._config = config
        self._reload = reload
        self._device = choose_device(settings.device)
        self._versions_tried = self._file_versions()
        self._versions_last_seen = self._versions_tried
        self._load_shadow()
        self._announce()

    def check(self) -> None:
        """Take on the settings and models if their files have changed. Call this between transactions.

        A change counts once it has stood for two calls, as copying a model takes a while.
        """
        versions = self._file_versions()
        has_settled = versions == self._versions_last_seen
        self._versions_last_seen = versions
        if not has_settled or versions == self._versions_tried:
            return
        self._versions_tried = versions
        self._attempt("the settings", self._load_settings)
        self._attempt("the model", self._load_model)
        self._attempt("the shadow model", self._load_shadow)
        # The new settings may name other folders.
        self._versions_tried = self._file_versions()
        self._versions_last_seen = self._versions_tried
        self._announce()

    def _attempt(self, what: str, change: Callable[[], None]) -> None:
        try:
            change()
        except (InputError, OSError) as error:
            self._metrics.model_refused()
            log.error("keeping %s in use, as the new one is refused: %s", what, error)

    def _load_settings(self) -> None:
        self._settings = self._reload()

    def _load_model(self) -> None:
        self._engine.model = self._load_and_try(self._settings.model)

    def _load_shadow(self) -> None:
        if not self._settings.shadow_model:
            self._engine.shadow = None
            return
        model = self._load_and_try(self._settings.shadow_model)
        current = self._engine.shadow
        # An unchanged shadow keeps the forecasts that it has yet to be scored on.
        if current is None or current.model.name != model.name:
            self._engine.shadow = Shadow(model)

    def _load_and_try(self, name: str) -> TrainableModel:
        """Load a model. Raise InputError unless it can forecast some of the worker's latest windows."""
        model = load_model(name).on(self._device)
        windows = self._engine.latest_windows
        if windows is None:
            return model
        try:
            has_forecast = np.isfinite(model.predict(windows, TRIAL_HORIZON)).all(axis=(1, 2))
        except Exception as error:
            raise InputError(f"{name}: it fails on this feed: {error!r}") from None
        if not has_forecast.any():
            raise InputError(f"{name}: it gives no forecast for this feed's meters")
        return model

    def _announce(self) -> None:
        model = self._engine.model.name
        shadow = self._engine.shadow.model.name if self._engine.shadow else None
        has_changed = self._metrics.serving(model, str(self._device), shadow)
        if has_changed:
            in_shadow = f", with {shadow} in shadow" if shadow else ""
            log.info("serving %s%s", model, in_shadow, extra={"model": model})

    def _file_versions(self) -> list[_FileVersion | None]:
        """Return the versions of the settings file and of both models' files, with None for a missing one."""
        paths = [self._config] if self._config else []
        for name in (self._settings.model, self._settings.shadow_model):
            if name:
                paths += [folder_of(name) / CARD, folder_of(name) / WEIGHTS]
        return [_version_of(path) for path in paths]


def _version_of(path: Path) -> _FileVersion | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _FileVersion(status.st_ino, status.st_mtime_ns, status.st_size)
