"""The files in deploy/ agree with the server: its flags, its signals and its metrics."""

import functools
import json
import re
import shlex
import shutil
import subprocess
import urllib.parse

import pytest

from harness import credentials, environment, gpu, kubernetes, models, wire
from harness.server import Server, run
from harness.waiting import wait_until
from scripts.peers.triton import LOOPBACK, Ports, free_ports, listen_flags

DEPLOY = environment.ROOT / "deploy"
UNIT = DEPLOY / "systemd" / "whelk.service"
RUNTIME = DEPLOY / "kserve" / "runtime.yaml"
ADAPTER = (DEPLOY / "helm" / "prometheus-adapter.yaml").read_text()
DASHBOARD = (DEPLOY / "grafana" / "whelk.json").read_text()
METRIC = re.compile(r"\b((?:nv|whelk)_\w+)[{,]")


@pytest.mark.parametrize("file", [UNIT, RUNTIME, kubernetes.CHART / "templates" / "_server.tpl"])
def test_every_flag_exists(file):
    known = set(re.findall(r"^  (--[\w-]+)", run("tritonserver", "--help").stdout, re.MULTILINE))
    named = set(re.findall(r"--\w[\w-]+", file.read_text()))
    assert named
    assert named <= known


def test_the_chart_has_the_servers_version():
    version = run("whelk", "--version").stdout.split()[1]
    assert f"\nappVersion: {version}\n" in (kubernetes.CHART / "Chart.yaml").read_text()


def test_the_kserve_runtime_serves_and_is_probed_on_its_http_port(serve, tmp_path):
    text = RUNTIME.read_text()
    program, *flags = re.findall(r"^ +- (tritonserver|--\S+)$", text, re.MULTILINE)
    path, port = re.search(r"httpGet: \{path: (\S+), port: (\d+)\}", text).groups()
    assert f"--http-port={port}" in flags
    folder = models.repository(tmp_path / "models", models.copier())
    flags = [flag.replace("/mnt/models", str(folder)) for flag in flags]
    server = serve(
        program=program, flags=[*flags, *listen_flags(Ports(0, 0, 0)), "--drain-delay-secs=0"]
    )
    assert server.get(path).status == 200
    assert server.get("/v2/models/copier/ready").status == 200


# systemd


def setting(name):
    return re.search(rf"^{name}=(.*)", UNIT.read_text(), re.MULTILINE)[1]


def test_systemd_finds_no_fault_in_the_unit():
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    command = ["systemd-analyze", "verify", "--man=no", UNIT]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert UNIT.name not in done.stderr  # an unknown setting is only a warning


@pytest.mark.parametrize("has_keys", [False, True])
def test_the_units_reload_reads_the_keys_and_never_ends_the_server(tmp_path, has_keys):
    flags = listen_flags(Ports(0, 0, 0))
    if has_keys:
        credentials.write_keys(tmp_path / "keys", old="read *")
        flags.append(f"--api-keys={tmp_path / 'keys'}")
    words = {
        "/opt/whelk/bin/whelk": [environment.program("whelk")],
        "$WHELK_MODELS": [models.repository(tmp_path / "models", models.copier())],
        "$WHELK_FLAGS": flags,
    }
    command = [part for word in setting("ExecStart").split() for part in words.get(word, [word])]
    server = Server(command, tmp_path / "log", environment.variables(), True)
    try:
        server.wait_for_ports()
        credentials.write_keys(tmp_path / "keys", new="read *")
        reload = shlex.split(setting("ExecReload"))
        subprocess.run(reload, env={"MAINPID": str(server.process.pid)}, check=True)
        if has_keys:
            server.wait_for_log("SIGHUP is handled")
        assert server.get("/v2", credentials.bearer("new")).status == 200
    finally:
        server.stop()


# Monitoring


@pytest.fixture(scope="module")
def watched(serve_module):
    """A server with every feature that the dashboard shows."""
    cached = models.lookup(config="response_cache { enable: true }")
    flags = ["--model-control-mode=on-demand", "--model-memory-limit=8G"]
    flags.append("--cache-config=local,size=1000000")
    variables = gpu.variables(cuda_engine=False)
    return serve_module(cached, models.add_sub(), flags=flags, variables=variables)


def look_up(server, index):
    return server.infer("lookup", {"inputs": [wire.tensor("INPUT0", "INT64", [1], [index])]}).status


def test_the_server_writes_every_metric_that_is_named(watched):
    assert look_up(watched, 0) == 200
    page = wire.request(watched.metrics_port, "GET", "/metrics").body.decode()
    written = set(re.findall(r"^\w+", page, re.MULTILINE))
    for text in (DASHBOARD, ADAPTER):
        assert METRIC.search(text)
        assert set(METRIC.findall(text)) <= written


def test_the_autoscaler_reads_the_adapters_metric():
    name = re.search(r"as: (\w+)", ADAPTER)[1]
    assert (
        f"metric: {{name: {name}}}" in (kubernetes.CHART / "templates/autoscaler.yaml").read_text()
    )


@pytest.fixture
def prometheus(watched, serve, tmp_path):
    """Its queries. It scrapes `watched` as the pod busy, and one with no model loaded as idle."""
    idle = serve(models.copier(), flags=["--model-control-mode=on-demand"])
    targets = [
        {"targets": [f"{LOOPBACK}:{server.metrics_port}"], "labels": {"namespace": "a", "pod": pod}}
        for pod, server in (("busy", watched), ("idle", idle))
    ]
    job = {"job_name": "whelk", "scrape_interval": "1s", "static_configs": targets}
    (tmp_path / "config").write_text(json.dumps({"scrape_configs": [job]}))
    port = free_ports()[0]
    flags = [f"--config.file={tmp_path / 'config'}", f"--storage.tsdb.path={tmp_path / 'data'}"]
    flags.append(f"--web.listen-address={LOOPBACK}:{port}")

    def query(text):
        reply = wire.request(port, "GET", f"/api/v1/query?query={urllib.parse.quote(text)}")
        assert reply.status == 200, (text, reply)
        return [(row["metric"], float(row["value"][1])) for row in reply.json()["data"]["result"]]

    with kubernetes.daemon(tmp_path, kubernetes.programs("prometheus") / "prometheus", *flags):
        log = tmp_path / "prometheus.log"
        wait_until(lambda: "ready to receive web requests" in log.read_text(), "Prometheus")
        yield query


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_prometheus_answers_the_dashboard_and_the_autoscaler(watched, prometheus):
    def under_load(text):
        assert [look_up(watched, index) == 200 for index in (0, 0, 9)] == [True, True, False]
        assert watched.infer("add_sub", wire.add_sub_request()).status == 200
        return prometheus(text)

    wait_until(lambda: under_load('rate(nv_inference_count{model="add_sub"}[1m]) > 0'), "scrapes")
    targets = [
        each for panel in json.loads(DASHBOARD)["panels"] for each in panel.get("targets", [])
    ]
    assert targets
    for target in targets:
        text = target["expr"].replace("$job", "whelk").replace("$model", ".*")
        text = text.replace("$__rate_interval", "5m")
        for labels, value in wait_until(functools.partial(under_load, text), text):
            assert value >= 0, text
            assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= set(labels), text

    assert prometheus(re.search(r"seriesQuery: (.*)", ADAPTER)[1])
    text = ADAPTER.partition("metricsQuery: >-")[2].replace("<<.GroupBy>>", "pod")
    text = text.replace("<<.LabelMatchers>>", 'namespace="a",pod=~"busy|idle"')
    wait_until(lambda: len(under_load(text)) == 2, "both pods")
    waits = {labels["pod"]: value for labels, value in under_load(text)}
    assert waits["idle"] == 0
    assert waits["busy"] > 0
