"""The status page and the log of a running worker."""

import base64
import json
import re
import signal
from email.message import Message
from urllib.parse import quote

import pandas as pd
import pytest

from metercast.monitoring.status import StatusPage
from metercast.settings import MetricsSettings
from tests.support.service import DAYS, METERS
from tests.support.waiting import wait_for

pytestmark = pytest.mark.parametrize("service", ["confluent"], indirect=True)

HOSTILE = "\"><script>document.title='hacked'</script>"


def test_the_page_in_a_browser_and_the_log_as_json(service, wanted, run, in_a_browser):
    worker = service.start("run", log__format="json")
    pd.read_csv("all.csv").replace("sim-000002", HOSTILE).to_csv("all.csv", index=False)
    run("replay", "all.csv")
    worker.wait_for_forecasts(METERS * DAYS * 24)
    wait_for(lambda: worker.metric("meters") == METERS and worker.metric("data_age_seconds"))
    page = in_a_browser(f"http://127.0.0.1:{worker.port}/?meter={quote(HOSTILE)}")

    assert f"<title>metercast: {service.group}</title>" in page
    assert "<script" not in re.sub(r'value="[^"]*"', "", page)
    assert f"<dt>meters</dt><dd>{METERS}</dd>" in page
    errors = dict(re.findall(r"<tr><td>(\w+)</td><td>([\d.]+)</td>", page))
    assert float(errors["published"]) < float(errors["last_hour"])
    last = wanted.query("meter_id == 'sim-000002'").iloc[-1]
    shown = re.search(r"used (\S+) kWh. The next is expected to use\s(\S+), from (\S+) to (\S+)", page).groups()
    assert list(map(float, shown)) == pytest.approx(list(last[["last_hour_kwh", "kwh", "q10", "q90"]]), abs=1e-3)
    assert "<polygon" in page
    assert "has no whole hour of that meter" in worker.get("/?meter=unknown")[1]
    assert worker.get("/?meter=sim-000001", Host="rebound.example")[0] == 403
    assert worker.metric("meters_without_forecast_ratio", hour="coming") == 1  # the feed is history

    entries = [json.loads(line) for line in worker.finish(how=signal.SIGTERM).output.splitlines()]
    assert {entry["level"] for entry in entries} == {"info"}
    assert [entry["partitions"] for entry in entries if "partitions" in entry][-1] == 4


@pytest.mark.parametrize(
    ("host", "token", "authorization", "status"),
    [
        ("127.0.0.1", None, "", 200),
        ("0.0.0.0", None, "", 403),
        ("0.0.0.0", "sesame", "", 401),
        ("127.0.0.1", "sesame", "Bearer sésame", 401),
        ("0.0.0.0", "sesame", "Basic !", 401),
        ("0.0.0.0", "sesame", "Bearer sesame", 200),
        ("0.0.0.0", "sesame", f"Basic {base64.b64encode(b'anyone:sesame').decode()}", 200),
    ],
)
def test_a_meter_is_shown_only_on_loopback_or_with_the_token(service, host, token, authorization, status):
    worker = service.worker()
    headers = Message()
    headers["Host"] = "localhost:9108"
    headers["Authorization"] = authorization
    page = StatusPage(worker, worker.observer, MetricsSettings(host=host, token=token))
    assert (page({"meter": "m"}, headers).status, page({}, headers).status) == (status, 200)
