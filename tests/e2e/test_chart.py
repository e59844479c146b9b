"""The Helm chart: linted, judged by a real API server, and its pod's command line run."""

import http.client
import re
import shutil
import signal
import ssl

import pytest

from harness import credentials, kubernetes, models, wire
from harness.credentials import Identity
from harness.server import is_listening
from harness.waiting import PATIENCE_S, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CLAIM = {"volume": {"persistentVolumeClaim": {"claimName": "models", "readOnly": True}}}
BUCKET = {"url": "s3://bucket/models", "region": "eu-west-1"}
ROLE = "arn:aws:iam::123456789012:role/whelk"
GUARDED = {"tls": {"secret": "tls"}, "apiKeys": {"secret": "keys"}}
VALUES = {
    "volume": {"models": CLAIM},
    "web-identity": {
        "models": {"s3": BUCKET | {"roleArn": ROLE}, "control": "poll"},
        "autoscaling": {"enabled": True},
        "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
        "podDisruptionBudget": {"enabled": True, "maxUnavailable": "25%"},
    },
    "on-demand": GUARDED
    | {
        "models": CLAIM | {"control": "on-demand", "memoryLimit": "3G", "load": ["add_sub"]},
        "serviceMonitor": {
            "enabled": True,
            "apiKeySecret": "scrape",
            "tlsConfig": {"serverName": "a"},
        },
    },
    "mutual-tls": {"models": CLAIM, "tls": {"secret": "tls", "clientCaSecret": "clients"}},
    "everything-else": {
        "image": {"tag": "gpu", "pullSecrets": ["registry"]},
        "models": CLAIM
        | {
            "s3": BUCKET | {"endpoint": "http://store:9000", "credentialsSecret": "123"},
            "subPath": "a: b",
            "control": "explicit",
            "load": ["*", "it's # odd"],
            "startupSeconds": 1_000_000,
        },
        "shutdown": {"drainDelaySeconds": 0, "exitTimeoutSeconds": 1_000_000},
        "extraArgs": ["--id=a: b"],
        "extraEnv": [{"name": "A", "value": "1"}],
        "extraVolumes": [{"name": "more", "configMap": {"name": "more"}}],
        "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
        "resources": {"limits": {"nvidia.com/gpu": 1}},
        "scratch": {"sizeLimit": "10Gi"},
        "service": {"type": "LoadBalancer", "annotations": {"a": "b"}},
        "serviceAccount": {"create": False, "name": "theirs"},
        "podSecurityContext": {"runAsUser": None, "runAsGroup": None, "fsGroup": None},
        "podAnnotations": {"a": "b"},
        "podLabels": {"a": "b"},
        "nodeSelector": {"a": "b"},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "a",
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {},
            }
        ],
    },
}
MISTAKES = [
    ({}, "models.s3.url or models.volume"),
    ({"models": CLAIM, "replica": 3}, "'replica' not allowed"),
    ({"models": {"s3": {"url": "gs://bucket"}}}, "/models/s3/url"),
    ({"models": CLAIM | {"control": "lazy"}}, "/models/control"),
    ({"models": CLAIM | {"memoryLimit": "3G"}}, "needs models.control=on-demand"),
    ({"models": CLAIM | {"control": "on-demand", "memoryLimit": "0"}}, "/models/memoryLimit"),
    ({"models": CLAIM | {"load": ["a"]}}, "needs models.control=explicit"),
    ({"models": {"s3": BUCKET | {"roleArn": ROLE, "credentialsSecret": "a"}}}, "not both"),
    ({"models": CLAIM, "tls": {"clientCaSecret": "a"}}, "needs tls.secret"),
    ({"models": CLAIM, "serviceMonitor": {"enabled": True}} | GUARDED, "apiKeySecret"),
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes.cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.define("monitoring.coreos.com", "v1", "ServiceMonitor")
        yield running


def pod_of(objects):
    pod = objects["Deployment", "whelk"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    return pod, container


def test_the_defaults_pass_lint(cluster):
    assert "0 chart(s) failed" in cluster.helm("lint", "--strict", values={}).stdout


@pytest.mark.parametrize("name", VALUES)
def test_lint_and_the_api_server_accept(cluster, name):
    values = VALUES[name]
    cluster.helm("lint", "--strict", values=values)
    cluster.helm("install", "--dry-run=server", "a" * 53, values=values)
    objects = cluster.objects(values)
    kinds = {kind for kind, _ in objects}
    for option, kind in (
        ("autoscaling", "HorizontalPodAutoscaler"),
        ("serviceMonitor", "ServiceMonitor"),
        ("podDisruptionBudget", "PodDisruptionBudget"),
    ):
        assert (kind in kinds) == (option in values)

    pod, container = pod_of(objects)
    periods = re.findall(r"--(?:drain-delay|exit-timeout)-secs=(\d+)", " ".join(container["args"]))
    assert len(periods) == 2
    assert pod["terminationGracePeriodSeconds"] > sum(map(int, periods)) + 5
    assert {mount["name"] for mount in container["volumeMounts"]} == {
        volume["name"] for volume in pod["volumes"]
    }


def test_the_dry_run_would_notice_mistakes(cluster):
    manifests = cluster.helm("template", "whelk", values=VALUES["volume"]).stdout
    for right, wrong, complaint in (
        ("periodSeconds", "periodSecs", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "would violate PodSecurity"),
    ):
        refused = cluster.dry_run(manifests.replace(right, wrong), check=False)
        assert refused.returncode != 0
        assert complaint in refused.stderr


@pytest.mark.parametrize(("values", "message"), MISTAKES)
def test_a_mistake_in_the_values_is_named(cluster, values, message):
    refused = cluster.helm("template", "whelk", values=values, check=False)
    assert refused.returncode != 0
    assert message in refused.stderr


def test_values_stay_text(cluster):
    _, container = pod_of(cluster.objects(VALUES["everything-else"]))
    assert {"--load-model=*", "--load-model=it's # odd", "--id=a: b"} <= set(container["args"])
    assert container["envFrom"] == [{"secretRef": {"name": "123"}}]


def test_web_identity_names_the_token_that_the_pod_gets(cluster):
    pod, container = pod_of(cluster.objects(VALUES["web-identity"]))
    (volume,) = (volume for volume in pod["volumes"] if "projected" in volume)
    (mount,) = (mount for mount in container["volumeMounts"] if mount["name"] == volume["name"])
    token = volume["projected"]["sources"][0]["serviceAccountToken"]
    variables = {entry["name"]: entry["value"] for entry in container["env"]}
    assert variables["AWS_WEB_IDENTITY_TOKEN_FILE"] == f"{mount['mountPath']}/{token['path']}"
    assert variables["AWS_ROLE_ARN"] == ROLE


class Pod:
    """The chart's container as a process, with each of its volumes as a folder under `root`."""

    def __init__(self, serve, root, objects):
        pod, self._container = pod_of(objects)
        self.authority = Identity.make(root, "authority")
        self.own = Identity.make(root, "own", self.authority, "IP:127.0.0.1")
        secrets = {
            "tls": {"tls.crt": self.own.cert, "tls.key": self.own.key},
            "clients": {"ca.crt": self.authority.cert},
            "keys": {"keys": root / "keys"},
        }
        credentials.write_keys(root / "keys", shop="infer *")
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in self._container["volumeMounts"]:
            folder, volume = root / mount["mountPath"].lstrip("/"), volumes[mount["name"]]
            folder.mkdir(parents=True)
            if "secret" in volume:
                for name, file in secrets[volume["secret"]["secretName"]].items():
                    shutil.copy(file, folder / name)
            elif "persistentVolumeClaim" in volume:
                self.models = models.repository(folder, models.add_sub())
        program, *flags = (word.replace("=/", f"={root}/") for word in self._container["args"])
        self.server = serve(program=program, flags=flags)

    def request(self, path, body=None, context=None):
        """The status. With a body it is an inference, and has a key."""
        address = ("127.0.0.1", self.server.http_port)
        connection = (
            http.client.HTTPSConnection(*address, timeout=PATIENCE_S, context=context)
            if context
            else http.client.HTTPConnection(*address, timeout=PATIENCE_S)
        )
        try:
            headers = credentials.bearer("shop") if body else {}
            connection.request("POST" if body else "GET", path, body, headers)
            return connection.getresponse().status
        finally:
            connection.close()

    def infer(self):
        is_secure = any("--tls-cert" in word for word in self._container["args"])
        context = self.authority.trusting(self.own) if is_secure else None
        return self.request(
            "/v2/models/add_sub/infer", wire.encode(wire.add_sub_request()), context
        )

    def passes(self, name):
        """As the kubelet probes: with no key and no certificate, and trusting any server."""
        probe = self._container[f"{name}Probe"]
        assert probe.get("httpGet", probe.get("tcpSocket"))["port"] == "http"
        if "tcpSocket" in probe:
            return is_listening(self.server.http_port)
        context = None
        if probe["httpGet"]["scheme"] == "HTTPS":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return self.request(probe["httpGet"]["path"], context=context) == 200


@pytest.mark.parametrize("name", ["volume", "on-demand", "mutual-tls"])
def test_the_pod_passes_its_probes_and_serves_while_it_drains(cluster, serve, tmp_path, name):
    pod = Pod(serve, tmp_path, cluster.objects(VALUES[name]))
    assert all(map(pod.passes, ("startup", "readiness", "liveness")))
    assert pod.infer() == 200
    assert "has no effect" not in pod.server.log

    pod.server.process.send_signal(signal.SIGTERM)
    pod.server.wait_for_log("not ready, but serving for 10 s more")
    assert pod.passes("readiness") == (name == "mutual-tls")
    assert pod.passes("liveness")
    assert pod.infer() == 200
    assert pod.server.wait().status == 0


def test_a_broken_new_model_leaves_a_polling_pod_ready(cluster, serve, tmp_path):
    values = {"models": CLAIM | {"control": "poll", "pollSeconds": 1}}
    values["shutdown"] = {"drainDelaySeconds": 0}
    pod = Pod(serve, tmp_path, cluster.objects(values))
    broken = models.add_sub("broken")
    broken.files["1/model.onnx"] = b"no graph"
    models.repository(pod.models, broken)
    wait_until(
        lambda: "UNAVAILABLE" in str(pod.server.post("/v2/repository/index").json()), "the failure"
    )
    assert pod.passes("readiness")
