"""The state that version 0.2 left in tests/fixtures/version-0.2, and what it did next. Its README has the story."""

import json
from zipfile import ZipFile

import pandas as pd

from metercast.stream.transport.interface import Commit
from tests.support.environment import ROOT
from tests.support.feeds import T0

FOLDER = ROOT / "tests/fixtures/version-0.2"
MODEL = str(FOLDER / "model")
SETTINGS = {
    "timezone": "Europe/Vienna",
    "horizon": 3,
    "meters_table": str(FOLDER / "meters.csv"),
}

# The wall clock at the last sweep before the state was stored, at the next one, and when the later messages were read.
STORED_AT = T0 + 384.8 * 3600
NEXT_SWEEP_AT = STORED_AT + 3600
LATER_MESSAGES_AT = STORED_AT + 5 * 3600


def state_log(folder=FOLDER):
    """Return the state topic's messages as (offset, key, value)."""
    log = []
    with ZipFile(folder / "state-topic.zip") as archive:
        for name in archive.namelist():
            offset, key = name.split()
            log.append((int(offset), key.encode(), archive.read(name) or None))
    return log


def group_commit():
    return Commit(**json.loads((FOLDER / "commit.json").read_text()))


def later_messages():
    """Return (key, value) pairs."""
    values = (FOLDER / "later-messages.jsonl").read_bytes().splitlines()
    return [(json.loads(value)[0]["meter_id"].encode(), value) for value in values]


def later_forecasts():
    return pd.read_csv(FOLDER / "later-forecasts.csv")
