"""Avro in Confluent's wire format: a zero, the schema's id in four bytes, and the datum."""

import base64
import io
import urllib.error
import urllib.request
from typing import Any

import fastavro
import msgspec

from metercast.consumers.bridge.settings import BridgeSettings
from metercast.consumers.messages.schema import Unusable
from metercast.stream.errors import InputError
from metercast.stream.secrets import secret_of
from metercast.stream.transport.interface import TransportError

TIMEOUT_S = 10
MOST_SCHEMAS = 10_000


class AvroDecoder:
    def __init__(self, settings: BridgeSettings) -> None:
        if not settings.registry_url:
            raise InputError("message.format: avro needs bridge.registry_url")
        self._settings = settings
        self._url = settings.registry_url.rstrip("/")
        self._schemas: dict[int, Any] = {}  # None for an id that the registry lacks

    def __call__(self, value: bytes) -> object:
        if len(value) < 5 or value[0]:
            raise Unusable("not_avro", "the message does not start with a zero and a schema id")
        if (number := int.from_bytes(value[1:5])) not in self._schemas:
            self._schemas = {} if len(self._schemas) > MOST_SCHEMAS else self._schemas
            self._schemas[number] = self._fetch(number)
        if self._schemas[number] is None:
            raise Unusable("not_avro", f"the registry has no self-contained Avro schema with the id {number}")
        datum = io.BytesIO(value[5:])
        try:
            record = fastavro.schemaless_reader(datum, self._schemas[number], None)
        except Exception as error:  # it raises whatever the damaged bytes lead to
            raise Unusable("not_avro", f"the message does not fit its schema: {error!r}") from None
        if datum.read(1):
            raise Unusable("not_avro", "the message is longer than its schema")
        return record

    def _fetch(self, number: int) -> Any:
        """A registry that is down is no fault of the message, which therefore waits."""
        request = urllib.request.Request(f"{self._url}/schemas/ids/{number}")
        settings = self._settings
        if password := secret_of(settings.registry_password, settings.registry_password_file):
            credentials = base64.b64encode(f"{settings.registry_username}:{password}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {credentials}")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
                text = msgspec.json.decode(response.read())["schema"]
        except urllib.error.HTTPError as error:
            if error.code == 404 and b"40403" in error.read():  # its code for an unknown id, unlike a wrong address
                return None
            kind = InputError if error.code in (401, 403, 404) else TransportError
            raise kind(f"the schema registry at {self._url} answered {error.code} {error.reason}") from None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise TransportError(f"the schema registry at {self._url} gave no schema: {error}") from None
        try:
            return fastavro.parse_schema(msgspec.json.decode(text))
        except (ValueError, fastavro.schema.SchemaParseException):
            return None
