"""The worker on the oldest and the newest Python, in real conda folders and conda-pack archives."""

import json
import queue
import subprocess

import numpy as np
import pytest
import tritonclient.grpc
from tritonclient.utils import triton_to_np_dtype

from harness import pymodels
from harness.models import Tensor
from harness.waiting import PATIENCE_S
from scripts import libraries

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PYTHONS = {
    "3.8": ("python-oldest", "python=3.8", "numpy=1.19"),
    "3.15": ("python-newest", "python=3.15", "numpy", "conda-pack"),
}
INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
TYPES = ["BOOL", *INTEGERS, "FP16", "FP32", "FP64", "BYTES"]

MIRROR = """
    @staticmethod
    def auto_complete_config(config):
        config.set_max_batch_size(0)
        return config

    def execute(self, requests):
        return [
            pb_utils.InferenceResponse(
                [pb_utils.Tensor("OUT_" + t.name(), t.as_numpy()[::-1]) for t in request.inputs()]
            )
            for request in requests
        ]
"""

COUNT = """
    def execute(self, requests):
        for request in requests:
            count, sender = int(given(request)[0]), request.get_response_sender()
            threading.Thread(target=self.count, args=(count, sender)).start()

    def count(self, count, sender):
        for number in range(count):
            sender.send(answer(OUT=np.int32([number])))
        sender.send(flags=FINAL)
"""

ERRANDS = """
    def initialize(self, args):
        kind = pb_utils.MetricFamily.COUNTER
        self.family = pb_utils.MetricFamily(name="errands", description="Errands", kind=kind)
        self.counter = self.family.Metric(labels={"by": "test"})

    def is_ready(self):
        return True

    async def execute(self, requests):
        said = [await getattr(self, given(request)[0].decode())() for request in requests]
        return [answer(OUT=np.array([json.dumps(one)], object)) for one in said]

    async def versions(self):
        return ["%d.%d" % sys.version_info[:2], np.__file__, sys.prefix, os.environ["CONDA_PREFIX"]]

    async def native_modules(self):
        import ctypes, hashlib, sqlite3, ssl, zlib
        return float(np.linalg.det(np.eye(3) * 2).round())

    async def dlpack(self):
        tensor = pb_utils.Tensor("T", np.arange(6, dtype=np.float32).reshape(2, 3))
        copies = [pb_utils.Tensor.from_dlpack("U", one) for one in (tensor, tensor.to_dlpack())]
        if hasattr(np, "from_dlpack"):
            copies.append(pb_utils.Tensor.from_dlpack("U", np.from_dlpack(tensor)))
        return [copy.as_numpy().tolist() for copy in copies]

    def counting(self, count):
        inputs = tensors(IN=np.int32([count]))
        return pb_utils.InferenceRequest(
            model_name="count", inputs=inputs, requested_output_names=["OUT"]
        )

    async def calls(self):
        request = pb_utils.InferenceRequest(
            model_name="echo", inputs=tensors(IN=np.int32([7])), requested_output_names=["OUT"]
        )
        responses = [request.exec(), *await asyncio.gather(request.async_exec())]
        responses += self.counting(2).exec(decoupled=True)
        responses += await self.counting(3).async_exec(decoupled=True)
        return [int(t.as_numpy()[0]) for one in responses for t in one.output_tensors()]

    async def measure(self):
        self.counter.increment(2.5)
        pb_utils.Logger.log_info("measured")
        return self.counter.value()

    async def fail(self):
        raise ValueError("as asked")
"""


def conda_folder(version):
    return libraries.extra(*PYTHONS[version]) or pytest.skip("conda-forge cannot be used")


def conda_pack(folder, archive):
    tool = conda_folder("3.15") / "bin" / "conda-pack"
    # The packages' cache is not where conda would have it.
    options = ["--quiet", "--compress-level=1", "--ignore-missing-files"]
    subprocess.run([tool, *options, "--prefix", folder, "--output", archive], check=True)
    return archive


@pytest.fixture(scope="module", params=list(PYTHONS))
def version(request):
    return request.param


@pytest.fixture(scope="module", params=["folder", "archive"])
def server(request, version, serve_module, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("conda")
    path = conda_folder(version)
    if request.param == "archive":
        path = conda_pack(path, scratch / "env.tar.gz")
    config = pymodels.parameter("EXECUTION_ENV_PATH", path)
    sides = {
        side: [Tensor(prefix + kind, kind, (-1,)) for kind in TYPES]
        for side, prefix in (("inputs", ""), ("outputs", "OUT_"))
    }
    started = serve_module(
        pymodels.model("mirror", MIRROR, **sides, config=config),
        pymodels.model("echo", config=config),
        pymodels.model("count", COUNT, config=f"{config} {pymodels.DECOUPLED}"),
        pymodels.model("errands", ERRANDS, "BYTES", config=config),
        variables={"TMPDIR": scratch, "PYTHONWARNINGS": "error::DeprecationWarning"},
    )
    started.place = scratch if request.param == "archive" else path
    yield started
    started.stop()
    assert not list(scratch.glob("whelk-*"))
    (scratch / "env.tar.gz").unlink(missing_ok=True)


def ask(server, errand):
    tensor = {"name": "IN", "datatype": "BYTES", "shape": [1], "data": [errand]}
    return server.infer("errands", {"inputs": [tensor]})


def run(server, errand):
    reply = ask(server, errand)
    assert reply.status == 200, reply
    return json.loads(reply.json()["outputs"][0]["data"][0])


def filled(name, datatype, array):
    return tritonclient.grpc.InferInput(name, array.shape, datatype).set_data_from_numpy(array)


def test_the_model_runs_in_the_environment(server, version):
    found, *paths = run(server, "versions")
    assert found == version
    assert all(path.startswith(str(server.place)) for path in paths), paths
    assert run(server, "native_modules") == 8
    assert server.grpc.is_model_ready("errands")


@pytest.mark.parametrize("length", [0, 3, 300_000])
def test_tensors_of_every_type(server, length):
    arrays = {kind: (np.arange(length) % 100).astype(triton_to_np_dtype(kind)) for kind in TYPES}
    arrays["BYTES"] = np.array([b"", b"a\0\xff\0", "é".encode()][:length], object)
    result = server.grpc.infer("mirror", [filled(kind, kind, arrays[kind]) for kind in TYPES])
    for kind, array in arrays.items():
        assert result.as_numpy(f"OUT_{kind}").tolist() == array[::-1].tolist(), kind


def test_dlpack(server, version):
    ways = 2 if version == "3.8" else 3  # NumPy has DLPack from 1.22 on
    assert run(server, "dlpack") == [[[0, 1, 2], [3, 4, 5]]] * ways


def test_decoupled_responses(server):
    results = queue.Queue()
    server.grpc.start_stream(lambda result, error: results.put(error or result))
    server.grpc.async_stream_infer("count", [filled("IN", "INT32", np.int32([3]))])
    assert [results.get(timeout=PATIENCE_S).as_numpy("OUT")[0] for _ in range(3)] == [0, 1, 2]
    server.grpc.stop_stream()


def test_calls_to_other_models(server):
    assert run(server, "calls") == [7, 7, 0, 1, 0, 1, 2]


def test_metrics_and_logs(server):
    assert run(server, "measure") == 2.5
    assert server.metric("errands", by="test") == 2.5
    server.wait_for_log("measured")


def test_an_exception_names_its_line(server):
    message = ask(server, "fail").json()["error"]
    assert "ValueError: as asked" in message
    assert "model.py(" in message
