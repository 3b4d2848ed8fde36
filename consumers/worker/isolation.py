"""Finding the messages on which the engine fails, so that a fault of its own stays with their meters.

No such message is known. If one came, the worker would else stop on it at every start.
"""

from collections.abc import Iterator

import numpy as np

from metercast.consumers.messages.decoder import Decoded
from metercast.stream.arrays import Ints, Records
from metercast.stream.calendar import HOUR
from metercast.stream.engine import Engine
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings, reading_rows
from metercast.stream.state.changes import Changes

_PLAIN_START = 400_000 * HOUR


def failing_messages(engine: Engine, store: MeterStore, batch: Decoded) -> list[int]:
    """Return the indices of the messages of each meter that makes the engine raise. The store is left as it was."""
    meters = batch.readings.rows["meter"]
    failing = list(_failing_meters(engine, store, batch.readings, np.unique(meters)))
    indices: list[int] = np.unique(batch.sources[np.isin(meters, failing)]).tolist()
    return indices


def check_engine(engine: Engine) -> None:
    """Let the engine raise if it fails on a plain reading too, since no message is to blame then."""
    plain = reading_rows(1, start=_PLAIN_START, interval_s=HOUR, value=1)
    engine.step([(MeterStore(), Readings(["m"], plain))])


def _failing_meters(engine: Engine, store: MeterStore, readings: Readings, meters: Ints) -> Iterator[int]:
    if len(meters) == 0 or _succeeds(engine, store, _only(readings, meters)):
        return
    if len(meters) == 1:
        yield int(meters[0])
        return
    for half in np.array_split(meters, 2):
        yield from _failing_meters(engine, store, readings, half)


def _only(readings: Readings, meters: Ints) -> Readings:
    rows: Records = readings.rows[np.isin(readings.rows["meter"], meters)]
    rows["meter"] = meters.searchsorted(rows["meter"])
    return Readings([readings.meter_ids[meter] for meter in meters.tolist()], rows)


def _succeeds(engine: Engine, store: MeterStore, readings: Readings) -> bool:
    changes = Changes(store, readings.meter_ids)
    try:
        engine.step([(store, readings)])
    except MemoryError:
        raise
    except Exception:
        return False
    finally:
        changes.undo()
    return True
