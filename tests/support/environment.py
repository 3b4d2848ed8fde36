"""What the tests need from the checkout and the machine."""

import os
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public fleets are not in ../shared")


def require(present, hint):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(hint)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
