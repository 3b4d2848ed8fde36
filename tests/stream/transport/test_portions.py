from metercast.stream.transport import portions
from metercast.stream.transport.interface import Outgoing


def values_by_portion(*batches):
    outgoing = [Outgoing("topic", [0] * len(values), [b"k"] * len(values), values) for values in batches]
    return [[value for piece in portion for value in piece.values] for portion in portions.in_portions(outgoing)]


def test_a_portion_ends_once_it_has_enough_messages(monkeypatch):
    monkeypatch.setattr(portions, "UNSENT_MESSAGES", 2)
    assert values_by_portion([b"a", b"b", b"c"], [None], [b"e"]) == [[b"a", b"b"], [b"c", None], [b"e"]]


def test_a_portion_ends_once_it_has_enough_bytes(monkeypatch):
    monkeypatch.setattr(portions, "UNSENT_BYTES", 4)
    assert values_by_portion([b"abc"], [None], [b"d"], [b"e"]) == [[b"abc", None, b"d"], [b"e"]]
