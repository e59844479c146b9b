"""The Dockerfile's images, built by replaying its steps, and the commands that people run in them.

WHELK_IMAGE_LAYERS   A folder that keeps the layers from one run to the next.
WHELK_DEBIAN_MIRROR  A mirror for debootstrap.
"""

import contextlib
import itertools
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import (
    dockerfile,
    environment,
    forests,
    images,
    models,
    openvino,
    pymodels,
    s3,
    tensorflow,
    walkthrough,
    wire,
)
from harness.credentials import Identity
from harness.walkthrough import check_classes
from scripts.peers.triton import Ports, listen_flags

TARGETS = ("slim", "full", "gpu", "client")
STRANGER = "54321:0"  # as OpenShift assigns them
MUG = "/workspace/images/mug.jpg"
PYTHON_CLIENT = "/workspace/src/clients/python/api_v1/examples/image_client.py"
SAVE_TORCH_MODELS = """
import torch

class Double(torch.nn.Module):
    def forward(self, x):
        return x * 2

torch.jit.trace(Double(), torch.ones(2)).save("/tmp/model.pt")
torch.export.save(torch.export.export(Double(), (torch.ones(2),)), "/tmp/model.pt2")
"""


def slow(test):
    return pytest.mark.slow(pytest.mark.timeout(7200)(test))


def test_the_dockerfile_has_only_steps_that_can_be_replayed():
    stages = dockerfile.stages((environment.ROOT / "Dockerfile").read_text())
    assert set(TARGETS) <= set(stages)
    files = dockerfile.context(environment.ROOT)
    for stage in stages.values():
        assert stage.parent in (images.BASE, *stages)
        for instruction, argument in stage.steps:
            if instruction == "COPY" and not argument.startswith("--from"):
                assert any(file.is_relative_to(argument.split()[0]) for file in files), argument
    assert not {".git", ".deps", "build", "tests"} & {file.parts[0] for file in files}


@pytest.mark.parametrize(
    "line",
    ["ARG A=1", "RUN --mount=type=cache true", "COPY --chown=1 a b", "CMD bash", "COPY *.c /"],
)
def test_any_other_step_is_refused(line):
    with pytest.raises(dockerfile.UnknownError):
        dockerfile.stages(f"FROM {images.BASE} AS a\n{line}\n")


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    if reason := images.why_not():
        pytest.skip(reason)
    kept = os.environ.get("WHELK_IMAGE_LAYERS")
    folder = Path(kept).resolve() if kept else tmp_path_factory.mktemp("layers")
    folder.mkdir(exist_ok=True)
    yield images.Builder(environment.ROOT, folder)
    if not kept:
        shutil.rmtree(folder)


class Docker:
    """Runs containers. Takes Image.command's options, and `network`, a command that enters one."""

    def __init__(self, builder, folder):
        self._builder = builder
        self._folders = (folder / f"container-{number}" for number in itertools.count())

    def command(self, target, *words, network=(), **options):
        self.latest = next(self._folders)
        return [*network, *self._builder.build(target).command(self.latest, words, **options)]

    def run(self, *words, **options):
        """The output of a command that must succeed."""
        command = self.command(*words, **options)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextlib.contextmanager
    def serving(self, *words, **options):
        """The server must end with status 0 at SIGTERM."""
        server = images.Container(self.command(*words, **options), self.latest / "log")
        try:
            server.wait_for_ports()
            yield server
        finally:
            server.stop()

    def serving_here(self, target, repository, **options):
        """On free loopback ports of this machine, as a stranger and with a read-only root."""
        words = ["tritonserver", "--model-repository=/models", *listen_flags(Ports(0, 0, 0))]
        options["volumes"] = {"/models": repository}
        return self.serving(target, *words, user=STRANGER, read_only=True, **options)


@pytest.fixture
def docker(builder, tmp_path):
    return Docker(builder, tmp_path)


@pytest.fixture
def network():
    """A network with only a loopback, whose default ports are free."""
    command = ["unshare", "-n", sys.executable, "-I", "-S", "-c", walkthrough.KEEP_NAMESPACE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        assert keeper.stdout.readline()
        yield ["nsenter", f"--target={keeper.pid}", "--net"]


@slow
@pytest.mark.parametrize("target", TARGETS)
def test_no_command_gives_a_shell_of_a_plain_user(docker, builder, target):
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs, "rb") as terminal:
        keyboard.write(b'echo "$- $(id -u) $PWD $(type -p trtserver)"; exit\n')
        command = ["setsid", "--wait", "--ctty", *docker.command(target)]
        done = subprocess.run(
            command, stdin=terminal, stdout=subprocess.PIPE, stderr=terminal, check=True
        )
    options, user, folder, program = done.stdout.decode().split()
    assert {"i", "m"} <= set(options)  # interactive, with job control
    assert (user, program) == ("1000", "/opt/tritonserver/bin/trtserver")
    assert folder == ("/workspace" if target == "client" else "/opt/tritonserver")
    print(f"{target}: {builder.build(target).megabytes:.0f} MB")


@slow
@pytest.mark.parametrize(
    ("program", "options"),
    [
        ("trtserver", {}),
        ("tritonserver", {"user": STRANGER, "read_only": True}),
        ("/opt/tritonserver/bin/tritonserver", {"entrypoint": []}),
    ],
)
def test_nvidias_commands(docker, builder, network, tmp_path, program, options):
    assert builder.build("slim").ports == walkthrough.DEFAULT_PORTS
    volumes = {"/models": walkthrough.tiny_repository(tmp_path / "models")}
    serve = ["slim", program, "--model-repository=/models"]
    with docker.serving(*serve, volumes=volumes, network=network, **options):

        def client(line):
            return docker.run("client", *line.split(), network=network, user=options.get("user"))

        # A server that listened on 127.0.0.1 alone would refuse 127.0.0.2.
        assert "ready_state: SERVER_READY" in client("curl -sf 127.0.0.2:8000/api/status")
        for command in (
            "image_client",
            "/workspace/install/bin/image_client -i grpc -u 127.0.0.2:8001",
            f"python {PYTHON_CLIENT}",
            "python /workspace/install/python/image_client.py -i grpc -u localhost:8001",
        ):
            check_classes(client(f"{command} -m resnet50_netdef -s INCEPTION {MUG}"), ["mug.jpg"])
        check_classes(client(f"ensemble_image_client {MUG}"), ["mug.jpg"])
        assert "infer/sec" in client("perf_client -m densenet_onnx -p 100 -s 1000 -f perf.csv")
        assert (docker.latest / "upper/workspace/perf.csv").read_text().startswith("Concurrency")
        assert "nv_inference_count" in client("curl -sf 127.0.0.2:8002/metrics")


@slow
def test_slim_serves_from_s3_over_tls_and_takes_sighup(docker, tmp_path):
    """As the chart runs it. The system's libcurl then meets whelk's own OpenSSL."""
    folder = tmp_path / "secrets"
    folder.mkdir()
    own = Identity.make(folder, "own", hosts="IP:127.0.0.1")
    own.key.chmod(0o644)
    options = {"volumes": {"/secrets": folder}, "read_only": True, "tmpfs": "/tmp"}
    with s3.Store(tmp_path, own) as store:
        store.put(models.add_sub())
        needed = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        words = ["env", *(f"{name}={store.variables[name]}" for name in needed)]
        words += ["AWS_CA_BUNDLE=/secrets/own.pem", "tritonserver", *listen_flags(Ports(0, 0, 0))]
        words += ["--tls-cert=/secrets/own.pem", "--tls-key=/secrets/own.key"]
        with docker.serving("slim", *words, f"--model-repository={store.url}", **options) as server:
            server.send_signal(signal.SIGHUP)
            server.wait_for_log("SIGHUP is handled")
            url = f"https://{server.http_url}/v2/models/add_sub/ready"
            docker.run("slim", "curl", "-sf", "--cacert", "/secrets/own.pem", url, **options)


@slow
def test_slim_trusts_debians_authorities_and_none_of_this_machines(docker):
    trusted = docker.run("slim", "cat", "/etc/ssl/certs/ca-certificates.crt")
    debians = docker.run("slim", "sh", "-c", "cat /usr/share/ca-certificates/mozilla/*")
    assert 0 < trusted.count("BEGIN CERTIFICATE") <= debians.count("BEGIN CERTIFICATE")
    assert images.LENT_AUTHORITIES not in docker.run("slim", "env")


@slow
def test_full_runs_every_engine(docker, tmp_path):
    docker.run("full", "python3", "-W", "ignore", "-c", SAVE_TORCH_MODELS)
    saved = docker.latest / "upper/tmp"
    x, y = (models.Tensor(name, "FP32", (2,)) for name in ("x", "OUTPUT__0"))
    forest = forests.files()["xgboost_binary"]
    sums = [
        models.add_sub(),
        pymodels.add_sub("python"),
        openvino.moved(models.add_sub(), "openvino"),
    ]
    doubles = [
        models.Model(
            "script", models.config_text("pytorch", 0, [x], [y]), {"1/model.pt": saved / "model.pt"}
        ),
        models.Model("exported", None, {"1/model.pt2": saved / "model.pt2"}),
    ]
    served = [*sums, *doubles, forests.with_every_output(forest)]
    served.append(tensorflow.saved_model("tensorflow"))
    repository = models.repository(tmp_path / "models", *served)
    with docker.serving_here("full", repository, tmpfs="/tmp") as server:  # for torch.export
        for model in sums:
            outputs = server.infer(model.name, wire.add_sub_request()).outputs()
            assert outputs["OUTPUT0"] == list(range(1, 17)), model.name
        for model in doubles:
            reply = server.infer(model.name, wire.inputs(x=np.float32([1, 2])))
            assert list(reply.outputs().values()) == [[2, 4]], model.name
        forests.check(server, forest)
        halves = np.full((1, 16), 0.5, np.float32)
        reply = server.infer("tensorflow", wire.inputs(INPUT0=halves, INPUT1=halves))
        assert reply.outputs()["OUTPUT0"] == [1] * 16
    docker.run("full", "python", "-c", "import pyarrow.parquet")


@slow
def test_gpu_lacks_only_the_driver_and_serves_without_one(docker, tmp_path):
    provider = "/opt/tritonserver/backends/onnxruntime/libonnxruntime_providers_cuda.so"
    lines = docker.run("gpu", "ldd", provider).splitlines()
    assert any("/opt/tritonserver/lib/cuda/libcublas" in line for line in lines)
    assert {line.split()[0] for line in lines if "not found" in line} <= {"libcuda.so.1"}
    assert "libcudnn.so.9" in docker.run("gpu", "ls", "lib/cuda").split()
    assert "LICENSE" in docker.run("gpu", "ls", "share/licenses/nvidia_cuda_runtime")
    with docker.serving_here(
        "gpu", models.repository(tmp_path / "models", models.add_sub())
    ) as server:
        outputs = server.infer("add_sub", wire.add_sub_request()).outputs()
        assert outputs["OUTPUT0"] == list(range(1, 17))
