"""Each allocation of a request or a load fails in turn, in one real server; see harness/scarce.py.

Each time the client gets the right answer, an error that does not blame it, or a closed connection.
The same request then works, and the server holds no more blocks, descriptors or threads than
before. At its exit every block is freed. Run with -s to see the figures.
"""

import base64
import gzip
import json
import re

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from harness import errands, models, pymodels, rpc, scarce, sequences, v1, wire
from harness.errands import Refused, rest
from harness.live import WARM_UP, ZERO, adder, adder_file, chain
from harness.sweep import Case, Sweeper

A = np.arange(16, dtype=np.int32)
SUMS = {"OUTPUT0": (A + 1).tolist(), "OUTPUT1": (A - 1).tolist()}
RAW_SUMS = {name: np.int32(values).tobytes() for name, values in SUMS.items()}
RAW_INPUTS = {"INPUT0": A.tobytes(), "INPUT1": np.ones_like(A).tobytes()}
TENSORS = [wire.tensor(name, "INT32", [1, 16], data) for name, data in RAW_INPUTS.items()]
MESSAGE = rpc.request("add_sub", *TENSORS, id="r", parameters=rpc.parameters(colour="red"))
LARGE = np.arange(40_000, dtype=np.int32).tobytes()  # needs a mapping
LARGE_TENSOR = wire.tensor("INPUT0", "INT32", [len(LARGE) // 4], LARGE)
WORDS = ["limpet", "", "whelk" * 2000]
BINARY = {"parameters": {"binary_data_output": True}}
GZIP = {"Content-Encoding": "gzip", "Accept-Encoding": "gzip"}
V1_HEADER = (
    'batch_size: 1 input { name: "INPUT0" } input { name: "INPUT1" } output { name: "OUTPUT0" }'
)
V1_REQUEST = v1.request("add_sub", RAW_INPUTS, ["OUTPUT0"])
ONE_INSTANCE = "instance_group { count: 1 }\n"
RICH = f"""{ONE_INSTANCE} {WARM_UP} metric_tags {{ key: "team" value: "the rock pool's own" }}"""
UPLOADED = json.dumps({"backend": "onnxruntime", "instance_group": [{"count": 1}]})
TELLER = """
    def execute(self, requests):
        for request in requests:
            sender = request.get_response_sender()
            for value in given(request):
                sender.send(answer(OUT=[value]))
            sender.send(flags=FINAL)
"""
STACK_DEPTH = 5
QUICK_DEPTH = 2


def json_of(method, path, body=None):
    return lambda server: rest(server, method, path, body).json()


def generate(server):
    answer = rest(server, "POST", "/v2/models/words/generate", {"INPUT0": WORDS, "heat": 1}).json()
    return answer["OUTPUT0"]


def classify(server):
    wanted = {"outputs": [{"name": "OUTPUT0", "parameters": {"classification": 1}}]}
    return errands.infer(
        server, "classifier", wire.inputs(INPUT0=np.float32([1, 4, 2, 3])) | wanted
    )


def sum_up(server):
    steps = [sequences.step(7, "start", 2), sequences.step(7, "", 3), sequences.step(7, "end", 4)]
    return [errands.infer(server, "summer", step)["y"] for step in steps]


def end_sequence(server):
    errands.infer(server, "summer", sequences.step(7, "start end"))


def trace_all(server):
    settings = {"trace_level": ["TIMESTAMPS", "TENSORS"], "trace_rate": "1"}
    rest(server, "POST", "/v2/models/traced/trace/setting", settings)


INFERENCES = {
    "http_json": Case(lambda s: errands.infer(s, "add_sub", wire.add_sub_request()), SUMS),
    "http_binary": Case(
        lambda s: errands.infer(s, "add_sub", *wire.binary_body({"inputs": TENSORS} | BINARY)),
        RAW_SUMS,
    ),
    "http_large": Case(
        lambda s: errands.infer(
            s, "copier", *wire.binary_body({"inputs": [LARGE_TENSOR]} | BINARY)
        ),
        {"OUTPUT0": LARGE},
    ),
    "http_strings": Case(
        lambda s: errands.infer(
            s, "words", {"inputs": [wire.tensor("INPUT0", "BYTES", [3], WORDS)]}
        ),
        {"OUTPUT0": WORDS},
    ),
    "http_gzip": Case(
        lambda s: errands.infer(
            s, "add_sub", gzip.compress(wire.encode(wire.add_sub_request())), GZIP
        ),
        SUMS,
    ),
    "classification": Case(classify, {"OUTPUT0": ["4.000000:1:whelk"]}),
    "generate": Case(generate, WORDS),
    "generate_stream": Case(
        lambda s: [event["OUTPUT0"] for event in errands.events(s, "copier", {"INPUT0": [4, 5]})],
        [[4, 5]],
    ),
    "grpc": Case(lambda s: errands.unary(s, MESSAGE), RAW_SUMS),
    "grpc_large_gzip": Case(
        lambda s: errands.unary(s, rpc.request("copier", LARGE_TENSOR), compressed=True),
        {"OUTPUT0": LARGE},
    ),
    "grpc_stream": Case(lambda s: errands.stream(s, MESSAGE, MESSAGE), [RAW_SUMS] * 2),
    "v1_http": Case(
        lambda s: errands.v1_rest(
            s,
            "POST",
            "/api/infer/add_sub",
            b"".join(RAW_INPUTS.values()),
            {"NV-InferRequest": V1_HEADER},
        )[:64],
        RAW_SUMS["OUTPUT0"],
    ),
    "v1_grpc": Case(
        lambda s: [v1.at(reply, 3) for reply in errands.v1_call(s, "Infer", V1_REQUEST)],
        [RAW_SUMS["OUTPUT0"]],
    ),
    "v1_stream": Case(
        lambda s: [v1.at(r, 3) for r in errands.v1_call(s, "StreamInfer", V1_REQUEST, V1_REQUEST)],
        [RAW_SUMS["OUTPUT0"]] * 2,
    ),
    "ensemble": Case(lambda s: errands.infer(s, "twice", ZERO), {"OUTPUT0": [6]}),
    "python": Case(lambda s: errands.infer(s, "echo", wire.inputs(IN=A)), {"OUT": A.tolist()}),
    "python_events": Case(
        lambda s: [event["OUT"] for event in errands.events(s, "teller", {"IN": [4, 5]})], [4, 5]
    ),
    "traced": Case(lambda s: errands.infer(s, "traced", ZERO), {"OUTPUT0": [4]}, trace_all),
    "cached": Case(lambda s: errands.infer(s, "cached", ZERO), {"OUTPUT0": [5]}),
    "sequence": Case(sum_up, [[2], [5], [9]], after_error=end_sequence),
}


def without_times(text):
    return re.sub(rb"(?m)^(nv_cpu|nv_model_load).*| *uptime_ns: \d+", b"", text)


def metrics(server):
    reply = errands.plain(server.metrics_port, "GET", "/metrics")
    if reply.status != 200:
        raise Refused(f"{reply.status} {reply.body}", reply.status < 500)
    return without_times(reply.body)


def ask(method, **fields):
    request = getattr(service_pb2, f"{method}Request")(**fields)
    return lambda server: errands.call(server, method, request)


QUESTIONS = {
    "server": Case(json_of("GET", "/v2")),
    "metadata": Case(json_of("GET", "/v2/models/add_sub")),
    "config": Case(json_of("GET", "/v2/models/twice/config")),
    "statistics": Case(json_of("GET", "/v2/models/add_sub/stats")),
    "index": Case(json_of("POST", "/v2/repository/index", {"ready": True})),
    "status": Case(json_of("GET", "/whelk/v1/status")),
    "logging": Case(json_of("POST", "/v2/logging", {"log_verbose_level": 0})),
    "tracing": Case(json_of("POST", "/v2/models/words/trace/setting", {"trace_rate": "5"})),
    "metrics": Case(metrics),
    "grpc_metadata": Case(ask("ModelMetadata", name="add_sub")),
    "grpc_config": Case(ask("ModelConfig", name="twice")),
    "grpc_statistics": Case(ask("ModelStatistics", name="add_sub")),
    "grpc_index": Case(ask("RepositoryIndex", ready=True)),
    "grpc_tracing": Case(ask("TraceSetting", settings={"trace_rate": {"value": ["5"]}})),
    "v1_status": Case(lambda s: without_times(errands.v1_rest(s, "GET", "/api/status/add_sub"))),
}


def control(action, name, **parameters):
    path = f"/v2/repository/models/{name}/{action}"
    return lambda server: rest(server, "POST", path, {"parameters": parameters}).body


def loading(name, run=None, request=ZERO, prepare=None, after_error=lambda server: None):
    """A load that succeeds must give the whole of the model."""
    return Case(
        run or control("load", name),
        prepare=prepare or control("unload", name),
        observe=lambda server, _: (
            server.get(f"/v2/models/{name}/config").json(),
            server.infer(name, request).json(),
        ),
        after_error=after_error,
    )


def upload(amount):
    content = base64.b64encode(adder_file(amount)).decode()
    return control("load", "uploaded", config=UPLOADED, **{"file:1/model.onnx": content})


def still_serves(server):
    assert errands.infer(server, "uploaded", ZERO)["OUTPUT0"] in ([1], [2])


GRPC_UPLOAD = {
    "config": {"string_param": UPLOADED},
    "file:1/model.onnx": {"bytes_param": adder_file(2)},
}
LOADS = {
    "load_identity": loading("late_copier"),
    "load_onnx": loading("late_adder"),
    "load_onnx_without_config": loading("late_bare"),
    "load_ensemble": loading("late_chain"),
    "load_sequence": loading("late_summer", request=sequences.step(1, "start end")),
    "reload_from_upload": loading("uploaded", upload(2), ZERO, upload(1), still_serves),
    "grpc_upload": loading(
        "uploaded", ask("RepositoryModelLoad", model_name="uploaded", parameters=GRPC_UPLOAD)
    ),
    "load_v1": loading(
        "late_copier",
        lambda server: errands.v1_rest(server, "POST", "/api/modelcontrol/load/late_copier"),
    ),
    "unload": Case(
        control("unload", "late_adder"),
        400,
        prepare=control("load", "late_adder"),
        observe=lambda server, _: server.get("/v2/models/late_adder/ready").status,
    ),
}
CASES = INFERENCES | QUESTIONS | LOADS


@pytest.fixture
def sweeper(request, serve, tmp_path):
    folder, with_python = tmp_path, "python" in request.node.name
    memory = scarce.Memory(folder)
    served = [
        models.add_sub(config=ONE_INSTANCE + "dynamic_batching {}"),
        models.copier(),
        models.identity("BYTES", name="words", config=ONE_INSTANCE),
        models.classifier(config=ONE_INSTANCE),
        adder("adder", 3, config=ONE_INSTANCE),
        chain("twice", "adder", "adder"),
        sequences.summer("summer"),
        adder("traced", 4, config=ONE_INSTANCE),
        adder("cached", 5, config=ONE_INSTANCE + "response_cache { enable: true }"),
    ]
    if with_python:
        served += [
            pymodels.model("echo"),
            pymodels.model("teller", TELLER, config=pymodels.DECOUPLED),
        ]
    late = [
        models.copier("late_copier", dims=(1,), config=RICH),
        adder("late_adder", 1, config=RICH),
        models.Model("late_bare", None, adder("late_bare", 1).files),
        chain("late_chain", "adder", "adder"),
        sequences.summer("late_summer"),
    ]
    flags = ["--model-control-mode=explicit", *(f"--load-model={each.name}" for each in served)]
    flags += ["--grpc-infer-response-compression-level=low", f"--trace-file={folder / 'traces'}"]
    flags += ["--cache-config=local,size=1000000"]
    (folder / "uploads").mkdir()
    variables = memory.variables | {"TMPDIR": folder / "uploads"}
    server = serve(*served, *late, flags=flags, variables=variables, program="tritonserver")
    memory.read_maps(server)
    yield Sweeper(server, memory)
    memory.stop_labelling()
    server.stop()
    assert not memory.blocks().size, memory.describe(memory.blocks())
    assert not list((folder / "uploads").iterdir())


def test_the_main_paths(sweeper):
    """To be quick, it spares some of the allocations that come from the same place."""
    sweeper.fill_with_connections(8)
    sweeper.sweep(INFERENCES["http_large"], True, QUICK_DEPTH, tries_again=False)
    for name in (
        "http_json",
        "http_large",
        "generate",
        "grpc",
        "grpc_stream",
        "v1_http",
        "v1_grpc",
        "ensemble",
    ):
        assert sweeper.check(INFERENCES[name], False)["error"]
        sweeper.check(INFERENCES[name], True, QUICK_DEPTH)
    for name in ("load_onnx", "load_identity"):
        assert sweeper.check(LOADS[name], False, QUICK_DEPTH)["error"]


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("persists", [False, True], ids=["alone", "from_then_on"])
@pytest.mark.parametrize("name", CASES)
def test_each_allocation(sweeper, name, persists):
    """The first sweep has no good request in between, which would make what is made only once."""
    first = sweeper.sweep(CASES[name], persists, STACK_DEPTH, tries_again=False)
    later = sweeper.check(CASES[name], persists)
    print(f"first use: {dict(first)}; later: {dict(later)}")
    assert later["closed" if persists else "error"]


@pytest.mark.slow
def test_many_connections(sweeper):
    sweeper.fill_with_connections(140)
