"""The files of deploy/, against the real command line and settings, and against their own formats' tools."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from metercast.cli.main import build_parser
from metercast.settings import FIELDS, load_settings
from tests.support.environment import ROOT, require

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_VARIABLES = dict(re.findall(r"(METERCAST_\w+)=(\S+)", DOCKERFILE))
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
KUSTOMIZATION = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def manifests(*names):
    return [item for name in names for item in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())]


def parsed(words, variables, config=None):
    """The command and its settings, with `config` in place of the file that the command line names."""
    arguments = build_parser().parse_args(words)
    flags = {key: value for key, value in vars(arguments).items() if key in FIELDS and value is not None}
    return arguments, load_settings(config, variables, arguments.set, flags)


def metrics_port(arguments, settings):
    return {"run": settings.metrics.port, "totals": settings.totals.metrics_port}[arguments.command]


def test_every_variable_names_a_setting():
    """The program itself passes over a variable that is far from any setting's name."""
    files = [path for path in DEPLOY.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    files += [ROOT / "docs/deploy.md", ROOT / "docs/runbook.md"]
    used = {name for path in files for name in re.findall(r"METERCAST_\w+", path.read_text())}
    assert "METERCAST_METRICS_HOST" in used
    assert used <= {f"METERCAST_{key.replace('.', '_').upper()}" for key in FIELDS}


def test_the_manual_s_commands_and_settings_exist():
    text = (ROOT / "docs/deploy.md").read_text() + (ROOT / "docs/runbook.md").read_text()
    commands = re.findall(r"^metercast (.*)", "".join(re.findall(r"```sh\n(.*?)```", text, re.S)), re.M)
    assert {parsed(shlex.split(line, comments=True), {})[0].command for line in commands} >= {"train", "backtest"}
    sections = "|".join({key.partition(".")[0] for key in FIELDS if "." in key})
    keys = set(re.findall(rf"`((?:{sections})\.[a-z_]+)[`:]", text))
    assert "kafka.group_id" in keys
    assert keys <= set(FIELDS)


def test_the_image_is_given_every_package_and_names_real_extras():
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    wheel = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]
    folders = [*wheel["packages"], *wheel["hooks"]["custom"]["folders"]]
    assert let_in == {*folders, "pyproject.toml", "hatch_build.py", "LICENSE", PROJECT["project"]["readme"]}
    assert set(re.findall(r"--extra (\w+)", DOCKERFILE)) < set(PROJECT["project"]["optional-dependencies"])
    assert KUSTOMIZATION["images"][0]["newTag"] == PROJECT["project"]["version"]


@pytest.fixture
def composed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("meters.csv").touch()
    return lambda name: parsed(SERVICES[name]["command"], IMAGE_VARIABLES | SERVICES[name]["environment"])


@pytest.mark.parametrize("name", ["feed", "worker", "totals"])
def test_compose_s_commands_name_its_broker(name, composed):
    advertised = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"INSIDE://{composed(name)[1].kafka.bootstrap_servers}" in advertised


@pytest.mark.parametrize("name", ["worker", "totals"])
def test_prometheus_and_the_health_check_look_where_compose_serves(name, composed):
    arguments, settings = composed(name)
    jobs = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    ports = {found["names"][0]: found["port"] for job in jobs for found in job["dns_sd_configs"]}
    assert (settings.metrics.host, metrics_port(arguments, settings)) == ("0.0.0.0", ports[name])
    assert f":{ports[name]}/readyz" in SERVICES[name]["healthcheck"]["test"][-1]


def test_compose_opens_only_loopback_and_has_no_default_password():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert [port.partition(":")[0] for port in ports] == ["127.0.0.1"] * 3
    assert SERVICES["grafana"]["environment"]["GF_SECURITY_ADMIN_PASSWORD"].startswith("${GRAFANA_PASSWORD:?")
    mounted = [volume.partition(":")[0] for service in SERVICES.values() for volume in service["volumes"]]
    assert [(DEPLOY / source).is_dir() for source in mounted if source.startswith(".")] == [True] * 3


def test_the_manifests_fit_kubernetes_schemas():
    validator = pytest.importorskip("kubernetes_validate", reason="needs kubernetes-validate, of the dev extra")
    items = manifests(*KUSTOMIZATION["resources"])
    assert {item["kind"] for item in items} == {"Namespace", "Deployment", "Service", "PodDisruptionBudget"}
    for item in items:
        for version in ("1.28", validator.latest_version()):
            validator.validate(item, version, strict=True)


@pytest.mark.parametrize("name", ["worker", "totals"])
def test_a_pod_finds_its_settings_and_secret_and_serves_where_it_is_probed(name, tmp_path):
    deployment, service = manifests(f"{name}.yaml")[:2]
    pod = deployment["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    (file,) = KUSTOMIZATION["configMapGenerator"][0]["files"]
    (tmp_path / "password").write_text("swordfish\n")
    (tmp_path / file).write_text((DEPLOY / "kubernetes" / file).read_text().replace(mounts["secrets"], str(tmp_path)))

    arguments, settings = parsed(container["args"], IMAGE_VARIABLES, tmp_path / file)
    assert arguments.config == Path(mounts["settings"], file)
    assert (settings.kafka.protocol, settings.kafka.passwords[0]) == ("SASL_SSL", "swordfish")
    assert container["ports"] == [{"name": "metrics", "containerPort": metrics_port(arguments, settings)}]
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]
    assert probes == [{"path": path, "port": "metrics"} for path in ("/healthz", "/readyz", "/healthz")]
    assert pod["spec"]["terminationGracePeriodSeconds"] > settings.kafka.patience_s
    assert f"NUMBA_CACHE_DIR={mounts['cache']} " in DOCKERFILE
    assert f"USER {pod['spec']['securityContext']['runAsUser']}:" in DOCKERFILE
    assert service["spec"]["selector"] == pod["metadata"]["labels"]


def test_the_gpu_patch_insists_on_cuda():
    (container,) = manifests("gpu.yaml")[0]["spec"]["template"]["spec"]["containers"]
    assert parsed(container["args"], {})[1].device == "cuda"


@pytest.mark.parametrize(
    ("unit", "instance", "port"),
    [
        ("metercast@.service", "metercast@9109.service", 9109),
        ("metercast-totals.service", "metercast-totals.service", 9107),
    ],
)
def test_systemd_accepts_the_unit(unit, instance, port, tmp_path):
    text = (DEPLOY / "systemd" / unit).read_text()
    program, *words = shlex.split(re.search(r"^ExecStart=(.*)", text, re.M)[1].replace("%i", str(port)))
    assert metrics_port(*parsed(words, {}, DEPLOY / "systemd/metercast.yaml")) == port

    require(shutil.which("systemd-analyze"), "needs systemd-analyze: `apt install systemd`")
    (tmp_path / unit).write_text(text.replace(program, sys.executable))  # it checks that the program is there
    result = subprocess.run(["systemd-analyze", "verify", tmp_path / instance], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "metercast" not in result.stderr  # an unknown key is only a warning
