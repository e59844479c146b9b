"""The walk-through's photos and what they show, tiny networks that know them, and a host on which
its commands find the default ports free."""

import contextlib
import re
import shutil
import socket
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from examples.quickstart.classifier import Graph, inception
from examples.walkthrough import netdef
from examples.walkthrough.repository import HERE, MODELS

from . import environment
from .models import Tensor
from .server import Server, check_sanitizers

CLASSES = {
    "cat.jpg": (285, "EGYPTIAN CAT"),
    "mug.jpg": (967, "ESPRESSO"),
    "tripod.jpg": (872, "TRIPOD"),
}
TUNING = "dynamic_batching { preferred_batch_size: [ 4 ] }\ninstance_group [ { count: 2 }]\n"
DEFAULT_PORTS = (8000, 8001, 8002)
SIDE, PATCH = 224, 56

# Brings up the new namespace's loopback, and keeps the namespace until its input ends.
KEEP_NAMESPACE = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
print("up", flush=True)
sys.stdin.read()
"""


def pixels(photo, side=SIDE):
    """As the clients send it under -s INCEPTION, with the channels first."""
    with Image.open(HERE / "images" / photo) as image:
        resized = image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
    return inception(np.asarray(resized)).transpose(2, 0, 1)


def _nearest_photo():
    """A layer over the patches' means, whose highest output is the class of the nearest photo."""
    across = SIDE // PATCH
    matrix, bias = np.zeros((1000, 3 * across**2), np.float32), np.full(1000, -9, np.float32)
    for photo, (index, _) in CLASSES.items():
        means = pixels(photo).reshape(3, across, PATCH, across, PATCH).mean((2, 4)).ravel()
        matrix[index], bias[index] = means, -means @ means / 2
    return matrix, bias


def tiny_repository(folder):
    """The walk-through's own configs, all but TensorFlow's, over networks of two layers."""
    labels = dict(CLASSES.values())
    for model in MODELS:
        if "tensorflow" not in model.config.read_text():
            (folder / model.name / "1").mkdir(parents=True)
            shutil.copy(model.config, folder / model.name / "config.pbtxt")
            if model.labels:
                lines = (f"{labels.get(index, 'OTHER')}\n" for index in range(1000))
                (folder / model.name / model.labels).write_text("".join(lines))
    matrix, bias = _nearest_photo()

    pair = netdef.Model("tiny", ["gpu_0/data"])
    x = pair.net.add("AveragePool", ["gpu_0/data"], "means", kernel=PATCH, stride=PATCH)
    x = pair.net.add("FC", [x, pair.weight("matrix", matrix), pair.weight("bias", bias)], "logits")
    pair.net.external_outputs.append(pair.net.add("Softmax", [x], "gpu_0/softmax"))
    pair.write(folder / "resnet50_netdef" / "1")

    graph = Graph()
    x = graph.add("AveragePool", "data_0", kernel_shape=[PATCH] * 2, strides=[PATCH] * 2)
    head = graph.constant(matrix), graph.constant(bias)
    x = graph.add("Gemm", graph.add("Flatten", x), *head, transB=1)
    graph.add("Reshape", x, graph.constant(np.array([1, 1000, 1, 1])), output="fc6_1")
    image = Tensor("data_0", "FP32", (1, 3, SIDE, SIDE)).value_info()
    scores = Tensor("fc6_1", "FP32", (1, 1000, 1, 1)).value_info()
    onnx.save(graph.model([image], [scores]), folder / "densenet_onnx" / "1" / "model.onnx")
    return folder


def classes_in(output):
    """What a client printed, as (photo, [(index, label), ...]) for each image."""
    found = []
    for path, lines in re.findall(r"^Image '(.*)':\n((?:    .*\n)*)", output, re.MULTILINE):
        rows = [re.fullmatch(r"    (\d+) \((.*)\) = (\S+)", line) for line in lines.splitlines()]
        scores = [float(row[3]) for row in rows]
        assert scores == sorted(scores, reverse=True), output
        found.append((path.rpartition("/")[2], [(int(row[1]), row[2]) for row in rows]))
    return found


def check_classes(output, photos, count=1):
    found = [(photo, classes[0], len(classes)) for photo, classes in classes_in(output)]
    assert found == [(photo, CLASSES[photo], count) for photo in photos], output


class Host:
    """Runs lines of shell in a folder with the walk-through's files, and whelk on the PATH."""

    def __init__(self, folder, entry):
        self.folder, self._entry = folder, entry
        for name in ("image_client.py", "images", "mug.jpg"):
            (folder / name).symlink_to(HERE / name)
        self._variables = environment.variables() | {"no_proxy": "localhost"}
        self._variables["PATH"] = f"{environment.BUILD / 'bin'}:{self._variables['PATH']}"

    def _command(self, line):
        return [*self._entry, "sh", "-c", f'cd "$0" && exec {line}', str(self.folder)]

    @contextlib.contextmanager
    def serving(self, line):
        server = Server(self._command(line), self.folder / "server.log", self._variables, True)
        try:
            server.wait_for_ports()
            yield server
        finally:
            server.stop()

    def run(self, line):
        """Returns the standard output of a command that must succeed."""
        done = subprocess.run(
            self._command(line), env=self._variables, capture_output=True, text=True, check=False
        )
        check_sanitizers(done.stdout + done.stderr)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout


@contextlib.contextmanager
def host(folder):
    """A Host with a network of its own; or with the machine's, if its default ports are free."""
    if shutil.which("unshare") and shutil.which("nsenter"):
        command = ["unshare", "-rn", sys.executable, "-I", "-S", "-c", KEEP_NAMESPACE]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
            if keeper.stdout.readline():
                entry = [
                    "nsenter",
                    f"--target={keeper.pid}",
                    "--user",
                    "--net",
                    "--preserve-credentials",
                ]
                yield Host(folder, entry)
                return
    for port in DEFAULT_PORTS:
        try:
            socket.create_server(("", port)).close()
        except OSError:
            pytest.skip(f"port {port} is taken, and `unshare -rn` gives no network of our own")
    yield Host(folder, [])
