"""State that passes from release to release, each of which lays the meter's record out in another way."""

import itertools
from dataclasses import dataclass, field

import msgspec
import numpy as np
import pytest

from metercast.stream.errors import InputError
from metercast.stream.meters import store as store_module
from metercast.stream.meters.layout import METER
from metercast.stream.state import contents as contents_module
from metercast.stream.state import conversion, rebuild, transfer
from metercast.stream.state import journal as journal_module
from metercast.stream.state.changes import Changes
from metercast.stream.state.conversion import Conversion
from metercast.stream.state.description import RUNNING_LAYOUT, Layout, describe
from metercast.stream.state.journal import Journal
from metercast.stream.state.records import decode, encode
from metercast.stream.state.transfer import Parcel, parcels, unpacked
from tests.stream.state.topics import SETTINGS, Topic, contents

TYPES = ["u1", "<i2", "<i4", "<f4", "<i8", "<f8"]
WIDER = {"u1": "<i2", "<i2": "<i4", "<i4": "<i8", "<f4": "<f8"}


def layout_of(*fields, former_names=None, retired_names=(), **defaults):
    meter = np.zeros(1, list(fields))
    for name, value in defaults.items():
        meter[name] = value
    return describe(meter, former_names or {}, retired_names)


def test_the_running_layout_survives_being_stored():
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(RUNNING_LAYOUT), type=Layout) == RUNNING_LAYOUT


def test_a_new_field_gets_its_default_in_used_rows_alone():
    old = np.array([(7,), (0,)], [("count", "<i4")])
    new = [("gain", "<f4", (2,)), ("count", "<i8")]
    change = Conversion.between(layout_of(("count", "<i4")), layout_of(*new, gain=[1, 2]))
    meters = change.converted(old, is_used=np.array([True, False])).view(new)
    assert meters["gain"].tolist() == [[1, 2], [0, 0]]
    assert meters["count"].tolist() == [7, 0]


@pytest.mark.parametrize(
    ("stored", "running", "message"),
    [
        ([("a", "<i4"), ("b", [("c", "<i4")])], [("a", "<i4")], r"the field b\.c, which this version does not know"),
        ([("a", "<i8")], [("a", "<i4")], "a as int64, and this version keeps int32"),
        ([("a", "<i8")], [("a", "<f8")], "a as int64, and this version keeps float64"),
        ([("a", "<i4")], [("a", "<u8")], "a as int32, and this version keeps uint64"),
        ([("a", "<f4", (3,))], [("a", "<f4", (4,))], r"a as float32\[3\], and this version keeps float32\[4\]"),
    ],
)
def test_what_would_be_lost_or_misread_is_refused(stored, running, message):
    with pytest.raises(InputError, match=f"{message}.*upgrade metercast"):
        Conversion.between(layout_of(*stored), layout_of(*running))


def test_an_older_version_refuses_state_that_has_given_up_a_field():
    newer = layout_of(("a", "<i4"), retired_names=("b",))
    with pytest.raises(InputError, match=r"given up the field b.*upgrade metercast"):
        Conversion.between(newer, layout_of(("a", "<i4"), ("b", "<i4")))


@pytest.mark.parametrize("history", [{"former_names": {"b": ("a",)}}, {"retired_names": ("a",)}])
def test_a_name_cannot_be_used_again(history):
    with pytest.raises(ValueError, match="a was once the name of another field"):
        layout_of(("a", "<i4"), ("b", "<i4"), **history)


@pytest.mark.parametrize("change", [{"name": "slots.other"}, {"type": "<i4"}, {"offset": 1}])
def test_pages_of_another_form_are_refused(change):
    replace = msgspec.structs.replace
    first, *others = RUNNING_LAYOUT.page.fields
    page = replace(RUNNING_LAYOUT.page, fields=(replace(first, **change), *others))
    with pytest.raises(InputError, match="received readings in another form"):
        Conversion.between(replace(RUNNING_LAYOUT, page=page), RUNNING_LAYOUT)


@dataclass(eq=False)
class Node:
    """A field, or a group of them if it has no type."""

    name: str
    type: str | None = None
    shape: tuple = ()
    children: list = field(default_factory=list)
    default: int = 0
    former_names: tuple = ()

    @property
    def dtype(self):
        if self.type:
            return np.dtype(self.type)
        return np.dtype([(child.name, child.dtype, child.shape) for child in self.children], align=True)

    def walk(self, path=()):
        """Yield each node below this one, with its parent and its path."""
        for child in self.children:
            yield child, self, (*path, child.name)
            yield from child.walk((*path, child.name))


def column(meters, path):
    for name in path:
        meters = meters[name]
    return meters


class Releases:
    """A meter record that changes at random, and the values that each meter should have in it.

    Today's record stays in it, since a store needs its pointers to pages. The invented fields lie in the group `more`.
    """

    def __init__(self, rng, monkeypatch):
        self._rng = rng
        self._monkeypatch = monkeypatch
        self._names = (f"n{number}" for number in itertools.count())
        self._more = Node("more", children=[Node("held", shape=(3,), children=[Node("value", "<f8")])])
        self._retired = ()
        self.values = {}  # by meter id, then by field
        self._install()

    @property
    def fields(self):
        return {node: ("more", *path) for node, _, path in self._more.walk() if node.type}

    def release(self):
        for _ in range(4):
            self._rng.choice([self._add, self._add, self._reorder, self._nest, self._widen, self._retire])()
        self._install()

    def change(self, store, changes, keep):
        """Give some fields of the meters new values, and erase some meters."""
        for row in changes.rows.tolist():
            values = dict(self.values.get(store.ids[row], dict.fromkeys(self.fields, 0)))
            for node, path in self.fields.items():
                if self._rng.random() < 0.3:
                    cells = column(store.meters, path)
                    values[node] = self._rng.integers(1, 200, cells.shape[1:])
                    cells[row] = values[node]
            if keep:
                self.values[store.ids[row]] = values
        erased = changes.rows[self._rng.random(len(changes.rows)) < 0.2]
        if keep:
            for row in erased.tolist():
                del self.values[store.ids[row]]
        changes.erase(erased)

    def check(self, store):
        assert {store.ids[row] for row in store.used_rows} == set(self.values)
        for node, path in self.fields.items():
            for meter_id, cells in zip(store.ids, column(store.meters, path), strict=False):
                assert (cells == (self.values[meter_id][node] if meter_id else 0)).all(), path
        assert not store.meters[len(store.ids) :].view(np.uint8).any()

    def _groups(self):
        return [self._more, *(node for node, _, _ in self._more.walk() if not node.type)]

    def _some_field(self):
        return self._pick([(node, parent, path) for node, parent, path in self._more.walk() if node.type])

    def _pick(self, options):
        return options[self._rng.integers(len(options))]

    def _add(self):
        shape = self._pick([(), (), (5,), (2, 3), (60,)])
        node = Node(next(self._names), self._pick(TYPES), shape, default=self._pick([0, 9, 77]))
        self._pick(self._groups()).children.append(node)

    def _reorder(self):
        self._rng.shuffle(self._pick(self._groups()).children)

    def _nest(self):
        node, parent, path = self._some_field()
        node.former_names += (".".join(("more", *path)),)
        parent.children[parent.children.index(node)] = Node(next(self._names), children=[node])

    def _widen(self):
        node, _, _ = self._some_field()
        node.type = WIDER.get(node.type, node.type)

    def _retire(self):
        node, parent, path = self._some_field()
        if len(parent.children) > 1:
            parent.children.remove(node)
            self._retired += (".".join(("more", *path)), *node.former_names)

    def _install(self):
        groups = [*((name, METER[name]) for name in METER.names), ("more", self._more.dtype)]
        self._rng.shuffle(groups)
        defaults = np.zeros(1, np.dtype(groups, align=True))
        for node, path in self.fields.items():
            column(defaults, path)[:] = node.default
            for values in self.values.values():
                values.setdefault(node, node.default)
        former_names = {".".join(path): node.former_names for node, path in self.fields.items()}
        layout = describe(defaults, former_names, self._retired)
        for module in (store_module, rebuild, transfer):
            self._monkeypatch.setattr(module, "METER", defaults.dtype)
        for module in (journal_module, rebuild, transfer):
            self._monkeypatch.setattr(module, "RUNNING_LAYOUT", layout)

    def redefine_defaults(self):
        """Once a release has stored a meter, a later release's defaults must make no difference to it."""
        for node in self.fields:
            node.default += 1


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.sampled
def test_no_value_is_lost_as_fields_are_added_reordered_and_nested(seed, small_records, monkeypatch):
    rng = np.random.default_rng(seed)
    # Blocks shrink as the record grows, images are rare in some runs, and a conversion takes several chunks.
    monkeypatch.setattr(contents_module, "MOST_BLOCK_METERS", 4)
    monkeypatch.setattr(contents_module, "MOST_BLOCK_METER_BYTES", 4 * METER.itemsize + 1000)
    monkeypatch.setattr(journal_module, "SMALLEST_IMAGE_BYTES", rng.choice([1000, 2000, 4000]))
    monkeypatch.setattr(conversion, "CHUNK_ROWS", 3)
    releases = Releases(rng, monkeypatch)
    topic = Topic()
    journal = Journal(SETTINGS)
    for offset in range(1, 60):
        if rng.random() < 0.25:
            export = [encode(parcel) for parcel in parcels(journal.store, journal.store.used_rows)]
            releases.redefine_defaults()
            for _ in range(rng.integers(1, 3)):  # A release may be skipped.
                releases.release()
            releases.check(unpacked(decode(parcel, Parcel) for parcel in export))
            journal = topic.restored(from_note=rng.random() < 0.5)
            releases.check(journal.store)
        meter_ids = [f"m{number}" for number in rng.choice(3 + offset // 4, 3, replace=False)]

        failed = Changes(journal.store, meter_ids)
        releases.change(journal.store, failed, keep=False)
        journal.record(failed, offset)
        failed.undo()

        changes = Changes(journal.store, meter_ids)
        releases.change(journal.store, changes, keep=True)
        topic.commit(journal, changes, offset)
        topic.compact(rng.integers(topic.end), tombstones=rng.random() < 0.5)
        again = topic.restored(from_note=rng.random() < 0.5)
        assert contents(again.store) == contents(journal.store)
        releases.check(again.store)
        if rng.random() < 0.3:
            journal = again
    assert topic.note.restore_from > 0


def test_a_release_refuses_the_fields_of_a_later_one(monkeypatch):
    topic = Topic()
    with monkeypatch.context() as later:
        Releases(np.random.default_rng(0), later)
        journal = Journal(SETTINGS)
        topic.commit(journal, Changes(journal.store, ["m"]), 1)
        export = list(parcels(journal.store, journal.store.used_rows))
    with pytest.raises(InputError, match=r"the field more\.held\.value"):
        topic.restored()
    with pytest.raises(InputError, match=r"the field more\.held\.value"):
        unpacked(export)
