import re
from datetime import timedelta

import pytest

from docs import write_settings
from metercast.settings import load_settings
from metercast.stream.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text="", environment=(), assignments=(), **flags):
        (tmp_path / "c.yaml").write_text(text)
        return load_settings(tmp_path / "c.yaml", dict(environment), assignments, flags)

    return load


def test_later_sources_win(load):
    settings = load(
        "horizon: 2\nbatch_size: 100\nkafka:\n  group_id: file\n  max_messages: 7\nmetrics:\n",
        {"METERCAST_HORIZON": "3", "METERCAST_KAFKA_GROUP_ID": "environment", "METERCAST_BATCH_SIZE": "200"},
        ["horizon=4", "batch_size=300"],
        horizon="5",
    )
    kafka = settings.kafka
    assert (kafka.max_messages, kafka.group_id, settings.batch_size, settings.horizon) == (7, "environment", 300, 5)


def test_values_as_people_write_them(load):
    settings = load(
        "holidays: NO\ninterval: 15min\ntime-column: Date\ntimezone: null\nkafka:\n  bootstrap_servers: [a:1, b:2]",
        {"METERCAST_TOPICS__PARTITIONS": "3", "METERCAST_PORT": "tcp://service", "METERCAST_SERVICE_HOST": "x"},
        ["cleaning.sentinels=[1, -2]", "online.snarimax=true"],
    )
    assert (settings.holidays, settings.interval, settings.time_column) == ("NO", timedelta(minutes=15), ("Date",))
    assert (settings.kafka.bootstrap_servers, settings.topics.partitions, settings.timezone) == ("a:1,b:2", 3, None)
    assert (settings.cleaning.sentinels, settings.online.snarimax) == ((1, -2), True)


def test_servers_bind_to_loopback_by_default(load):
    assert load().metrics.host == "127.0.0.1"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": "kafka:\n  bootstrap_server: a:1"}, "did you mean 'kafka.bootstrap_servers'?"),
        ({"text": "group_id: a"}, "did you mean 'kafka.group_id'?"),
        ({"text": "- a"}, "c.yaml: expected lines"),
        ({"text": "a: [b"}, "c.yaml: not valid YAML"),
        ({"environment": {"METERCAST_HORIZN": "2"}}, "METERCAST_HORIZN: there is no setting 'horizn'; did you mean"),
        ({"assignments": ["horizon"]}, "write key=value"),
        ({"assignments": ["horizon=49"]}, "--set: horizon cannot be '49': input should be less than or equal to 48"),
        ({"assignments": ["kafka.bootstrap_servers=nowhere"]}, "write host:port"),
        ({"assignments": ["topics.forecasts=metercast.readings"]}, "must all differ"),
        ({"timezone": "Mars/Olympus"}, "--timezone: timezone cannot be 'Mars/Olympus': not an IANA time zone"),
        ({"interval": "7min"}, "must divide an hour"),
        ({"interval": "900"}, "with its unit"),
    ],
)
def test_a_wrong_setting_is_named_with_its_origin(load, given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(**given)


def test_the_settings_page_is_current():
    assert write_settings.PAGE.read_text("utf-8") == write_settings.page(), "run python docs/write_settings.py"
