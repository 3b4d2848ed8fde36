"""Opening a source as text or as bytes, with the libraries' errors put into a user's words."""

import csv
import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa

from metercast.consumers.files.sources import Source
from metercast.stream.errors import InputError


@contextmanager
def explained(source: Source) -> Iterator[None]:
    """Turn a failure to parse the source into an InputError."""
    try:
        yield
    except (pa.ArrowException, UnicodeError, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(f"{source}: the text is in another encoding; name it with --encoding") from None
        raise InputError(f"{source}: {str(error).splitlines()[0].replace('Row #', 'line ')}") from None


@contextmanager
def text_of(source: Source, encoding: str) -> Iterator[IO[str]]:
    with explained(source), source.open() as stream:
        yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)


@contextmanager
def seekable_bytes_of(source: Source) -> Iterator[IO[bytes]]:
    """Open the source for random access. A packed one is unpacked into a temporary file first."""
    with explained(source), source.open() as stream:
        if not source.is_packed:
            yield stream
            return
        with TemporaryFile() as unpacked:
            shutil.copyfileobj(stream, unpacked)
            unpacked.seek(0)
            yield unpacked
