import gc
import logging
from argparse import Namespace

from consumers.progress import Progress
from consumers.worker import Worker
from metercast.health import serving
from metercast.inputs import calendar_note, parse_time, site_of
from metercast.metrics import Metrics
from metercast.settings import Settings
from metercast.signals import stopped_by_signals
from models.devices import choose_device
from models.folder import load_model
from models.online import challengers
from stream.engine import Engine
from stream.transport.clients import connect

log = logging.getLogger(__name__)


def main(arguments: Namespace, settings: Settings) -> None:
    model = load_model(settings.model).on(choose_device(settings.device))
    engine = Engine(
        site_of(settings), model, challengers(settings.online), parse_time(arguments.start, "--from", settings)
    )
    progress = Progress(settings.kafka.retry_for.total_seconds())
    metrics = Metrics(model.name, str(model.device), progress)
    worker = Worker(engine, settings.kafka, settings.topics, settings.limits, metrics, progress)
    with (
        serving(metrics, progress, settings.metrics) as address,
        progress.watched(),
        stopped_by_signals(worker.stopping),
    ):
        client = connect(settings.kafka)
        log.info("%s on %s; %s; metrics at %s/metrics", model.name, model.device, calendar_note(settings), address)
        # A poll makes tens of thousands of objects, and each collection would walk all of PyTorch's as well.
        gc.freeze()
        gc.set_threshold(100_000)
        worker.run(client, arguments.until_idle)
    log.info("stopped")
