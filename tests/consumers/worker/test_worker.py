from metercast.stream.transport.interface import Poll
from tests.support.service import Service, reading


def test_a_membership_that_comes_before_its_assignment_is_not_taken_for_idleness(broker, tmp_path, monkeypatch):
    with Service(broker, tmp_path, "confluent") as service:
        service.produce([(b"m", reading("m", 0))])
        client = service.connect()
        subscription = client.subscribe(service.topics["readings"], 100)
        early = [Poll({}, membership=object(), assignment=None)]
        real_poll = subscription.poll
        monkeypatch.setattr(subscription, "poll", lambda timeout_s: early.pop() if early else real_poll(timeout_s))
        monkeypatch.setattr(client, "subscribe", lambda *_: subscription)
        monkeypatch.setattr(client, "close", lambda: None)  # The service closes it.
        service.worker().run(client, until_idle=True)
        monkeypatch.undo()
        assert list(service.forecasts()["target_start"]) == ["2026-01-05T01:00:00Z"]
