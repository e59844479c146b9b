"""The walk-through's image_client.py."""

import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from examples.walkthrough import image_client
from examples.walkthrough.repository import HERE
from harness import models, walkthrough
from harness.walkthrough import CLASSES, check_classes

MODES = {
    "http": [],
    "http-async": ["-a"],
    "grpc": ["-i", "gRPC"],
    "grpc-async": ["-i", "grpc", "-a"],
    "grpc-streaming": ["-i", "grpc", "--streaming"],
}
NETDEF = ["-m", "resnet50_netdef", "-s", "INCEPTION"]
MUG = HERE / "mug.jpg"


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    folder = walkthrough.tiny_repository(tmp_path_factory.mktemp("models"))
    return serve_module(models.add_sub(), flags=[f"--model-repository={folder}"])


@pytest.fixture
def client(server, monkeypatch, capsys):
    """Runs it in this process. Gives the exit status, the output and the errors."""

    def run(*arguments):
        words = list(map(str, arguments))
        url = server.grpc_url if "-i" in words else server.http_url
        monkeypatch.setattr(sys, "argv", ["image_client.py", "-u", url, *words])
        return image_client.main(), *capsys.readouterr()

    return run


@pytest.mark.parametrize("mode", MODES)
def test_a_folder_goes_in_order_and_the_last_batch_is_filled_up(client, mode):
    status, output, _ = client(*MODES[mode], *NETDEF, "-b", 2, "-c", 3, "-x", 1, HERE / "images")
    assert status == 0
    check_classes(output, [*CLASSES, "cat.jpg"], 3)
    requests = [line for line in output.splitlines() if line.startswith("Request")]
    assert requests == ["Request 0, batch size 2", "Request 1, batch size 2"]


@pytest.mark.parametrize("mode", ["http", "grpc-streaming"])
def test_a_model_without_batches_takes_one_image_at_a_time(client, mode):
    _, output, _ = client(*MODES[mode], "-m", "densenet_onnx", "-s", "INCEPTION", HERE / "images")
    check_classes(output, CLASSES)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-m", "absent", MUG], "unknown model: 'absent'"),
        (["-i", "grpc", "-m", "absent", MUG], "unknown model: 'absent'"),
        ([*NETDEF, "-x", 2, MUG], "version 2"),
        ([*NETDEF, "-b", 129, MUG], "-b 129: model 'resnet50_netdef' takes at most 128"),
        (["-m", "densenet_onnx", "-b", 2, MUG], "takes at most 1 at once"),
        (["-m", "add_sub", MUG], "expected 1 input and 1 output"),
        (["-m", "preprocess_resnet50_ensemble", MUG], "it has [1] and FORMAT_NONE"),
        ([*NETDEF, "absent.jpg"], "absent.jpg: No such file"),
        ([*NETDEF, HERE / "README.md"], "README.md: cannot identify image"),
    ],
)
def test_a_mistake_is_named(client, arguments, cause):
    status, output, errors = client(*arguments)
    assert (status, output) == (1, "")
    assert cause in errors


@pytest.mark.parametrize("mode", ["http", "grpc"])
def test_a_server_that_is_down_is_named(client, mode):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{refusing.getsockname()[1]}"
        status, _, errors = client(*MODES[mode], *NETDEF, "-u", url, MUG)
    assert status == 1
    assert f"error: {url}: " in errors


def test_a_file_name_stays_text(client, tmp_path):
    shutil.copy(MUG, tmp_path / "\x1b[2J\udcff.jpg")
    assert r"/\x1b[2J\xff.jpg':" in client(*NETDEF, tmp_path)[1]


@pytest.mark.parametrize(
    ("scaling", "wanted"),
    [("NONE", [255, 0, 51]), ("INCEPTION", [1, -1, -0.6]), ("VGG", [132, -117, -53])],
)
def test_each_scaling_and_layout(tmp_path, scaling, wanted):
    Image.new("RGB", (9, 9), (255, 0, 51)).save(tmp_path / "plain.png")
    for first in (False, True):
        model = image_client.Model("x", "y", "FP32", 3, (4, 2), first, True)
        tensor = image_client.preprocess(tmp_path / "plain.png", model, scaling)
        last = tensor.transpose(1, 2, 0) if first else tensor
        np.testing.assert_allclose(last, np.broadcast_to(wanted, (2, 4, 3)), atol=1e-6)


def test_a_scaling_that_the_type_cannot_hold_is_refused():
    model = image_client.Model("x", "y", "UINT8", 1, (4, 2), True, True)
    assert image_client.preprocess(MUG, model, "NONE").shape == (1, 2, 4)
    with pytest.raises(image_client.ClientError, match="UINT8 cannot hold"):
        image_client.preprocess(MUG, model, "INCEPTION")


def test_a_missing_module_comes_with_the_line_that_installs_it():
    bare = [sys.executable, "-I", "-S", HERE / "image_client.py", *NETDEF, MUG]
    done = subprocess.run(bare, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "has no module 'numpy'" in done.stderr
    assert "-m pip install 'tritonclient[http,grpc]' pillow" in done.stderr
