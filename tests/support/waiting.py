"""Waiting for something that another thread or process does, however slow the machine is."""

import time

import pytest

# These limits only end a hang. No test may pass or fail by them while its work goes on.
HANG_S = 300
LONG_HANG_S = 1200  # for a whole command, or a whole fleet's forecasts

SHORT_TIMEOUTS_S = (2, 8, 32, 128)


class TooSlow(Exception):
    """A short timeout ran out while a test was still being set up."""


def wait_for(condition, seconds=HANG_S, about="a condition"):
    """Call `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {about}"
        time.sleep(0.05)
    return result


def with_the_shortest_timeout(attempt):
    """Return `attempt(timeout_s)` for the shortest timeout with which it does not raise TooSlow.

    A test that waits for a real timeout wants a short one, yet its first steps must fit inside that timeout.
    """
    for timeout_s in SHORT_TIMEOUTS_S:
        try:
            return attempt(timeout_s)
        except TooSlow as error:
            reason = error
    return pytest.fail(f"even a timeout of {SHORT_TIMEOUTS_S[-1]} s was too short: {reason}")
