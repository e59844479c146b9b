"""model_warmup: what each instance is given before it serves, and what fails a load."""

import struct

import ml_dtypes
import numpy as np
import pytest

from harness import models, repeat, wire
from harness.models import Tensor
from harness.spy import Spy

ZEROS = "zero_data: true"
RANDOM = "random_data: true"
REALS = {"FP16": np.float16, "BF16": ml_dtypes.bfloat16, "FP32": np.float32, "FP64": np.float64}
WORDS = b"\2\0\0\0ab\0\0\0\0"
CONTROLS = """sequence_batching {
  control_input { name: "START" control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } }
  control_input { name: "READY" control { kind: CONTROL_SEQUENCE_READY int32_false_true: [0, 1] } }
}"""


def given(name="INPUT0", datatype="INT32", dims=(2,), source=ZEROS):
    value = f"data_type: TYPE_{datatype} dims: {list(dims)} {source}"
    return f'inputs {{ key: "{name}" value {{ {value} }} }}'


def file(name):
    return f'input_data_file: "{name}"'


def sample(*inputs, name="first", batch_size=1, count=0):
    head = f'name: "{name}" batch_size: {batch_size} count: {count}'
    return f"model_warmup {{ {head} {' '.join(inputs or [given()])} }}\n"


def with_files(model, **files):
    model.files |= {f"warmup/{name}": content for name, content in files.items()}
    return model


def optional(*datatypes):
    return [Tensor(datatype, datatype, (-1,), "optional: true") for datatype in datatypes]


def good_models():
    groups = "instance_group [{ count: 2 }, { passive: true }]"
    twice = sample(batch_size=3, count=2) + sample(given(dims=(1,)), name="second")
    kinds = [*REALS, "BOOL", "INT64"]
    noise = [given(kind, kind, (32,), RANDOM) for kind in kinds]
    noise.append(given("BYTES", "STRING", (2,), RANDOM))
    files = sample(given(source=file("numbers")), given("BYTES", "STRING", (2,), file("words")))
    started = sample(given(), given("START", dims=(1,), source=file("one")))
    engine = sample(*(given(f"INPUT{i}", dims=(16,), source=RANDOM) for i in (0, 1)), batch_size=8)
    return [
        Spy.model("counted", groups + twice + sample(name="skipped", batch_size=0)),
        Spy.model("whole", sample(given(dims=(3,))), max_batch_size=0),
        Spy.model("noisy", sample(given(), *noise), inputs=optional(*kinds, "BYTES")),
        with_files(
            Spy.model("filed", files, inputs=optional("BYTES")),
            numbers=struct.pack("<3i", 5, 6, 7),
            words=WORDS,
        ),
        with_files(Spy.model("stateful", CONTROLS + started), one=struct.pack("<i", 1)),
        repeat.model("streaming", sample(given("IN", dims=(3,)), count=2)),
        models.add_sub(config=engine),
    ]


BAD = {
    "short": (
        sample(given(source=file("data"))),
        "'INPUT0': warmup setting expects 8 bytes, but the data provided from data only has 3",
    ),
    "missing": (sample(given(source=file("nothing"))), "missing/warmup/nothing"),
    "outside": (
        sample(given(source=file("../../short/warmup/data"))),
        "outside the model's folder",
    ),
    "mistyped": (sample(given(datatype="FP32")), "data-type is 'FP32', but model 'mistyped'"),
    "misshapen": (sample(given(dims=(1, 2))), "got [1,1,2]"),
    "misnamed": (sample(given("INPUT")), "missing required input(s) ['INPUT0']"),
    "oversized": (sample(batch_size=9), "batch_size is 9, but max_batch_size is 8"),
    "vast": (sample(given(dims=(2**62,))), "needs more than the limit"),
    "torn": (sample(given(), given("BYTES", "STRING", (1,), file("data"))), "string length"),
    "torn_extra": (sample(given(), given("X", "STRING", (1,), file("data"))), "string elements"),
    "refusing": ("instance_group { count: 2 }" + sample(), "the spy failed; on instance"),
}


@pytest.fixture(scope="module")
def spy(tmp_path_factory):
    return Spy(tmp_path_factory.mktemp("spy"))


@pytest.fixture(scope="module")
def server(serve_module, spy):
    spy.mark("fail", "execute", "refusing_0_1")
    bad = [
        with_files(Spy.model(name, config, inputs=optional("BYTES")), data=b"abc")
        for name, (config, _) in BAD.items()
    ]
    late = repeat.model("late", sample(given("IN", dims=(3,))), fail_at=2, go_on=True)
    flags = ["--exit-on-error=false", "--metrics-config=histogram_latencies=true"]
    return serve_module(*good_models(), *bad, late, flags=flags, variables=spy.variables)


def executions(server, instance):
    return [each["requests"] for each in Spy.events(server, "execute") if each["name"] == instance]


def reason(server, model):
    index = server.post("/v2/repository/index").json()
    (entry,) = (each for each in index if each["name"] == model)
    assert entry["state"] == "UNAVAILABLE"
    return entry["reason"]


def test_each_active_instance_runs_each_sample_on_its_own_thread(server):
    first, second = {"INPUT0": ["INT32", [1, 2], "00" * 8]}, {"INPUT0": ["INT32", [1, 1], "00" * 4]}
    for instance in ("counted_0_0", "counted_0_1"):
        assert executions(server, instance) == [[first] * 3, [first] * 3, [second]]
    assert executions(server, "counted_1_0") == []
    threads = {(each["name"], each["tid"]) for each in Spy.events(server, "execute")}
    assert len(threads) == len(dict(threads)) == len({tid for _, tid in threads})
    assert "the model_warmup sample 'skipped' has no effect" in server.log


def test_a_model_without_a_batch_dimension_gets_none(server):
    assert executions(server, "whole_0") == [[{"INPUT0": ["INT32", [3], "00" * 12]}]]


def test_random_data_is_valid_for_its_type(server):
    ((inputs,),) = executions(server, "noisy_0")
    data = {name: bytes.fromhex(found[2]) for name, found in inputs.items()}
    for name, dtype in REALS.items():
        values = np.frombuffer(data[name], dtype).astype(np.float64)
        assert np.all((abs(values) >= 0.5) & (abs(values) < 1))
        assert len(set(values)) > 16
    assert set(data["BOOL"]) == {0, 1}
    assert len(set(np.frombuffer(data["INT64"], np.int64))) == 32
    assert data["BYTES"] == bytes(8)


def test_a_file_holds_one_row(server):
    numbers = ["INT32", [1, 2], struct.pack("<2i", 5, 6).hex()]
    words = ["BYTES", [1, 2], WORDS.hex()]
    assert executions(server, "filed_0") == [[{"INPUT0": numbers, "BYTES": words}]]
    assert "warm-up uses the first 8" in server.log


def test_a_sequence_model_gets_its_control_inputs(server):
    ((inputs,),) = executions(server, "stateful_0")
    assert inputs["START"] == inputs["READY"] == ["INT32", [1, 1], "01000000"]


@pytest.mark.parametrize("model", ["counted", "stateful", "streaming", "add_sub"])
def test_no_statistic_shows_it(server, model):
    statistics = server.statistics(model)
    assert statistics["inference_count"] == statistics["execution_count"] == 0
    assert statistics["last_inference"] == 0
    assert not statistics["batch_stats"] and not statistics.get("response_stats")
    for family in server.metric_families():
        if family.name.startswith("nv_inference"):
            assert not any(each.value for each in family.samples if each.labels["model"] == model)
    if model == "add_sub":
        assert server.infer(model, wire.add_sub_request()).status == 200
        server.wait_for_statistics(model, lambda found: found["execution_count"] == 1)


@pytest.mark.parametrize("model", BAD)
def test_a_failure_names_the_sample_and_fails_the_load(server, model):
    assert "warmup sample 'first': " in reason(server, model)
    assert BAD[model][1] in reason(server, model)
    assert model in Spy.names(server, "unload")


def test_any_response_of_a_decoupled_model_can_fail_it(server):
    expected = "failed to run warmup sample 'first': repeat was told to fail"
    assert expected in reason(server, "late")
