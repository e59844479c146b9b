"""One rule for the memory of outputs, and inputs in any memory, as a program on the C API sees."""

import itertools

import pytest

from harness import gpu, models, pymodels, tensorflow
from harness.ensembles import ensemble, step
from harness.gpu import ON_CPU, ON_GPU, Embedder, needs_double
from harness.models import Tensor

pytestmark = pytest.mark.gpu

TYPES = ["CPU", "CPU_PINNED", "GPU0"]
INPUTS, OUTPUTS = (
    [Tensor(f"{side}{i}", "FP32", (16,)) for i in range(2)] for side in ("INPUT", "OUTPUT")
)
# Three callers always run together.
IN_THREES = "dynamic_batching { preferred_batch_size: 3 max_queue_delay_microseconds: 60000000 }"
CALLS_THE_GPU = """
def execute(self, requests):
    target = {"model_name": "on_gpu", "requested_output_names": ["OUTPUT0", "OUTPUT1"]}
    calls = [pb_utils.InferenceRequest(inputs=each.inputs(), **target) for each in requests]
    return [pb_utils.InferenceResponse(call.exec().output_tensors()) for call in calls]
"""


def onnx(name, config):
    return models.add_sub(name, "FP32", config=config)


def chain(name, first, second):
    """The sum and the difference of a sum and a difference: twice each input."""
    return ensemble(
        name,
        INPUTS,
        OUTPUTS,
        step(first, "INPUT0=INPUT0 INPUT1=INPUT1", "OUTPUT0=sum OUTPUT1=difference"),
        step(second, "INPUT0=sum INPUT1=difference", "OUTPUT0=OUTPUT0 OUTPUT1=OUTPUT1"),
    )


def twice(a, b):
    return 2 * a, 2 * b


def add_sub(a, b):
    return a + b, a - b


# Where each makes its outputs, and what they are.
MODELS = {
    "on_cpu": ("CPU", add_sub),
    "on_gpu": ("GPU0", add_sub),
    "python": ("CPU", add_sub),
    "caller": ("CPU", add_sub),
    "identity": ("CPU", lambda a, b: (a, b)),
    "gpu_cpu": ("CPU", twice),
    "cpu_gpu": ("GPU0", twice),
}


def onnx_models():
    return [
        onnx("on_cpu", ON_CPU),
        onnx("on_gpu", ON_GPU),
        onnx("cpu_batch", ON_CPU + IN_THREES),
        onnx("gpu_batch", ON_GPU + IN_THREES),
        chain("gpu_cpu", "on_gpu", "on_cpu"),
        chain("cpu_gpu", "on_cpu", "on_gpu"),
        chain("gpu_gpu", "on_gpu", "on_gpu"),
    ]


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    served = [
        *onnx_models(),
        onnx("cached", ON_CPU + "response_cache { enable: true }"),
        pymodels.model("python", pymodels.ADD_SUB, inputs=INPUTS, outputs=OUTPUTS, batch=8),
        pymodels.model("caller", CALLS_THE_GPU, inputs=INPUTS, outputs=OUTPUTS, batch=8),
        models.copier("identity", "FP32", (16,), pairs=2, max_batch_size=8),
    ]
    with Embedder(tmp_path_factory.mktemp("gpu"), served, gpu.variables(gpus=2)) as running:
        yield running


def test_a_saved_model_with_no_config_hears_every_preference(tmp_path):
    """The Jetson user's program, for which Triton never asks and always proposes CPU."""
    model = tensorflow.saved_model()
    assert model.config is None
    changes = gpu.variables(cuda_engine=False) | tensorflow.variables()
    with Embedder(tmp_path, [model], {name: str(value) for name, value in changes.items()}) as run:
        for inputs, preference in itertools.product(TYPES, TYPES):
            seen = run(model.name, inputs, query=preference).check()
            assert seen == {"asked": "CPU", "bytes": 64, "proposed": preference, "lies": preference}


@pytest.mark.parametrize("model", MODELS)
def test_the_querys_answer_is_proposed(embedder, model):
    made, expected = MODELS[model]
    for inputs, answer in itertools.product(TYPES, TYPES):
        seen = embedder(model, inputs, query=answer).check(expected)
        assert seen == {"asked": made, "bytes": 64, "proposed": answer, "lies": answer}


@pytest.mark.parametrize("model", MODELS)
def test_without_a_query_the_proposal_is_where_it_lies_and_the_allocator_wins(embedder, model):
    made, expected = MODELS[model]
    for inputs, choice in itertools.product(TYPES, TYPES):
        seen = embedder(model, inputs, choice=choice).check(expected)
        assert seen == {"proposed": made, "lies": choice}


def test_the_allocator_wins_over_its_own_query(embedder):
    seen = embedder("on_cpu", query="CPU_PINNED", choice="GPU0").check()
    assert (seen["proposed"], seen["lies"]) == ("CPU_PINNED", "GPU0")


def test_a_query_that_fails_states_no_preference(embedder):
    trial = embedder("on_gpu", query="fail")
    assert trial.check()["proposed"] == "GPU0"
    assert "the query for output 'OUTPUT0' failed: no idea" in trial.log


@pytest.mark.parametrize("model", ["cpu_batch", "gpu_batch"])
def test_each_request_of_a_batch_is_asked(embedder, model):
    for inputs, answer in itertools.product(TYPES, TYPES):
        seen = embedder(model, inputs, query=answer, callers=3).check()
        assert (seen["proposed"], seen["lies"]) == (answer, answer)


def test_a_cached_answer_follows_the_rule_and_gpu_inputs_pass_the_cache(embedder):
    for inputs, answer in itertools.product(TYPES, TYPES):
        seen = embedder("cached", inputs, query=answer).check()
        assert (seen["proposed"], seen["lies"]) == (answer, answer)


@pytest.mark.parametrize(
    ("model", "options", "line"),
    [
        (
            "on_cpu",
            {},
            "made in CPU, proposed CPU (the allocator has no query callback), chosen CPU, "
            "not copied between devices",
        ),
        (
            "on_cpu",
            {"query": "GPU0"},
            "made in CPU, proposed GPU 0 (the query callback's answer), chosen GPU 0, copied",
        ),
        (
            "on_gpu",
            {"choice": "CPU_PINNED"},
            "made in GPU 0, proposed GPU 0 (the allocator has no query callback), "
            "chosen CPU_PINNED, " + ("mapped and not copied" if gpu.IS_INTEGRATED else "copied"),
        ),
        (
            "cpu_gpu",
            {"query": "CPU"},
            "made in GPU 0, proposed CPU (the query callback's answer), chosen CPU, copied",
        ),
    ],
)
def test_the_verbose_log_follows_each_output(embedder, model, options, line):
    log = embedder(model, **options).log
    for output in "OUTPUT0", "OUTPUT1":
        assert log.count(f"output '{output}' of model '{model}', 64 bytes: {line}\"") == gpu.ROUNDS


@needs_double
@pytest.mark.parametrize(
    ("model", "memory", "callers", "copies"),
    [
        ("on_cpu", "CPU_PINNED", 1, 0),
        ("on_cpu", "GPU0", 1, 4),
        ("on_gpu", "GPU0", 1, 0),
        ("on_gpu", "CPU", 1, 2),  # the engine copies the inputs itself
        ("gpu_gpu", "GPU0", 1, 2),  # only into the caller's buffers
        ("gpu_batch", "GPU0", 3, 4),
        ("gpu_batch", "CPU", 3, 2 / 3),  # each output is fetched once for all three
    ],
)
def test_tensors_are_copied_only_where_they_must_be(embedder, model, memory, callers, copies):
    trial = embedder(model, memory, query=memory, callers=callers)
    trial.check(twice if model == "gpu_gpu" else add_sub)
    assert trial.copies == pytest.approx(copies)


@needs_double
@pytest.mark.parametrize(("model", "callers"), [("on_cpu", 1), ("on_gpu", 1), ("gpu_batch", 3)])
def test_tensors_may_be_on_another_gpu(embedder, model, callers):
    assert embedder(model, "GPU1", query="GPU1", callers=callers).check()["lies"] == "GPU1"


def test_a_full_pool_only_moves_the_work_to_the_host(tmp_path):
    with Embedder(tmp_path, onnx_models(), gpu.variables(), pool_bytes=0) as run:
        trial = run("gpu_batch", "GPU0", callers=3)
        assert trial.check()["lies"] == "GPU0"
        assert "joins a batch on the host" in trial.log
        assert run("gpu_gpu", "GPU0").check(twice)["proposed"] == "CPU_PINNED"


@needs_double
def test_an_integrated_gpu_maps_instead_of_copying(tmp_path):
    with Embedder(tmp_path, onnx_models(), gpu.variables(integrated=True)) as run:
        trial = run("on_gpu", "CPU_PINNED", query="CPU_PINNED")
        assert trial.check()["lies"] == "CPU_PINNED"
        assert trial.copies == 0
        assert "chosen CPU_PINNED, mapped and not copied" in trial.log

        trial = run("gpu_cpu", "CPU_PINNED")
        trial.check(twice)
        assert trial.copies == 0

        trial = run("on_cpu", "GPU0", query="GPU0")  # cuMemAlloc's memory is not mapped
        trial.check()
        assert trial.copies == 4
