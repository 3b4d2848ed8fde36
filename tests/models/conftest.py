import pytest

from tests.support.engines import examples_of
from tests.support.feeds import fleet


@pytest.fixture(scope="module")
def examples():
    return examples_of(fleet(6, 20, interval_s=3600))
