"""What the server does for any model, with Python ones: readiness, warm-up, the cache and more."""

import base64
import json
import os
import signal

import pytest

from harness import models, pymodels, traces, wire
from harness.ensembles import ensemble, step
from harness.models import Tensor
from harness.server import run
from harness.waiting import PATIENCE_S, wait_until

PORTS = [Tensor("IN", "INT32", (-1,))], [Tensor("OUT", "INT32", (-1,))]
WARMUP = """model_warmup { name: "w" batch_size: 1 count: 2 inputs { key: "IN" value {
    data_type: TYPE_INT32 dims: 1 zero_data: true } } }"""

# It is not ready while the file "no" exists, and does not say while "hold" does.
MOODY = """
    def initialize(self, args):
        self.folder = os.environ["MOODS"]

    def is_ready(self):
        if os.path.exists(f"{self.folder}/hold"):
            open(f"{self.folder}/held", "w").close()
        while os.path.exists(f"{self.folder}/hold"):
            time.sleep(0.002)
        return not os.path.exists(f"{self.folder}/no")

    def execute(self, requests):
        return [answer(OUT=given(request)) for request in requests]
"""
COUNTER = """
    count = 0

    def initialize(self, args):
        while os.path.exists(os.environ["MOODS"] + "/slow"):
            time.sleep(0.002)

    def execute(self, requests):
        self.count += 1
        copy = pb_utils.InferenceRequest(
            model_name="copy",
            inputs=tensors(INPUT0=np.array([self.count, os.getpid()], np.int32)),
            requested_output_names=["OUTPUT0"],
            trace=requests[0].trace(),
        )
        pb_utils.load_model("copy")
        return [answer(OUT=copy.exec().output_tensors()[0].as_numpy())]
"""
TOTAL = """
    totals = {}

    def execute(self, requests):
        (request,) = requests
        key = request.correlation_id()
        before = 0 if given(request, "START")[0] else self.totals[key]
        self.totals[key] = before + given(request)
        return [answer(OUT=self.totals[key])]
"""
SEQUENCES = """sequence_batching { oldest { max_candidate_sequences: 2 } control_input {
    name: "START" control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } } }"""
SELF_MADE = """
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "IN", "data_type": "TYPE_INT32", "dims": [-1]})
        config.add_output({"name": "OUT", "data_type": "TYPE_INT32", "dims": [-1]})
        return config
"""


def ask(server, model, value=7, **parameters):
    body = {"parameters": parameters, "inputs": [wire.tensor("IN", "INT32", [1], [value])]}
    reply = server.infer(model, body)
    assert reply.status == 200, reply
    return reply.json()["outputs"][0]["data"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("moods")


@pytest.fixture(scope="module")
def server(serve_module, folder):
    total = pymodels.model("total", TOTAL, config=f'{SEQUENCES} default_model_filename: "sum.py"')
    total.files = {"1/sum.py": total.files["1/model.py"]}
    return serve_module(
        pymodels.model("moody", MOODY),
        pymodels.model("counter", COUNTER, config=f"{WARMUP} response_cache {{ enable: true }}"),
        total,
        models.copier("copy"),
        ensemble("inner", *PORTS, step("moody", "IN=IN", "OUT=OUT"), max_batch_size=0),
        ensemble("outer", *PORTS, step("inner", "IN=IN", "OUT=OUT"), max_batch_size=0),
        flags=[
            "--model-control-mode=explicit",
            "--allow-model-upload=true",
            "--load-model=*",
            "--http-thread-count=1",
            "--cache-config=local,size=100000",
            *traces.flags(f"triton,file={folder}/trace", "triton,log-frequency=1", "rate=1"),
        ],
        variables={"MOODS": folder},
    )


def verdicts(server, model):
    health = server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", PATIENCE_S)
    return {
        server.http.is_model_ready(model),
        server.grpc.is_model_ready(model),
        server.http.is_server_ready(),
        server.grpc.is_server_ready(),
        health == b"\x08\x01",
    }


def test_a_model_that_says_no_is_unready_with_all_that_contains_it(server, folder):
    assert verdicts(server, "outer") == {True}
    (folder / "no").touch()
    try:
        assert verdicts(server, "moody") == verdicts(server, "outer") == {False}
        assert server.http.is_model_ready("total")
        error = server.get("/v2/models/outer/ready").json()["error"]
        assert error.startswith("Model version not ready: its member 'moody': instance 'moody_0")
        status = run("whelk", "status", "-u", server.http_url)
        assert status.returncode == 2
        assert status.stdout.count("NOT READY") == 3
        assert "'moody' version 1 is loaded, but not ready:" in status.stdout
        assert "is_ready()" in status.stdout
        assert server.get("/v2/models/moody/trace/setting").status == 200
        assert ask(server, "outer") == [7]
    finally:
        (folder / "no").unlink()
    assert verdicts(server, "moody") == {True}


def test_a_slow_answer_holds_up_nothing_else(server, folder):
    (folder / "hold").touch()
    try:
        probes = [server.connect() for _ in range(3)]
        paths = "/v2/health/ready", "/v2/models/moody/ready", "/v2/models/outer/ready"
        for probe, path in zip(probes, paths, strict=True):
            probe.send("GET", path)
        wait_until((folder / "held").exists, "is_ready to be asked")
        assert server.http.is_server_live()
        assert server.grpc.is_model_ready("total")
        assert server.post("/v2/repository/index").status == 200
        assert ask(server, "moody") == [7]
    finally:
        (folder / "hold").unlink()
    # Had any of those waited for it, is_ready would have timed out.
    assert [probe.receive().status for probe in probes] == [200] * 3


def test_warm_up_the_cache_and_a_child_trace(server, folder):
    server.http.update_trace_settings("counter", {"trace_level": ["TIMESTAMPS"]})
    assert ask(server, "counter")[0] == 3
    assert ask(server, "counter")[0] == 3
    assert ask(server, "counter", 8)[0] == 4

    def find_child():
        found = [trace for path in folder.glob("trace.*") for trace in traces.read(path)]
        parents = {trace.id for trace in found if trace.model_name == "counter"}
        return any(trace.model_name == "copy" and trace.parent_id in parents for trace in found)

    wait_until(find_child, "the call's trace")


def test_a_dead_worker_is_unready_until_another_runs(server, folder):
    _, worker = ask(server, "counter", 9)
    (folder / "slow").touch()
    try:
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: not server.grpc.is_model_ready("counter"), "the model to turn unready")
        assert verdicts(server, "counter") == {False}
        rows = server.get("/whelk/v1/status").json()["models"]
        (row,) = (row for row in rows if "unready" in row)
        assert row["name"] == "counter"
        assert "worker" in row["unready"]
    finally:
        (folder / "slow").unlink()
    wait_until(server.http.is_server_ready, "the worker to start again")
    assert ask(server, "counter", 10)[1] != worker


def test_sequences(server):
    assert ask(server, "total", 1, sequence_id=1, sequence_start=True) == [1]
    assert ask(server, "total", 10, sequence_id=2, sequence_start=True) == [10]
    assert ask(server, "total", 2, sequence_id=1, sequence_end=True) == [3]
    assert ask(server, "total", 20, sequence_id=2, sequence_end=True) == [30]


def test_a_model_py_that_comes_with_the_load(server):
    source = pymodels.source(SELF_MADE + pymodels.ECHO).encode()
    parameters = {"config": "{}", "file:1/model.py": base64.b64encode(source).decode()}
    reply = server.post("/v2/repository/models/sent/load", {"parameters": parameters})
    assert reply.status == 200, reply
    assert ask(server, "sent") == [7]
    assert server.http.get_model_config("sent")["backend"] == "python"


def test_a_poll_ignores_pythons_caches(serve, tmp_path):
    model = models.Model("bare", None, {"1/model.py": pymodels.source(SELF_MADE + pymodels.ECHO)})
    repository = models.repository(tmp_path / "polled", model)
    flags = ["--model-control-mode=poll", "--repository-poll-secs=1"]
    server = serve(flags=[f"--model-repository={repository}", *flags])
    for place in ("bare", "bare/1"):
        (repository / place / "__pycache__").mkdir()
        (repository / place / "__pycache__" / "model.cpython-311.pyc").write_bytes(b"code")
    models.copier("copy").write(tmp_path).rename(repository / "copy")
    server.wait_for_log("successfully loaded 'copy'")
    assert ask(server, "bare") == [7]
    server.stop()
    assert server.log.count("loading: bare") == 1


@pytest.mark.parametrize("mode", [(), ("--skip-load",)], ids=["load", "skip-load"])
def test_check(tmp_path, mode):
    hollow = pymodels.model("hollow")
    hollow.files = {"1/main.py": ""}
    environment = pymodels.parameter("EXECUTION_ENV_PATH", "$$TRITON_MODEL_DIRECTORY/env.tar.gz")
    repository = models.repository(
        tmp_path / "checked",
        hollow,
        pymodels.model("homeless", config=environment),
        pymodels.model("faulty", "def initialize(self, args): 1 / 0\ndef execute(self, r): pass"),
    )
    findings = json.loads(run("whelk", "check", "--json", *mode, repository).stdout)["findings"]
    said = {finding["model"]: finding["message"] for finding in findings}
    assert len(said) == len(findings), findings
    assert "hollow/1/model.py" in said.pop("hollow")
    assert "homeless/env.tar.gz" in said.pop("homeless")
    assert mode or "ZeroDivisionError" in said.pop("faulty")
    assert not said
