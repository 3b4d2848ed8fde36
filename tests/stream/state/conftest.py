import pytest

from metercast.stream.state import contents, journal


@pytest.fixture
def frequent_images(monkeypatch):
    monkeypatch.setattr(journal, "SMALLEST_IMAGE_BYTES", 2000)
    monkeypatch.setattr(journal, "MOST_TOMBSTONES", 0)


@pytest.fixture
def small_records(monkeypatch, frequent_images):
    """Makes a few meters need many blocks and patches."""
    monkeypatch.setattr(contents, "MOST_BLOCK_METERS", 2)
    monkeypatch.setattr(contents, "BLOCK_PAGES", 40)
    monkeypatch.setattr(contents, "PATCH_WORDS", 200)
    monkeypatch.setattr(contents, "PATCH_IDS", 2)
