"""What the tests need from the checkout and the machine."""

import os
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"  # the public fleets, which are not part of the repository

needs_shared = pytest.mark.usefixtures("public_fleets")


def require(present, hint):
    """Skip the test if a program is missing, or fail it in CI, which has installed them all."""
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(hint)
    pytest.skip(hint)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        _, port = probe.getsockname()
    return port
