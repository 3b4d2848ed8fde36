"""The weather topic, on a real broker."""

import json

import numpy as np
from kafka import KafkaProducer

from tests.support.feeds import T0
from tests.support.service import count, reading


def test_the_worker_reads_the_weather_topic_and_sweeps_on_its_clock(service):
    weather = f"{service.group}.weather"
    with KafkaProducer(bootstrap_servers=service.broker.address) as producer:
        service.admin().create_topics({weather: {"num_partitions": 2}}, wait_for_metadata=True)
        for value in (
            b"noise",
            json.dumps({"station": "s", "timestamp": "2026-01-06T05:00:00Z", "temperature_c": 7}).encode(),
        ):
            producer.send(weather, value).get(30)
    service.produce([(b"m", reading("m", hour, kwh=1 + hour % 2)) for hour in range(30)])

    class Thermometer:
        name = "thermometer"

        def predict(self, windows, horizon):
            return np.nan_to_num(windows.weather[:, :1, -1:]) + np.zeros((1, horizon, 4))

    for _ in range(2):
        worker = service.worker(
            Thermometer(), lambda: T0 + 33 * 3600 + 2800, topics__weather=weather, weather_station="s"
        )
        worker.run(None, until_idle=True)
    assert service.forecasts().query("horizon > 1")[["target_start", "horizon", "kwh"]].values.tolist() == [
        ["2026-01-06T10:00:00Z", 5, 7]
    ]
    assert count(worker, "unusable_weather_messages_total") == 1
