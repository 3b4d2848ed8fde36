"""A time limit for transactional requests.

kafka-python has none, and librdkafka can wait far past its own when the group's coordinator dies.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from metercast.stream.transport.interface import TransportError


def within(seconds: float, request: Callable[..., object], *arguments: object) -> None:
    """Make a request on a thread that is left behind, with a TransportError, if it takes longer."""
    answer: Future[object] = Future()

    def wait() -> None:
        try:
            answer.set_result(request(*arguments))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    try:
        answer.result(seconds)
    except TimeoutError:
        raise TransportError(f"Kafka did not answer for a transaction within {seconds:g} s") from None
