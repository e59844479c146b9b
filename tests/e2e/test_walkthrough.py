"""The commands of Triton 1.12's walk-through, as its guides write them."""

import contextlib
import csv
import json
import re
import shlex
import shutil
import socket
import subprocess

import numpy as np
import pytest
import tritonclient.http

from examples.quickstart import demos, hub
from examples.walkthrough import repository
from harness import environment, walkthrough, wire
from harness.server import run
from harness.waiting import wait_until
from harness.walkthrough import CLASSES, TUNING, check_classes

SERVE = "trtserver --model-repository=/models"
STATUS = "curl localhost:8000/api/status"
MUG = ["mug.jpg"]
# Each with the photos that it reports on, and the number of classes for each.
CLASSIFY = {
    "image_client -m resnet50_netdef -s INCEPTION mug.jpg": (MUG, 1),
    "image_client -i grpc -u localhost:8001 -m resnet50_netdef -s INCEPTION mug.jpg": (MUG, 1),
    "image_client -m resnet50_netdef -s INCEPTION -c 5 mug.jpg": (MUG, 5),
    "image_client -m resnet50_netdef -s INCEPTION -c 3 -b 2 mug.jpg": (MUG * 2, 3),
    "image_client -i grpc -u localhost:8001 -m densenet_onnx -c 5 -s INCEPTION images/": (
        CLASSES,
        5,
    ),
    "python image_client.py -m resnet50_netdef -s INCEPTION mug.jpg": (MUG, 1),
    "ensemble_image_client mug.jpg": (MUG, 1),
}
SWEEP = "perf_client -m resnet50_netdef --concurrency-range 1:4 -f perf.csv"
ONE_LEVEL = "perf_client -m resnet50_netdef --concurrency-range 4"
CSV_HEADER = (
    "Concurrency,Inferences/Second,Client Send,Network+Server Send/Recv,Server Queue,"
    "Server Compute,Client Recv,p50 latency,p90 latency,p95 latency,p99 latency"
)
UNSTABLE = "Failed to obtain stable measurement"
NETDEF = "resnet50_netdef"
FETCH_MODELS = environment.ROOT / "examples" / "fetch_models.sh"


def fetch_models(folder, *flags):
    """Names the folder as a user would, relative to where they are."""
    command = [FETCH_MODELS, folder.name, f"--build={environment.BUILD}", *flags]
    return subprocess.run(
        command, cwd=folder.parent, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    try:
        repository.RESNET.fetch(demos.CACHE / "downloads")
    except hub.HubError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")
    folder = tmp_path_factory.mktemp("trained") / "the models"
    fetch_models(folder)
    yield folder
    shutil.rmtree(folder)


def tune(models):
    config = models / NETDEF / "config.pbtxt"
    config.write_text(config.read_text() + TUNING)


def measured_levels(output, wanted):
    """A busy machine may never give a stable figure, which ends a sweep early."""
    rows = re.findall(r"^Concurrency: (\d+), throughput: (\S+) infer/sec", output, re.MULTILINE)
    levels = [int(level) for level, _ in rows]
    assert levels == (wanted[: max(1, len(levels))] if UNSTABLE in output else wanted), output
    assert all(float(throughput) > 0 for _, throughput in rows), output
    return levels


def walk(models, folder, perf_flags=""):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    tune(models)
    serve = SERVE.replace("/models", shlex.quote(str(models)))
    with walkthrough.host(folder) as host, host.serving(serve):
        status = host.run(STATUS)
        assert "\nready_state: SERVER_READY\n" in status
        assert status.count("ready_state: MODEL_READY") == len(list(models.iterdir()))

        for command, (photos, count) in CLASSIFY.items():
            check_classes(host.run(command), photos, count)

        for client in ("image_client -m resnet50_netdef -s INCEPTION", "ensemble_image_client"):
            check_classes(host.run(f"{client} images/"), CLASSES)

        levels = measured_levels(host.run(f"{SWEEP} {perf_flags} 2>&1"), [1, 2, 3, 4])
        header, *rows = csv.reader((folder / "perf.csv").read_text().splitlines())
        assert ",".join(header) == CSV_HEADER
        assert sorted(int(row[0]) for row in rows) == levels
        measured_levels(host.run(f"{ONE_LEVEL} {perf_flags} 2>&1"), [4])


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_every_command_on_the_trained_networks(trained, tmp_path):
    walk(trained, tmp_path)


def test_every_command_on_tiny_networks(tmp_path):
    walk(walkthrough.tiny_repository(tmp_path / "models"), tmp_path, "-p 50 -s 1e9 -r 2000")


def test_the_manual_has_every_command():
    manual = (repository.HERE / "README.md").read_text()
    for line in (SERVE, STATUS, *CLASSIFY, SWEEP, ONE_LEVEL, *TUNING.splitlines()):
        assert re.search(rf"{re.escape(line)}$", manual, re.MULTILINE), line


def burst(server, count):
    """Sends requests that all become complete at the same moment, and checks their answers."""
    photos = [list(CLASSES)[number % len(CLASSES)] for number in range(count)]
    tensors = {photo: walkthrough.pixels(photo).tobytes() for photo in CLASSES}
    image = {"name": "gpu_0/data", "datatype": "FP32", "shape": [1, 3, 224, 224]}
    image["parameters"] = {"binary_data_size": len(tensors["mug.jpg"])}
    scores = {"name": "gpu_0/softmax", "parameters": {"classification": 1}}
    head = json.dumps({"inputs": [image], "outputs": [scores]}).encode()
    sizes = {wire.HEADER_LENGTH: len(head), "Content-Length": len(head + tensors["mug.jpg"])}
    with contextlib.ExitStack() as stack:
        callers = [(stack.enter_context(wire.Connection(server.http_port)), p) for p in photos]
        for caller, photo in callers:
            caller.send("POST", f"/v2/models/{NETDEF}/infer", head + tensors[photo][:-1], sizes)
        for caller, photo in callers:
            caller.socket.sendall(tensors[photo][-1:])
        for caller, photo in callers:
            (best,) = caller.receive().outputs()["gpu_0/softmax"]
            assert best.endswith(":{}:{}".format(*CLASSES[photo]))


def test_batching_and_instances_are_added_while_the_server_runs(serve, tmp_path):
    models = walkthrough.tiny_repository(tmp_path / "models")
    flags = [f"--model-repository={models}", "--repository-poll-secs=1"]
    server = serve(program="trtserver", flags=flags)

    def batch_sizes_after_a_burst():
        burst(server, 12)
        return {entry["batch_size"] for entry in server.statistics(NETDEF)["batch_stats"]}

    assert batch_sizes_after_a_burst() == {1}
    tune(models)

    def config():
        return server.get(f"/v2/models/{NETDEF}/config").json()

    wait_until(lambda: "dynamic_batching" in config(), "the server to notice the new config")
    assert config()["dynamic_batching"]["preferred_batch_size"] == [4]
    assert [group["count"] for group in config()["instance_group"]] == [2]
    wait_until(lambda: 4 in batch_sizes_after_a_burst(), "a batch of 4")
    assert max(batch_sizes_after_a_burst()) == 4
    version = server.get(f"/api/status/{NETDEF}").body.decode()
    executions, inferences = (
        int(re.search(rf"model_{what}_count: (\d+)", version)[1])
        for what in ("execution", "inference")
    )
    assert inferences >= executions + 3


def check_classifiers(server, names):
    for name in names:
        flags = ["-u", server.http_url, "-m", name, "-s", "INCEPTION"]
        output = run("image_client", *flags, repository.HERE / "images").stdout
        background = name == "inception_graphdef"
        wanted = [
            (photo, [(index + background, label)]) for photo, (index, label) in CLASSES.items()
        ]
        assert walkthrough.classes_in(output) == wanted, name


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_tensorflow_models_give_the_right_answers(serve, trained):
    server = serve(program="trtserver", flags=[f"--model-repository={trained}"])
    check_classifiers(server, ["inception_graphdef"])
    first, second = np.random.default_rng(0).integers(-999, 999, (2, 8, 16), np.int32)
    for name, datatype, form in (
        ("simple", "INT32", lambda numbers: numbers),
        ("simple_string", "BYTES", lambda numbers: numbers.astype(bytes).astype(object)),
    ):
        inputs = [
            tritonclient.http.InferInput(f"INPUT{index}", [8, 16], datatype).set_data_from_numpy(
                form(numbers)
            )
            for index, numbers in enumerate((first, second))
        ]
        result = server.http.infer(name, inputs)
        np.testing.assert_array_equal(result.as_numpy("OUTPUT0"), form(first + second))
        np.testing.assert_array_equal(result.as_numpy("OUTPUT1"), form(first - second))


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.usefixtures("trained")
def test_resnet_stands_in_for_weights_that_the_hub_lacks(serve, tmp_path, monkeypatch):
    downloads = tmp_path / "cache" / "downloads"
    downloads.mkdir(parents=True)
    for file in demos.RESNET_FILES:
        (downloads / file.name).symlink_to(demos.CACHE / "downloads" / file.name)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        output = fetch_models(tmp_path / "models", "--cache=cache")
    names = re.findall(r"(\w+) holds a ResNet-50", output)
    assert names == ["densenet_onnx", "inception_graphdef"]
    server = serve(program="trtserver", flags=[f"--model-repository={tmp_path / 'models'}"])
    check_classifiers(server, names)
