"""Models that load at their first request, within a memory limit."""

import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from harness import ensembles, environment, models, pymodels, rpc, sequences, v1, wire
from harness.models import Model, Tensor, node
from harness.waiting import wait_until

ON_DEMAND = "--model-control-mode=on-demand"
MIB = 1 << 20
X = Tensor("INPUT0", "INT32", (1,))
Y = Tensor("OUTPUT0", "INT32", (1,))
PINNED = pymodels.parameter("whelk.pinned", "true")


def table(name, number, kib=1, config=""):
    """Looks its input up in a table whose entry i is number + i."""
    weights = {"table": number + np.arange(kib * 256, dtype=np.int32)}
    nodes = [node("Gather", "table INPUT0", "OUTPUT0")]
    return models.onnx_model(name, nodes, [X], [Y], weights=weights, config=config)


def weighing_10(model):
    """A model is taken to be no smaller than its files, and these are far smaller otherwise."""
    model.files["1/ballast"] = bytes(10 * MIB)
    return model


def copier(name, config=""):
    return weighing_10(models.copier(name, dims=(1,), config=config))


def chain(name, *members):
    tensors = ["INPUT0", *(f"after_{member}" for member in members[:-1]), "OUTPUT0"]
    steps = map(ensembles.copy, members, tensors, tensors[1:])
    return ensembles.ensemble(name, [X], [Y], *steps, max_batch_size=0)


def ask(server, name, value=7):
    return server.infer(name, wire.inputs(INPUT0=np.int32([value])))


def use(server, *names):
    """A model is busy until its thread has let go of the request, which is after the reply."""
    for name in names:
        assert ask(server, name).outputs() == {"OUTPUT0": [7]}
        server.wait_until_idle()


def loaded(server):
    return {row["name"] for row in server.post("/v2/repository/index", {"ready": True}).json()}


def room_for(count):
    return [ON_DEMAND, f"--model-memory-limit={10 * count + 5}M"]


def message(name, **fields):
    return rpc.request(name, wire.tensor("INPUT0", "INT32", [1], np.int32(7).tobytes()), **fields)


def test_every_way_in_loads_its_model(serve):
    names = ["http", "grpc", "stream", "generate", "v1", "v1_grpc", "v1_stream", "meta", "config"]
    server = serve(*(table(name, 100 * i) for i, name in enumerate(names)), flags=[ON_DEMAND])
    assert loaded(server) == set()
    seven = np.int32(7).tobytes()

    def answer(name):
        return np.int32(100 * names.index(name) + 7).tobytes()

    assert ask(server, "http").outputs() == {"OUTPUT0": [7]}
    assert rpc.outputs(server.stub.ModelInfer(message("grpc"))) == {"OUTPUT0": answer("grpc")}
    with rpc.Stream(server) as stream:
        stream.send(message("stream"))
        assert rpc.outputs(stream.finish()[0].infer_response) == {"OUTPUT0": answer("stream")}
    assert server.post("/v2/models/generate/generate", {"INPUT0": 7}).json()["OUTPUT0"] == 307
    header = 'batch_size: 1 input { name: "INPUT0" } output { name: "OUTPUT0" }'
    assert v1.infer(server, "v1", header, seven).body.startswith(answer("v1"))
    reply = v1.call(server, "Infer", v1.request("v1_grpc", {"INPUT0": seven}, ["OUTPUT0"]))
    assert v1.at(reply, 3) == answer("v1_grpc")
    (reply,) = v1.stream(server, [v1.request("v1_stream", {"INPUT0": seven}, ["OUTPUT0"])])
    assert v1.at(reply, 3) == answer("v1_stream")
    assert server.get("/v2/models/meta").json()["name"] == "meta"
    config = server.stub.ModelConfig(service_pb2.ModelConfigRequest(name="config")).config
    assert config.name == "config"
    assert loaded(server) == set(names)
    assert server.metric("whelk_model_demand_loads_total") == len(names)


def test_readiness_loads_nothing_and_a_failure_concerns_only_its_model(serve):
    broken = Model("broken", table("broken", 0).config, {"1/model.onnx": b"not a model"})
    server = serve(table("good", 0), broken, flags=[ON_DEMAND])

    def is_ready(path):
        return server.get(f"/v2/{path}/ready").status == 200

    assert is_ready("models/good") and is_ready("models/good/versions/1")
    assert not is_ready("models/good/versions/2") and not is_ready("models/absent")
    assert loaded(server) == set()
    for _ in range(3):
        assert "it failed to load, and the log" in ask(server, "broken").error
    assert is_ready("health") and not is_ready("models/broken")
    for name in ("absent", "..", "good/versions/2"):
        assert ask(server, name).status == 404
    assert rpc.failure(server.stub.ModelInfer, message("../x"))[0] == grpc.StatusCode.NOT_FOUND
    assert "absent" not in server.log


def test_the_least_recently_used_goes_first(serve):
    server = serve(*map(copier, "abcde"), flags=room_for(3))
    use(server, "a", "b", "c", "a", "d")
    assert loaded(server) == set("acd")
    use(server, "c", "e")
    assert loaded(server) == set("cde")
    assert server.metric("whelk_model_evictions_total") == 2
    assert server.metric("whelk_model_memory_bytes", model="e") == 10 * MIB


def test_a_pinned_model_stays(serve):
    made = [*map(copier, ["start", "asked", "a", "b"]), copier("marked", PINNED)]
    server = serve(*made, flags=[*room_for(4), "--load-model=start"])
    assert server.post("/v2/repository/models/asked/load").status == 200
    use(server, "marked", "a", "b")
    assert loaded(server) == {"start", "asked", "marked", "b"}
    assert server.post("/v2/repository/models/a/load").status == 200
    reply = ask(server, "b")
    assert reply.status == 503
    assert reply.error == (
        "no room for model 'b': it needs 10240 KiB, the limit for models is 46080 KiB "
        "(--model-memory-limit), and pinned models have 40960 KiB"
    )
    assert server.post("/v2/repository/models/start/unload").status == 200
    use(server, "b")


def test_too_much_at_the_start_is_reported(serve):
    server = serve(*map(copier, "ab"), flags=[*room_for(1), "--load-model=*"])
    assert "their 20480 KiB exceed the limit for models" in server.log
    use(server, "a", "b")


def test_a_busy_model_stays_and_a_newcomer_waits_for_it(serve, gate):
    server = serve(weighing_10(gate.model("held")), *map(copier, "ab"), flags=room_for(2))
    first = gate.send(server, "held", "1")
    execution = gate.next()
    use(server, "a", "b")
    assert loaded(server) == {"held", "b"}
    assert server.post("/v2/repository/models/b/load").status == 200

    leaver, waiter = server.connect(), server.connect()
    for connection in (leaver, waiter):
        connection.send("POST", "/v2/models/a/infer", wire.inputs(INPUT0=np.int32([7])))
    leaver.socket.close()
    use(server, "b")
    assert loaded(server) == {"held", "b"}
    execution.answer()
    assert first.receive().status == 200
    assert waiter.receive().outputs() == {"OUTPUT0": [7]}
    assert loaded(server) == {"a", "b"}


def test_a_sequence_keeps_its_model_and_its_order(serve):
    made = [weighing_10(sequences.summer("sum")), *map(copier, "ab"), table("engine", 0)]
    flags = [ON_DEMAND, "--model-memory-limit=45M"]
    server = serve(*made, *map(copier, "cde"), flags=flags)
    with rpc.Stream(server) as stream:
        for value in range(1, 10):
            x = wire.tensor("x", "INT32", [1, 1], np.int32(value).tobytes())
            marks = rpc.parameters(sequence_id=5, sequence_start=value == 1)
            stream.send(rpc.request("sum", x, parameters=marks))
        sums = [rpc.outputs(reply.infer_response)["y"] for reply in stream.finish()]
    assert b"".join(sums) == np.cumsum(range(1, 10), dtype=np.int32).tobytes()
    use(server, *"abcde")
    assert "a" not in loaded(server)
    assert server.infer("sum", sequences.step(5, "end")).outputs() == {"y": [46]}


def test_an_ensemble_brings_its_members_and_goes_before_them(serve):
    server = serve(chain("both", "a", "b"), *map(copier, "abcd"), flags=room_for(3))
    use(server, "both", "c", "both", "d")
    assert loaded(server) == {"both", "a", "b", "d"}
    use(server, "c")
    assert loaded(server) == set("bcd")
    use(server, "both")
    assert loaded(server) == {"both", "a", "b", "c"}


def test_an_ensemble_s_members_need_room_before_they_load(serve):
    made = [chain("two", "a", "b"), chain("four", *"abcd"), *map(copier, "abcde")]
    server = serve(*made, flags=room_for(3))
    use(server, "a", "c", "d", "two")
    assert loaded(server) == {"two", "a", "b", "d"}
    assert server.log.index("evicting 'c'") < server.log.index("loading: b")
    reply = ask(server, "four")
    assert reply.status == 503
    assert reply.error.startswith("no room for model 'four': it needs 10240 KiB")
    assert loaded(server) == {"two", "a", "b", "d"}


def test_an_ensemble_that_failed_does_not_keep_its_members(serve):
    server = serve(chain("broken", "a", "absent"), *map(copier, "ab"), flags=room_for(1))
    assert "it failed to load" in ask(server, "broken").error
    assert loaded(server) == {"a"}
    use(server, "b")
    assert loaded(server) == {"b"}


def test_namesakes_go_together_so_that_neither_answers_for_the_other(serve, tmp_path):
    copier("twin").write(tmp_path / "other")
    flags = ["--model-namespacing=true", f"--model-repository={tmp_path / 'other'}"]
    server = serve(copier("twin"), copier("a"), flags=[*room_for(2), *flags])
    for _ in range(2):
        assert "There are 2 identifiers of model 'twin'" in ask(server, "twin").error
        use(server, "a")


def test_a_load_may_wait_for_a_call_that_needs_another_load(serve):
    def calling(name, callee, config):
        call = f"""
    def call(self):
        inputs = tensors(INPUT0=np.int32([7]))
        request = pb_utils.InferenceRequest(
            model_name="{callee}", inputs=inputs, requested_output_names=["OUTPUT0"])
        response = request.exec()
        assert not response.has_error(), response.error().message()
        return response

    def execute(self, requests):
        return [answer(OUTPUT0=self.call().output_tensors()[0].as_numpy()) for _ in requests]
"""
        return pymodels.model(name, call, inputs=[X], outputs=[Y], config=config)

    warm_up = """model_warmup { name: "once" batch_size: 1
        inputs { key: "INPUT0" value { data_type: TYPE_INT32 dims: 1 zero_data: true } } }"""
    made = calling("outer", "middle", warm_up), calling("middle", "inner", ""), copier("inner")
    use(serve(*made, flags=[ON_DEMAND, "--model-memory-limit=1G"]), "outer")


def test_triton_1_s_status_loads_only_the_model_that_it_names(serve):
    server = serve(*map(copier, "ab"), flags=[ON_DEMAND])
    status = server.get("/api/status/a?format=json").json()["modelStatus"]["a"]
    assert status["versionStatus"]["1"]["readyState"] == "MODEL_READY"
    assert server.get("/api/status/absent").status == 400
    assert server.get("/api/status").status == 200
    assert loaded(server) == {"a"}


def test_a_python_worker_s_memory_counts(serve):
    model = pymodels.model("python")
    model.files["1/model.py"] += "\nimport numpy\nBALLAST = numpy.ones(50 << 20, numpy.uint8)\n"
    server = serve(model, flags=[ON_DEMAND])
    assert server.get("/v2/models/python").status == 200
    assert 50 * MIB < server.metric("whelk_model_memory_bytes", model="python") < 150 * MIB


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model-memory-limit=1G"], "needs --model-control-mode=on-demand"),
        *(
            ([ON_DEMAND, f"--model-memory-limit={size}"], f"such as 150M, got '{size}'")
            for size in ("0", "1.5G", "M", "5 ", "9999999T", "-1", "5X")
        ),
    ],
)
def test_a_limit_must_be_a_size(serve, flags, words):
    assert words in serve.failing(copier("a"), flags=flags).last_line


def resident_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1024


@pytest.mark.parametrize(
    ("count", "held", "requests"),
    [
        (60, 8, 200),
        pytest.param(1000, 50, 1000, marks=[pytest.mark.slow, pytest.mark.timeout(900)]),
    ],
)
def test_many_models_in_a_random_order(serve, count, held, requests):
    names = [f"m{index}" for index in range(count)]
    made = [table(name, 1000 * index, kib=1024) for index, name in enumerate(names)]
    sample = serve(*made[:6], flags=[ON_DEMAND, "--model-memory-limit=1T"])
    for name in names[:6]:
        assert ask(sample, name).status == 200
    each = statistics.median(sample.metric("whelk_model_memory_bytes", model=n) for n in names[:6])
    limit = int(each * (held + 0.5))

    server = serve(*made, flags=[ON_DEMAND, f"--model-memory-limit={limit}"])
    assert ask(server, "m0").status == 200
    base = resident_mib(server)
    order = random.Random(1).choices(range(count), k=requests - count) + list(range(count))
    random.Random(2).shuffle(order)

    def visit(index):
        assert ask(server, names[index], index).outputs() == {"OUTPUT0": [1001 * index]}
        return resident_mib(server)

    with ThreadPoolExecutor(4) as callers:
        peak = max(callers.map(visit, order))
    kept = loaded(server)
    print(f"{each / MIB:.2f} MiB each, {len(kept)} kept; {base:.0f} MiB, and {peak:.0f} at most")
    assert held / 2 <= len(kept) <= held * 3 / 2
    assert server.metric("whelk_model_evictions_total") >= count - len(kept)
    if environment.SANITIZE:
        return  # they keep freed memory
    assert peak - base < 1.25 * limit / MIB + 5
    for name in kept:
        assert server.post(f"/v2/repository/models/{name}/unload").status == 200
    # The catalog remembers each model that it has seen, and those records keep pages of the heap.
    most = base + 5 + count * 4 / 1024
    wait_until(lambda: resident_mib(server) < most, "the memory to go back")
