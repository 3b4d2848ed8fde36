import importlib
from pathlib import Path

import numba
from numba.core.dispatcher import Dispatcher

from metercast.stream.jit import CACHE_FOLDER, kernel
from tests.support.environment import ROOT


def double(number):
    return 2 * number


def test_a_kernel_is_cached_in_the_projects_folder_and_numbas_setting_stays(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    doubled = kernel(double)
    assert doubled(21) == 42
    assert Path(doubled.stats.cache_path).is_relative_to(CACHE_FOLDER)
    assert Path(numba.config.CACHE_DIR) == tmp_path


def test_the_caches_name_covers_every_file_that_a_kernel_calls_into():
    """The name is a hash of `stream`, and numba itself watches only a kernel's own file."""
    folders = [ROOT / name for name in ("consumers", "models", "producers")]
    paths = [path for folder in folders for path in folder.rglob("*.py") if "stream.jit" in path.read_text("utf-8")]
    assert paths
    for path in paths:
        module = importlib.import_module(".".join(["metercast", *path.relative_to(ROOT).with_suffix("").parts]))
        homes = {value.py_func.__module__ for value in vars(module).values() if isinstance(value, Dispatcher)}
        assert {home for home in homes if not home.startswith("metercast.stream.")} <= {module.__name__}
