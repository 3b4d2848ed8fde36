"""The bridge from MQTT. A message is acknowledged once Kafka has accepted it, and the broker keeps it until then.

After a crash some messages therefore come twice, which changes nothing: the engine ignores a repeated reading.
"""

import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from metercast.consumers.bridge.settings import MqttSettings
from metercast.consumers.bridge.translation import Outlet, Translated, Translator
from metercast.stream.errors import InputError
from metercast.stream.secrets import secret_of
from metercast.stream.transport.interface import Client, TransportError

SESSION_S = 7 * 86400  # that the broker keeps messages for a bridge that is down
IN_FLIGHT = 5000
GATHER_S = 0.05
QUIET_S = 1  # without a message, after which the bridge counts as idle
KEEP_ALIVE_S = 120  # longer than a send to Kafka may take


def bridge_mqtt(
    client: Client, settings: MqttSettings, client_id: str, translator: Translator, outlet: Outlet
) -> Iterator[Sequence[Translated] | None]:
    """Yields what Kafka accepted each time, which is nothing once all is quiet; else None."""
    with (
        closing(_Session(settings, settings.client_id or client_id)) as session,
        closing(client.producer()) as producer,
    ):
        heard = time.monotonic()
        while True:
            messages = session.gather()
            translated = [
                translator.translate(message.topic, 0, 0, None, bytes(message.payload)) for message in messages
            ]
            if messages:
                producer.send(outlet.batches(translated))
                session.acknowledge(messages)
            heard = time.monotonic() if messages or not session.is_subscribed else heard
            yield translated if messages or time.monotonic() - heard > QUIET_S else None


class _Session:
    """One connection, driven from the caller's thread, so that no acknowledgement outlives it."""

    def __init__(self, settings: MqttSettings, client_id: str) -> None:
        self._topics = settings.topic
        self._received = list[mqtt.MQTTMessage]()
        self.is_subscribed = False
        password = secret_of(settings.password, settings.password_file)
        is_5 = settings.version == "5"
        has_tls = bool(password or settings.ca_file or settings.cert_file) if settings.tls is None else settings.tls
        port = settings.port or (8883 if has_tls else 1883)
        self._where = f"the MQTT broker at {settings.host}:{port}"
        protocol = mqtt.MQTTv5 if is_5 else mqtt.MQTTv311
        self._mqtt = mqtt.Client(
            CallbackAPIVersion.VERSION2, client_id, None if is_5 else False, None, protocol, manual_ack=True
        )
        self._mqtt.on_connect = self._connected
        self._mqtt.on_subscribe = self._subscribed
        self._mqtt.on_message = lambda _, __, message: self._received.append(message)
        self._mqtt.username_pw_set(settings.username, password)
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = SESSION_S
        properties.ReceiveMaximum = IN_FLIGHT
        session: dict[str, Any] = {"clean_start": False, "properties": properties} if is_5 else {}
        try:
            if has_tls:
                context = ssl.create_default_context(cafile=settings.ca_file)
                if settings.cert_file:
                    context.load_cert_chain(settings.cert_file, settings.key_file, "")
                self._mqtt.tls_set_context(context)
            self._mqtt.connect(settings.host, port, KEEP_ALIVE_S, **session)
        except OSError as error:
            hint = "; for a broker without TLS, set mqtt.tls=false" * (has_tls and settings.tls is None)
            raise TransportError(f"could not connect to {self._where}: {error}{hint}") from None

    def gather(self) -> list[mqtt.MQTTMessage]:
        """Until the broker pauses."""
        self._received = []
        count = -1
        while count < len(self._received) < IN_FLIGHT:
            count = len(self._received)
            if status := self._mqtt.loop(0.002 if self._received else GATHER_S):
                raise TransportError(f"the connection to {self._where} ended: {mqtt.error_string(status)}")
        return self._received

    def acknowledge(self, messages: Sequence[mqtt.MQTTMessage]) -> None:
        for message in messages:
            self._mqtt.ack(message.mid, message.qos)

    def close(self) -> None:
        self._mqtt.disconnect()

    def _connected(self, _: object, __: object, ___: object, reason: Any, ____: object) -> None:
        if reason.is_failure:
            is_passing = any(word in str(reason).lower() for word in ("unavailable", "busy"))
            raise (TransportError if is_passing else InputError)(f"{self._where} refused the connection: {reason}")
        try:
            self._mqtt.subscribe([(topic, 1) for topic in self._topics])
        except ValueError as error:
            raise InputError(f"mqtt.topic: {error}") from None

    def _subscribed(self, _: object, __: object, ___: object, reasons: list[Any], ____: object) -> None:
        if refused := [topic for topic, reason in zip(self._topics, reasons, strict=True) if reason.is_failure]:
            raise InputError(f"{self._where} refused a subscription to {refused[0]}")
        self.is_subscribed = True
