"""Import and export, as files and messages name them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.readings import CHANNELS, EXPORT, IMPORT

# This matches the labels of reactive and apparent energy, such as Q1, Ri+, "Blindarbeit" and kvarh.
REACTIVE = re.compile(r"^[rq][ic]?[+-]?\d?$|rea[ck]ti|blind|\b[km]?va(r|rh|h)?\b", re.IGNORECASE)


class ChannelUse(NamedTuple):
    """What a label means."""

    channel: int
    series: int  # the position of its name in the settings' list, which keeps tariffs or phases apart


def channel_of(label: str, imports: Sequence[str], exports: Sequence[str]) -> ChannelUse | None:
    """Return what a label means, given the names of import and export in the settings, or None to leave it out.

    If no import is named, any other label counts, unless it is reactive energy's.
    """
    label = label.strip().lower()
    for channel, names in ((EXPORT, exports), (IMPORT, imports)):
        for series, name in enumerate(names):
            if _is_called(label, name):
                return ChannelUse(channel, series)
    if imports or REACTIVE.search(label):
        return None
    return ChannelUse(CHANNELS.index(label) if label in CHANNELS else IMPORT, series=0)


def likely_misspelt(labels: Collection[str], imports: Sequence[str], exports: Sequence[str]) -> str | None:
    """Return a name that no label has, if a label that it may have been meant for has no name."""
    names = [*imports, *exports]
    unused_names = [name for name in names if not any(_is_called(label, name) for label in labels)]
    active_labels = [label for label in labels if not REACTIVE.search(label)]
    unnamed_labels = [label for label in active_labels if not any(_is_called(label, name) for name in names)]
    expected_unnamed = 0 if imports else 1  # the import needs no name
    if unused_names and len(unnamed_labels) > expected_unnamed:
        return unused_names[0]
    return None


def _is_called(label: str, name: str) -> bool:
    """True if the name is the label, or the label's first words."""
    return f"{label} ".lower().startswith(f"{name} ".lower())


def net_of(imported: Floats | float, exported: Floats | float) -> Floats:
    """Return import less export, whichever sign the export has.

    Many meters leave the idle direction blank. A blank export is therefore zero, and so is a blank import while
    something is exported.
    """
    exported = np.nan_to_num(np.abs(exported))
    imported = np.where(np.isnan(imported) & (exported > 0), 0, imported)
    return imported - exported
