"""The log, on stderr: lines for people, or one JSON object each for a collector."""

import logging
from datetime import UTC, datetime

import msgspec

TEXT = "%(asctime)s %(levelname)s %(message)s"
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(entry, enc_hook=str).decode()


def start_logging(level: str, is_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if is_json else logging.Formatter(TEXT))
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)  # Its callers report its failures.
