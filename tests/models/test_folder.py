"""Model folders, and the one that ships."""

import shutil

import pytest

from metercast.models.folder import load_model
from metercast.models.registry import PRETRAINED
from metercast.stream.errors import InputError
from tests.support.environment import ROOT


def test_the_model_card_describes_the_shipped_model():
    assert load_model("hybrid").model.name in (ROOT / "docs/model-card.md").read_text("utf-8")


def test_the_shipped_weights_are_under_2_mb():
    assert sum(path.stat().st_size for path in (PRETRAINED / "hybrid").iterdir()) < 2_000_000


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda content: content[:1000], "damaged"),
        ("model.json", lambda content: content[:20], "damaged"),
        ("model.json", lambda content: content.replace(b'"heads": 4', b'"heads": 400000'), "damaged"),
        ("model.json", lambda content: content.replace(b'"format": 1', b'"format": 2'), "upgrade metercast"),
    ],
)
def test_a_broken_folder_is_refused(tmp_path, name, damage, message):
    folder = shutil.copytree(PRETRAINED / "hybrid", tmp_path / "model")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        load_model(str(folder))
