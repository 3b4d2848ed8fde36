"""The bridge from MQTT. A message is acknowledged once Kafka has accepted it, and the broker keeps it until then.

After a crash some messages therefore come twice, which changes nothing: the engine ignores a repeated reading.
"""

import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from metercast.consumers.bridge.settings import MqttSettings
from metercast.consumers.bridge.translation import Outlet, Translated, Translator
from metercast.consumers.topics import TopicWatch
from metercast.stream.errors import InputError
from metercast.stream.secrets import secret_of
from metercast.stream.transport.interface import Client, Unreachable

SESSION_S = 7 * 86400  # how long the broker keeps messages for a bridge that is down
IN_FLIGHT = 5000  # the most messages that the broker sends without an acknowledgement
FIRST_MESSAGE_WAIT_S = 0.05
NEXT_MESSAGE_WAIT_S = 0.002
QUIET_S = 1  # after this long without a message, the bridge counts as idle
KEEP_ALIVE_S = 120  # This is longer than a send to Kafka may take.
_PLAIN_PORT = 1883
_TLS_PORT = 8883
_AT_LEAST_ONCE = 1  # MQTT's quality of service


def bridge_mqtt(
    client: Client, settings: MqttSettings, client_id: str, translator: Translator, outlet: Outlet
) -> Iterator[Sequence[Translated] | None]:
    """Run the bridge, and yield after each round.

    A round yields the messages that Kafka accepted. If there were none, it yields an empty sequence once the broker
    has been quiet for a while, and None until then.
    """
    with (
        closing(_Connection(settings, settings.client_id or client_id)) as connection,
        closing(client.producer(outlet.batch_bytes)) as producer,
    ):
        watch = TopicWatch(client, [], outlet.topics)
        quiet_since = time.monotonic()
        while True:
            messages = connection.receive()
            if messages:
                translated = [_translate(message, translator) for message in messages]
                watch.check()
                producer.send(outlet.batches(translated))
                connection.acknowledge(messages)
                quiet_since = time.monotonic()
                yield translated
                continue
            if not connection.is_subscribed:
                quiet_since = time.monotonic()
            yield [] if time.monotonic() - quiet_since > QUIET_S else None


def _translate(message: mqtt.MQTTMessage, translator: Translator) -> Translated:
    return translator.translate(message.topic, partition=0, offset=0, key=None, value=bytes(message.payload))


class _Connection:
    """One connection to the broker, driven from the caller's thread, so that no acknowledgement outlives it."""

    def __init__(self, settings: MqttSettings, client_id: str) -> None:
        self.is_subscribed = False
        self._topics = settings.topic
        self._received: list[mqtt.MQTTMessage] = []

        password = secret_of(settings.password, settings.password_file)
        has_tls = bool(password or settings.ca_file or settings.cert_file) if settings.tls is None else settings.tls
        port = settings.port or (_TLS_PORT if has_tls else _PLAIN_PORT)
        self._broker = f"the MQTT broker at {settings.host}:{port}"

        self._mqtt = _new_client(settings, client_id)
        self._mqtt.on_connect = lambda _client, _data, _flags, reason, _properties: self._on_connect(reason)
        self._mqtt.on_subscribe = lambda _client, _data, _id, reasons, _properties: self._on_subscribe(reasons)
        self._mqtt.on_message = lambda _client, _data, message: self._received.append(message)
        self._mqtt.username_pw_set(settings.username, password)
        try:
            if has_tls:
                self._mqtt.tls_set_context(_tls_context(settings))
            self._connect(settings, port)
        except OSError as error:
            problem = f"could not connect to {self._broker}: {error}"
            if has_tls and settings.tls is None:
                problem += "; for a broker without TLS, set mqtt.tls=false"
            raise Unreachable(problem) from None

    def receive(self) -> list[mqtt.MQTTMessage]:
        """Return the messages that come until the broker pauses, which may be none."""
        self._received = []
        while len(self._received) < IN_FLIGHT:
            count_before = len(self._received)
            status = self._mqtt.loop(NEXT_MESSAGE_WAIT_S if self._received else FIRST_MESSAGE_WAIT_S)
            if status != mqtt.MQTT_ERR_SUCCESS:
                raise Unreachable(f"the connection to {self._broker} ended: {mqtt.error_string(status)}")
            if len(self._received) == count_before:
                break
        return self._received

    def acknowledge(self, messages: Sequence[mqtt.MQTTMessage]) -> None:
        for message in messages:
            self._mqtt.ack(message.mid, message.qos)

    def close(self) -> None:
        self._mqtt.disconnect()

    def _connect(self, settings: MqttSettings, port: int) -> None:
        if settings.version != "5":
            self._mqtt.connect(settings.host, port, KEEP_ALIVE_S)
            return
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = SESSION_S
        properties.ReceiveMaximum = IN_FLIGHT
        self._mqtt.connect(settings.host, port, KEEP_ALIVE_S, clean_start=False, properties=properties)

    def _on_connect(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            problem = f"{self._broker} refused the connection: {reason}"
            if any(word in str(reason).lower() for word in ("unavailable", "busy")):
                raise Unreachable(problem)  # It may pass, so the caller tries again.
            raise InputError(problem)
        try:
            self._mqtt.subscribe([(topic, _AT_LEAST_ONCE) for topic in self._topics])
        except ValueError as error:
            raise InputError(f"mqtt.topic: {error}") from None

    def _on_subscribe(self, reasons: list[ReasonCode]) -> None:
        for topic, reason in zip(self._topics, reasons, strict=True):
            if reason.is_failure:
                raise InputError(f"{self._broker} refused a subscription to {topic}")
        self.is_subscribed = True


def _new_client(settings: MqttSettings, client_id: str) -> mqtt.Client:
    """Return a client whose session outlasts its connection. Version 5 asks for that when it connects."""
    if settings.version == "5":
        return mqtt.Client(CallbackAPIVersion.VERSION2, client_id, protocol=mqtt.MQTTv5, manual_ack=True)
    return mqtt.Client(
        CallbackAPIVersion.VERSION2, client_id, clean_session=False, protocol=mqtt.MQTTv311, manual_ack=True
    )


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ca_file)
    if settings.cert_file:
        # With an empty password, an encrypted key fails instead of asking for one at the terminal.
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    return context
