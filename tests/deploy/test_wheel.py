"""The wheel, installed outside the checkout. Only its dependencies come from this environment."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.environment import ROOT
from tests.support.forecasts import assert_same_forecasts


@pytest.mark.parametrize("service", ["kafka-python"], indirect=True)
def test_the_wheel_runs_the_demo_and_the_service(service, wanted, tmp_path):
    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT)  # by way of the source archive
    venv.create(home := tmp_path / "venv")
    python = home / "bin/python"
    metercast = home / "bin/metercast"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *Path("dist").glob("*.whl"))
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "from metercast import stream; print(stream.__file__)").startswith(str(packages))
    assert (packages / "metercast/monitoring/templates/status.html").exists()

    run(metercast, "demo")
    assert "<img" in Path("metercast-demo.html").read_text()
    run(metercast, "replay", "all.csv", *service.flags())
    run(metercast, "run", "--until-idle", *service.flags())
    assert_same_forecasts(service.forecasts(), wanted)
