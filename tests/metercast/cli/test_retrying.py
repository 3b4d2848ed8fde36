import pytest

from metercast.cli import retrying
from metercast.consumers.progress import Progress
from metercast.stream.transport.interface import TransportError, Unreachable


def items_of(*attempts):
    """Run attempts that each give some rounds, or end in an error."""
    remaining = iter(attempts)

    def start():
        for outcome in next(remaining):
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome

    return list(retrying.retried(start, Progress(600), until_idle=True))


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(retrying, "RETRY_S", 0)


def test_a_service_outlasts_a_broker_that_fails_while_it_starts():
    assert items_of([TransportError("connection refused")], [[1, 2], []]) == [1, 2]


def test_a_server_that_is_not_there_ends_only_a_service_that_has_not_started():
    assert items_of([[1], Unreachable("gone")], [[2], []]) == [1, 2]
    with pytest.raises(Unreachable):
        items_of([Unreachable("never there")], [[1], []])
