"""metercast as a user installs it, outside the checkout. Only its dependencies come from this environment."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from numba.core.caching import UserProvidedCacheLocator

import metercast
from metercast.stream.jit import CACHE_FOLDER
from tests.support.environment import ROOT, require
from tests.support.forecasts import assert_same_forecasts

README = (ROOT / "README.md").read_text("utf-8")
LINKS = ("consumers", "models", "producers", "stream")


def run_program(*command, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def copy_of_checkout(folder):
    leftovers = shutil.ignore_patterns(".[!g]*", ".git", "__pycache__", "dist")
    return shutil.copytree(ROOT, folder, symlinks=True, ignore=leftovers)


def built_wheel(checkout, folder, *flags):
    run_program(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, *flags, checkout)
    (wheel,) = folder.glob("*.whl")
    return wheel


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return sorted(archive.namelist())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source archive."""
    folder = tmp_path_factory.mktemp("wheel")
    return built_wheel(copy_of_checkout(folder / "checkout"), folder / "dist")


@pytest.fixture
def git_url(tmp_path_factory):
    require(shutil.which("git"), "needs git")
    repository = copy_of_checkout(tmp_path_factory.mktemp("git") / "metercast")
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--message", "Test"]):
        run_program(*git, *arguments)
    return f"git+{repository.as_uri()}"


class Installation:
    def __init__(self, requirement, home):
        venv.create(home)
        self._home = home
        (packages,) = home.glob("lib/*/site-packages")
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        flags = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
        run_program(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", *flags, requirement)
        self.package = packages / "metercast"
        self._borrow_compiled_kernels()

    def run(self, program, *arguments):
        return run_program(self._home / "bin" / program, *arguments, NUMBA_CACHE_DIR=str(self._home / "kernels"))

    def _borrow_compiled_kernels(self):
        """Compiling takes a minute. numba finds its results by the source file's folder, and checks the file's time."""
        subfolder_for = UserProvidedCacheLocator.get_suitable_cache_subpath
        for installed in self.package.rglob("*.py"):
            original = Path(metercast.__file__).parent / installed.relative_to(self.package)
            shutil.copystat(original, installed)
            compiled = CACHE_FOLDER / subfolder_for(str(original))
            borrowed = self._home / "kernels" / CACHE_FOLDER.name / subfolder_for(str(installed))
            if compiled.is_dir() and not borrowed.exists():
                shutil.copytree(compiled, borrowed, ignore=shutil.ignore_patterns("*.tmp.*"))


def test_the_wheels_only_top_level_name_is_metercast(wheel):
    names = names_in(wheel)
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"metercast"}
    for needed in ("py.typed", "stream/engine.py", "monitoring/templates/status.html", "reports/templates/report.html"):
        assert f"metercast/{needed}" in names


def test_a_checkout_whose_links_are_plain_files_gives_the_same_wheel(wheel, tmp_path):
    checkout = copy_of_checkout(tmp_path / "checkout")
    for name in LINKS:  # This is how git writes a link on Windows.
        (checkout / "metercast" / name).unlink()
        (checkout / "metercast" / name).write_text(f"../{name}")
    assert names_in(built_wheel(checkout, tmp_path / "dist", "--wheel")) == names_in(wheel)


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_readme_runs_beside_a_users_own_modules(source, request, wanted, tmp_path):
    installation = Installation(request.getfixturevalue(source), tmp_path / "venv")
    for name in LINKS:
        Path(f"{name}.py").touch()

    (commands,) = [block for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL) if "--latest" in block]
    for line in commands.splitlines():
        installation.run(*shlex.split(line, comments=True))
    forecasts = pd.read_csv("next-day.csv")
    assert len(forecasts) == 20 * 24
    assert forecasts["target_start"].min() == "2026-02-02T00:00:00Z"
    assert "<img" in Path("report.html").read_text()

    (example,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    Path("example.py").write_text(f"{example}\nforecasts.to_csv('from-python.csv')\nprint(metercast.__file__)")
    printed = installation.run("python", "example.py")
    assert forecasts["model"][0] in printed
    assert str(installation.package) in printed
    assert_same_forecasts(pd.read_csv("from-python.csv"), forecasts)
    for picture in ("next-day.png", "meter.png"):
        assert Path(picture).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("service", ["kafka-python"], indirect=True)
def test_the_wheel_runs_the_service(wheel, service, wanted, tmp_path):
    installation = Installation(wheel, tmp_path / "venv")
    Path("models.py").touch()
    installation.run("metercast", "replay", "all.csv", *service.flags())
    installation.run("metercast", "run", "--until-idle", *service.flags())
    assert_same_forecasts(service.forecasts(), wanted)
