"""TLS, client certificates and SASL on the real broker, and where secrets must not appear."""

import subprocess

import pytest

from deploy.kafka.broker import java
from metercast.settings import load_settings
from metercast.stream.errors import InputError
from tests.support.broker import KEY_PASSWORD, PASSWORD
from tests.support.service import reading
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def scram_user(broker):
    for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
        user = ["--entity-type", "users", "--entity-name", "ada", "--add-config", f"{mechanism}=[password={PASSWORD}]"]
        command = java("kafka.admin.ConfigCommand", "--bootstrap-server", broker.address, "--alter", *user)
        subprocess.run(command, check=True, capture_output=True)


def secured(broker, method, authority="ca.pem"):
    settings = {"kafka__ssl_ca_file": broker.folder / authority}
    if method == "certificate":
        files = {
            "kafka__ssl_cert_file": broker.folder / "client.pem",
            "kafka__ssl_key_file": broker.folder / "client.key",
        }
        return settings | files | {"kafka__bootstrap_servers": broker.addresses["SSL"]}
    sasl = {"kafka__sasl_username": "ada", "kafka__sasl_mechanism": method}
    return settings | sasl | {"kafka__bootstrap_servers": broker.addresses["SASL_SSL"]}


@pytest.mark.parametrize("method", ["certificate", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_worker_signs_in(service, scram_user, cli, tmp_path, method):
    secret = "ssl_key_password" if method == "certificate" else "sasl_password"
    (tmp_path / "secret").write_text((KEY_PASSWORD if method == "certificate" else PASSWORD) + "\n")
    service.produce([(b"m", reading("m", 0))])
    flags = service.flags(**secured(service.broker, method), **{f"kafka__{secret}_file": "secret"})
    assert cli("run", "--until-idle", *flags).status == 0
    assert list(service.forecasts()["last_hour_kwh"]) == [1.5]


def test_a_password_from_the_environment_reaches_neither_log_nor_metrics(service, monkeypatch):
    monkeypatch.setenv("METERCAST_KAFKA_SASL_PASSWORD", PASSWORD)
    worker = service.start("run", **secured(service.broker, "PLAIN"))
    wait_for(worker.is_ready)
    assert PASSWORD not in worker.output + worker.get("/metrics").text


@pytest.mark.parametrize("wrong", ["password", "authority", "key password", "no certificate", "no TLS"])
def test_a_failed_sign_in_is_one_line_without_the_secret(service, cli, monkeypatch, caplog, wrong):
    settings = secured(service.broker, "certificate", "other-ca.pem" if wrong == "authority" else "ca.pem")
    monkeypatch.setenv(
        "METERCAST_KAFKA_SSL_KEY_PASSWORD", "a-wrong-secret" if wrong == "key password" else KEY_PASSWORD
    )
    if wrong == "password":
        settings = secured(service.broker, "PLAIN")
        monkeypatch.setenv("METERCAST_KAFKA_SASL_PASSWORD", "a-wrong-secret")
    dropped = {"no certificate": ("cert_file", "key_file"), "no TLS": ("_file",)}.get(wrong, ())
    settings = {key: value for key, value in settings.items() if not key.endswith(dropped)}
    result = cli("run", *service.flags(**settings, kafka__timeout="1s"))
    assert result.status in (1, 2)
    assert len(result.err.splitlines()) == 1
    assert any(word in result.err.lower() for word in ("certificate", "key", "tls")), result.err
    assert not [secret for secret in ("a-wrong-secret", KEY_PASSWORD) if secret in result.err + caplog.text]


@pytest.mark.parametrize(
    ("text", "assignment", "message"),
    [
        ("", "kafka.sasl_password=hunter2", "put kafka.sasl_password in METERCAST_KAFKA_SASL_PASSWORD"),
        ("", "kafka.sasl_password hunter2", "write key=value"),
        ("kafka:\n  sasl_password: [hunter2]", "horizon=1", "sasl_password cannot be that"),
        ("kafka:\n  sasl_password: 'hunter2", "horizon=1", "not valid YAML in line 2"),
        ("kafka:\n  sasl_password: *hunter2", "horizon=1", "not valid YAML in line 2"),
        ("kafka:\n  sasl_password: hunter2", "horizon=1", "SASL needs sasl_username"),
        ("kafka:\n  options:\n    x: [hunter2]", "horizon=1", "kafka.options cannot be that"),
        ("kafka: {sasl_password: hunter2, sasl_username: ada}", "kafka.security_protocol=SSL", "has no effect"),
    ],
)
def test_a_wrong_setting_never_quotes_a_secret(tmp_path, text, assignment, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        load_settings(tmp_path / "c.yaml", {}, [assignment], {})
    assert "hunter2" not in str(raised.value)


def test_a_user_name_alone_turns_tls_on():
    settings = load_settings(None, {"METERCAST_KAFKA_SASL_PASSWORD": "[hunter2]"}, ["kafka.sasl_username=ada"], {})
    assert (settings.kafka.protocol, settings.kafka.passwords[0]) == ("SASL_SSL", "[hunter2]")
    assert "hunter2" not in repr(settings)
