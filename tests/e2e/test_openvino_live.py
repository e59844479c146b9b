"""OpenVINO with real networks, a file from TensorFlow's converter, and an extension."""

import shutil
import subprocess

import numpy as np
import pytest

from examples.embeddings import repository
from examples.quickstart import demos
from harness import clients, models, openvino, tensorflow
from harness.models import Model, Tensor, node
from scripts import pypi

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

RANDOM = np.random.default_rng(3)
TO_TFLITE = """
import sys, tensorflow as tf
with open(sys.argv[2], "wb") as file:
    file.write(tf.lite.TFLiteConverter.from_saved_model(sys.argv[1]).convert())
"""
EXTENSION = """
#include <openvino/frontend/extension.hpp>
#include <openvino/op/negative.hpp>
OPENVINO_CREATE_EXTENSIONS(std::vector<ov::Extension::Ptr>(
    {std::make_shared<ov::frontend::OpExtension<ov::op::v0::Negative>>("Opposite")}));
"""


def infer(server, model, arrays, output):
    with clients.connect(server, "http") as client:
        return client.infer(model, arrays).as_numpy(output)


def compare(serve, file, requests, output):
    model = Model("plain", None, {"1/model.onnx": file})
    server = serve(model, openvino.accelerated(model, "fast"), variables=openvino.variables())
    assert "model 'fast' runs on OpenVINO" in server.log
    for arrays in requests:
        found, expected = (infer(server, name, arrays, output) for name in ("fast", "plain"))
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5)


def test_resnet_answers_as_on_onnx_runtime(serve):
    file = demos.resnet().folder / "models/resnet50/1/model.onnx"
    images = [RANDOM.standard_normal((rows, 3, 224, 224), np.float32) for rows in (1, 2)]
    compare(serve, file, [{"image": image} for image in images], "probabilities")


def test_minilm_answers_as_on_onnx_runtime(serve):
    requests = [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        for ids in (RANDOM.integers(1000, 30000, shape) for shape in [(1, 7), (3, 40), (1, 7)])
    ]
    compare(serve, repository.prepare() / "minilm/1/model.onnx", requests, "last_hidden_state")


def test_it_reads_tensorflow_lite(serve, tmp_path):
    file = tmp_path / "model.tflite"
    python = pypi.environment("tensorflow")
    subprocess.run([python, "-I", "-c", TO_TFLITE, tensorflow.ADD_SUB, file], check=True)
    model = Model("lite", 'backend: "openvino"', {"1/model.tflite": file})
    server = serve(model, variables=openvino.variables())
    a, b = RANDOM.standard_normal((2, 1, 16), np.float32)
    arrays = {"serving_default_INPUT0:0": a, "serving_default_INPUT1:0": b}
    _, difference = sorted(
        output["name"] for output in server.http.get_model_metadata("lite")["outputs"]
    )
    np.testing.assert_array_equal(infer(server, "lite", arrays, difference), a - b)


def test_an_extension_serves_only_the_model_that_names_it(serve, tmp_path):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler named c++")
    wheel = next(pypi.environment("openvino").parents[1].glob("lib/*/site-packages/openvino"))
    library = tmp_path / "libopposite.so"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", f"-I{wheel / 'include'}", "-o", library]
    command += ["-x", "c++", "-", "-x", "none", *openvino.folder().glob("libopenvino.so.*")]
    subprocess.run(command, input=EXTENSION, text=True, check=True)

    sides = [Tensor("x", "FP32", (2,))], [Tensor("y", "FP32", (2,))]
    model = models.onnx_model("m", [node("Opposite", "x", "y")], *sides)
    extended = openvino.moved(model, "extended", CPU_EXTENSION_PATH=library.name)
    extended.files[library.name] = library
    flags = ["--model-control-mode=explicit", "--load-model=extended"]
    server = serve(
        extended, openvino.moved(model, "bare"), flags=flags, variables=openvino.variables()
    )
    assert infer(server, "extended", {"x": np.float32([1, -2])}, "y").tolist() == [-1, 2]
    assert "Opposite" in server.post("/v2/repository/models/bare/load").error
    server.http.unload_model("extended")
