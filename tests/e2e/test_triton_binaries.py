"""NVIDIA's own binaries, unchanged, on whelk's library: their program, Python backend and cache,
and the Python API. In each process whelk's is the only server library."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from tritonclient import grpc

from harness import environment, models, pymodels, wire
from harness.server import Server, reserved_ports
from harness.waiting import PATIENCE_S
from scripts import libraries, pypi
from scripts.peers.triton import listen_flags

pytestmark = pytest.mark.skipif(
    bool(environment.SANITIZE), reason="NVIDIA's binaries have no sanitizer's runtime"
)

OURS = environment.BUILD / "lib/libtritonserver.so"
CACHED = "response_cache { enable: true }"

CALLER = """
    def initialize(self, args):
        family = pb_utils.MetricFamily("calls_made", "Calls", pb_utils.MetricFamily.COUNTER)
        self.family, self.calls = family, family.Metric({"by": "caller"})

    def execute(self, requests):
        responses = []
        for request in requests:
            row = given(request)[None]
            inputs = tensors(INPUT0=row, INPUT1=row)
            inner = pb_utils.InferenceRequest(
                model_name="add_sub", requested_output_names=["OUTPUT0"], inputs=inputs
            ).exec()
            if inner.has_error():
                responses.append(pb_utils.InferenceResponse(error=inner.error()))
                continue
            self.calls.increment(1)
            responses.append(answer(OUT=inner.output_tensors()[0].as_numpy()[0]))
        return responses
"""


def link_all(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.name).symlink_to(file)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The wheel's files laid out as an install. Its library has a hash in its name, and that name
    leads to ours. In the wheel itself their run paths would find NVIDIA's."""
    theirs = environment.triton_folder()
    folder = tmp_path_factory.mktemp("nvidia")
    bundled = theirs.parents[1] / "nvidia_pytriton.libs"
    link_all(folder / "lib", [*bundled.iterdir(), *OURS.parent.glob("lib*.so*")])
    (hashed,) = folder.glob("lib/libtritonserver-*.so")
    hashed.unlink()
    hashed.symlink_to(OURS)
    (folder / "bin").mkdir()
    shutil.copy(theirs / "bin/tritonserver", folder / "bin")
    stub = next(theirs.glob(f"python_backend_stubs/{sysconfig.get_python_version()}/*_stub"))
    link_all(folder / "backends/python", [*(theirs / "backends/python").iterdir(), stub])
    link_all(folder / "backends", [environment.BUILD / "backends/onnxruntime"])
    link_all(folder / "caches/local", (theirs / "caches/local").iterdir())
    return folder


def server_libraries(process):
    maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
    return {line.split(maxsplit=5)[5] for line in maps if "libtritonserver" in line}


@pytest.fixture(scope="module")
def with_plug_ins(prefix, serve_module):
    """whelk's program, with NVIDIA's Python backend and cache."""
    python = Path(os.environ["WHELK_TRITON_ENV"]).resolve()
    paths = [prefix / "lib", sysconfig.get_config_var("LIBDIR")]
    server = serve_module(
        models.add_sub(),
        models.add_sub("cached", config=CACHED),
        pymodels.model("caller", CALLER),
        flags=[
            f"--backend-directory={prefix / 'backends'}",
            f"--cache-directory={prefix / 'caches'}",
            "--cache-config=local,size=1048576",
        ],
        variables={
            "VIRTUAL_ENV": python,
            "PATH": os.pathsep.join([str(python / "bin"), os.environ["PATH"]]),
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, paths)),
        },
    )
    assert server_libraries(server.process) == {str(OURS)}
    return server


def test_their_python_backend_serves_calls_a_model_and_counts(with_plug_ins):
    server = with_plug_ins
    (child,) = server.children()
    assert "triton_python_backend_stub" in Path(f"/proc/{child}/cmdline").read_text()
    row = np.arange(16, dtype=np.int32)
    assert server.infer("caller", wire.inputs(IN=row)).outputs() == {"OUT": (row * 2).tolist()}
    assert "unexpected shape" in server.infer("caller", wire.inputs(IN=row[:3])).error
    assert server.metric("calls_made", by="caller") == 1


def test_their_cache_keeps_our_responses(with_plug_ins):
    server = with_plug_ins
    assert "caches/local/libtritoncache_local.so" in server.log
    answers = [server.infer("cached", wire.add_sub_request(rows)).outputs() for rows in (2, 3, 2)]
    assert answers[0] == answers[2] == server.infer("add_sub", wire.add_sub_request(2)).outputs()
    server.wait_for_metric(1, "nv_cache_num_hits_per_model", model="cached")
    server.wait_for_metric(2, "nv_cache_num_entries")  # the plug-in's own


def test_their_program_serves_both_protocols_and_stops(prefix, tmp_path):
    folder = models.repository(tmp_path / "models", models.add_sub(), models.classifier())
    command = [prefix / "bin/tritonserver", f"--model-repository={folder}"]
    command += ["--model-control-mode=explicit", "--load-model=add_sub"]
    words = [str(word) for word in (*command, *listen_flags(reserved_ports()))]
    server = Server(words, tmp_path / "server.log", environment.variables(), is_whelk=False)
    try:
        server.wait_for_ports()
        assert server_libraries(server.process) == {str(OURS)}
        first = np.arange(32, dtype=np.int32).reshape(2, 16)
        reply = server.infer("add_sub", wire.inputs(INPUT0=first, INPUT1=first))
        assert reply.outputs()["OUTPUT0"] == (first * 2).ravel().tolist()
        inputs = [
            grpc.InferInput(name, first.shape, "INT32").set_data_from_numpy(first)
            for name in ("INPUT0", "INPUT1")
        ]
        assert (server.grpc.infer("add_sub", inputs).as_numpy("OUTPUT0") == first * 2).all()
        server.wait_for_metric(2, "nv_inference_request_success", model="add_sub")
        assert not server.grpc.is_model_ready("classifier")
        server.http.load_model("classifier")
        assert server.grpc.is_model_ready("classifier")
    finally:
        server.stop()
    assert server.process.returncode == 0, server.log


PYTHON_API = """
import json, sys
import numpy as np
import tritonserver

mode = tritonserver.ModelControlMode.EXPLICIT
server = tritonserver.Server(model_repository=sys.argv[1], model_control_mode=mode).start()
model = server.load("add_sub")
first = np.arange(16, dtype=np.int32)[None]
(response,) = model.infer(inputs={"INPUT0": first, "INPUT1": first})
sums = np.from_dlpack(response.outputs["OUTPUT0"]).tolist()
try:
    server.load("absent")
except tritonserver.TritonError as error:
    refusal = str(error)
print(json.dumps({"sums": sums, "refusal": refusal, "backend": model.config()["backend"]}))
del response
server.stop()
"""


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_their_python_api_embeds_the_library(tmp_path):
    """The wheel needs Python 3.12 and a recent libstdc++. It is labelled for glibc 2.39, but 2.34
    has all that it uses."""
    conda = libraries.extra("tritonserver", "python=3.12", "numpy=1.26", "libstdcxx>=13")
    if not conda:
        pytest.skip("Python 3.12 from conda-forge is not to be had")
    wheel = ["--python-version=3.12", "--platform=manylinux_2_39_x86_64", "--only-binary=:all:"]
    target = ["--no-deps", "--target", tmp_path / "packages"]
    pypi.pip(sys.executable, "install", *wheel, *target, "tritonserver==2.73.0")
    folder = models.repository(tmp_path / "models", models.add_sub())
    paths = {"PYTHONPATH": f"{tmp_path}/packages", "LD_LIBRARY_PATH": f"{OURS.parent}:{conda}/lib"}
    done = subprocess.run(
        [conda / "bin/python", "-c", PYTHON_API, folder],
        env=environment.variables() | paths,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert (said["sums"], said["backend"]) == ([list(range(0, 32, 2))], "onnxruntime")
    assert "absent" in said["refusal"]
