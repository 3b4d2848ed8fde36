"""Changing the model of a running worker: when its settings name another, or its folder is written anew."""

import logging
from collections.abc import Callable
from pathlib import Path

from metercast.models.folder import folder_of
from metercast.models.folder_files import CARD, WEIGHTS
from metercast.models.interface import TrainableModel
from metercast.models.trial import check_suits_feed, open_model
from metercast.monitoring.metrics import Metrics
from metercast.settings import Settings
from metercast.stream.engine import Engine
from metercast.stream.forecasting.shadow import Shadow
from metercast.watching import SETTLE_S, Watch

log = logging.getLogger(__name__)

LIVE_SETTINGS = {"model", "shadow_model"}


class Rollout:
    """The models that a worker's settings name."""

    def __init__(self, settings: Settings, config: Path | None, reload: Callable[[], Settings]) -> None:
        """Open the models. Raise InputError if one cannot be used."""
        self._first_settings = settings
        self._settings = settings
        self._config_files = [config] if config else []
        self._reload = reload
        # The settings were read some seconds ago, before they could be watched. So the first check reads them again.
        self._settings_watch = Watch()
        self._model_watch = Watch(_files_of(settings.model))
        self._shadow_watch = Watch(_files_of(settings.shadow_model))
        self.model = self._open(settings.model)
        self._shadow = self._open(settings.shadow_model) if settings.shadow_model else None

    def start(self, engine: Engine, metrics: Metrics) -> None:
        """Take on the edits that were made during the start, before the engine makes its first forecast."""
        engine.shadow = Shadow(self._shadow) if self._shadow else None
        self.check(engine, metrics, settle_s=0)

    def check(self, engine: Engine, metrics: Metrics, settle_s: float = SETTLE_S) -> None:
        """Take on the settings and models if their files have changed. Call this between transactions."""

        def follow(what: str, watch: Watch, files: list[Path], change: Callable[[], None]) -> None:
            if watch.has_changed(files, settle_s):
                watch.note_reading(files)
                try:
                    change()
                except Exception as error:  # Whatever a damaged file leads to, the worker goes on.
                    metrics.model_refused()
                    log.error("keeping %s in use, as the new one is refused: %s", what, error)

        follow("the settings", self._settings_watch, self._config_files, self._load_settings)
        settings = self._settings
        follow("the model", self._model_watch, _files_of(settings.model), lambda: self._load_model(engine))
        shadow_files = _files_of(settings.shadow_model)
        follow("the shadow model", self._shadow_watch, shadow_files, lambda: self._load_shadow(engine))
        self._announce(engine, metrics)

    def _load_settings(self) -> None:
        self._settings = self._reload()
        first = dict(self._first_settings)
        waiting = [name for name, value in self._settings if value != first[name] and name not in LIVE_SETTINGS]
        if waiting:
            log.warning("the change of %s takes effect at the next restart", ", ".join(waiting))

    def _load_model(self, engine: Engine) -> None:
        self.model = self._open_for_feed(self._settings.model, engine)
        engine.model = self.model

    def _load_shadow(self, engine: Engine) -> None:
        name = self._settings.shadow_model
        self._shadow = self._open_for_feed(name, engine) if name else None
        if self._shadow is None:
            engine.shadow = None
        # An unchanged shadow keeps the forecasts that it has yet to be scored on.
        elif engine.shadow is None or engine.shadow.model.name != self._shadow.name:
            engine.shadow = Shadow(self._shadow)

    def _open_for_feed(self, name: str, engine: Engine) -> TrainableModel:
        model = self._open(name)
        if engine.latest_windows is not None:
            check_suits_feed(name, model, engine.latest_windows)
        return model

    def _open(self, name: str) -> TrainableModel:
        return open_model(name, self._first_settings.device, log.warning).model

    def _announce(self, engine: Engine, metrics: Metrics) -> None:
        model = self.model
        shadow = engine.shadow.model.name if engine.shadow else None
        has_changed = metrics.serving(model.name, str(model.device), shadow)
        if has_changed:
            in_shadow = f", with {shadow} in shadow" if shadow else ""
            log.info("serving %s%s", model.name, in_shadow, extra={"model": model.name})


def _files_of(model: str | None) -> list[Path]:
    return [folder_of(model) / CARD, folder_of(model) / WEIGHTS] if model else []
