import logging
import threading
from argparse import Namespace
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing

from consumers.bridge.from_kafka import bridge_kafka
from consumers.bridge.translation import Outlet, Translated, Translator
from consumers.progress import Progress
from metercast.inputs import site_of
from metercast.settings import Settings
from metercast.signals import stopped_by_signals
from stream.errors import InputError
from stream.transport.clients import connect
from stream.transport.interface import TransportError

log = logging.getLogger(__name__)

RETRY_S = 1


def main(arguments: Namespace, settings: Settings) -> None:
    if bool(settings.bridge.topic) == bool(settings.mqtt.topic):
        raise InputError("bridge needs one source: set bridge.topic for Kafka, or mqtt.topic")
    if settings.bridge.topic in (settings.topics.readings, settings.topics.rejected):
        raise InputError("bridge.topic is also a topic that the bridge writes; give topics.readings another name")
    translator = Translator(settings.message, settings.bridge, settings, site_of(settings).meters)
    progress, stopping = Progress(settings.kafka.retry_for.total_seconds()), threading.Event()
    counts, has_started = Counter[str](), False
    with progress.watched(), stopped_by_signals(stopping):
        while not stopping.is_set():
            try:
                with closing(_rounds(settings, translator)) as rounds:
                    for passed in rounds:
                        has_started = True
                        if passed is not None:
                            progress.made()
                            progress.blocked_by(None)
                            _count(passed, counts, settings.topics.rejected)
                        if stopping.is_set() or (arguments.until_idle and passed is not None and not passed):
                            stopping.set()
                            break
            except TransportError as error:
                if not has_started:
                    raise
                progress.blocked_by(str(error))
                log.warning("%s; starting again from what was acknowledged", error)
                stopping.wait(RETRY_S)
    readings = counts.pop("readings", 0)
    print(f"{readings:,} readings published to {settings.topics.readings}; {counts.total():,} messages rejected")


def _rounds(settings: Settings, translator: Translator) -> Generator[Sequence[Translated] | None, None, None]:
    kafka = settings.kafka.model_copy(update={"group_id": f"{settings.kafka.group_id}.bridge"})
    with closing(connect(kafka)) as client:
        outlet = Outlet(client, settings.topics)
        if settings.bridge.topic:
            yield from bridge_kafka(client, kafka, settings.bridge.topic, translator, outlet)
        try:
            from consumers.bridge.from_mqtt import bridge_mqtt
        except ImportError:
            raise InputError("mqtt.topic needs its extra: pip install 'metercast[mqtt]'") from None
        yield from bridge_mqtt(client, settings.mqtt, kafka.group_id, translator, outlet)


def _count(passed: Sequence[Translated], counts: Counter[str], rejected_topic: str) -> None:
    for _, readings, rejection in passed:
        if rejection and rejection.reason not in counts:
            log.warning("a message went to %s, as will others like it: %s", rejected_topic, rejection.detail)
        counts[rejection.reason if rejection else "readings"] += len(readings) or 1
