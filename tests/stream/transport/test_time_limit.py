import threading

import pytest

from metercast.stream.transport.interface import TransportError
from metercast.stream.transport.time_limit import within
from tests.support.waiting import HANG_S


def test_a_request_that_never_returns_is_left_behind():
    answered = threading.Event()
    with pytest.raises(TransportError, match="did not answer"):
        within(0.01, answered.wait)
    answered.set()


def test_a_requests_own_error_comes_through():
    with pytest.raises(ValueError, match="lots"):
        within(HANG_S, int, "lots")
