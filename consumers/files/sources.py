"""A path as the files that it holds, with any compression taken off."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

import zstandard

from metercast.stream.errors import InputError

UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstandard.open,
}
# macOS adds hidden files of its own, and portals add notes.
_NOT_DATA = re.compile(r"(^|/)(\.|read_?me|licen[cs]e)[^/]*$|\.(pdf|md|html?|xslt?)$", re.IGNORECASE)
DAMAGE = (EOFError, OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError, NotImplementedError)
_HAS_PASSWORD = 1  # among the flags of an entry in a zip file


@dataclass
class Source:
    """A file, or a member of a zip file."""

    path: Path
    member: str | None = None  # of a zip file
    _raw: IO[bytes] | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> PurePosixPath:
        """The name without the suffix of its compression."""
        name = PurePosixPath(self.member or self.path.name)
        return name.with_suffix("") if name.suffix.lower() in UNPACKERS else name

    @property
    def is_packed(self) -> bool:
        return self.member is not None or self.path.suffix.lower() in UNPACKERS

    @property
    def bytes_read(self) -> int:
        """How far the latest reader has come in the file on disk."""
        with suppress(ValueError, OSError):  # It is closed, perhaps just now by the thread that reads ahead.
            return self._raw.tell() if self._raw else 0
        return 0

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            self._raw = stack.enter_context(self.path.open("rb"))
            stream: IO[bytes] = self._raw
            try:
                if self.member:
                    stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
                suffix = PurePosixPath(self.member or self.path.name).suffix.lower()
                if suffix in UNPACKERS:
                    stream = stack.enter_context(UNPACKERS[suffix](stream))
                yield stream
            except DAMAGE as error:
                raise InputError(f"{self}: the file is damaged or cut short: {error}") from None


def sources_of(path: Path) -> list[Source]:
    """Return the file itself, or the members of a zip file that may hold data."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; name the files in it")
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() != ".zip":
        return [Source(path)]
    with Source(path).open() as stream:
        members = [entry for entry in zipfile.ZipFile(stream).infolist() if not entry.is_dir()]
    if any(entry.flag_bits & _HAS_PASSWORD for entry in members):
        raise InputError(f"{path}: the archive has a password; unpack it first")
    return [Source(path, entry.filename) for entry in members if not _NOT_DATA.search(entry.filename)]
