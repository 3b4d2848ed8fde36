"""Import and export, as files and messages name them."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.readings import CHANNELS, EXPORT, IMPORT

REACTIVE = re.compile(r"^[rq][ic]?[+-]?\d?$|rea[ck]ti|blind|\b[km]?va(r|rh|h)?\b", re.IGNORECASE)


def channel_of(label: str, imports: Sequence[str], exports: Sequence[str]) -> tuple[int, int] | None:
    """The channel and its place in its list, or None for one to leave out. A name may be a label's first words."""
    label = label.strip().lower()
    for channel, names in ((EXPORT, exports), (IMPORT, imports)):
        for place, name in enumerate(names):
            if _is_called(label, name):
                return channel, place
    if imports or REACTIVE.search(label):
        return None
    return CHANNELS.index(label) if label in CHANNELS else IMPORT, 0


def likely_misspelt(labels: Collection[str], imports: Sequence[str], exports: Sequence[str]) -> str | None:
    """A name that no label has, while a label that it may have been meant for has no name."""
    names = [*imports, *exports]
    unnamed = [
        label for label in labels if not (REACTIVE.search(label) or any(_is_called(label, each) for each in names))
    ]
    unused = [name for name in names if not any(_is_called(label, name) for label in labels)]
    return unused[0] if unused and len(unnamed) > (0 if imports else 1) else None


def _is_called(label: str, name: str) -> bool:
    return f"{label} ".lower().startswith(f"{name} ".lower())


def net_of(imported: Floats | float, exported: Floats | float) -> Floats:
    """Many meters leave the idle direction blank. A blank import is idle only while something is exported."""
    exported = np.nan_to_num(np.abs(exported))
    return np.where(np.isnan(imported) & (exported > 0), 0, imported) - exported
