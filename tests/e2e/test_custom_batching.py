"""Custom batching strategies. That of backends/volume.c lets a batch hold four numbers."""

import shutil

import pytest

from harness import models
from harness.line import MODEL, Line
from harness.spy import library

BATCHING = "dynamic_batching {}"
USUAL = "batchstrategy.so"


def named(path):
    return f'parameters {{ key: "TRITON_BATCH_STRATEGY_PATH" value {{ string_value: "{path}" }} }}'


def with_strategy(model, path=USUAL, name="volume"):
    model.files[path] = library(name)
    return model


def test_the_strategy_ends_batches_and_strands_no_request(serve, gate):
    line = Line(serve(with_strategy(gate.model(MODEL, BATCHING))), gate)
    line.occupy()
    for name, rows in {"a": 2, "b": 2, "c": 1, "huge": 5, "d": 1, "bad": 1, "e": 1, "f": 3}.items():
        line.queue(name, shape=(rows, 1))
    assert line.drain() == [["a", "b"], ["c"], ["huge"], ["d"], ["bad"], ["e", "f"]]
    assert "Custom batching include function failed for model held: " in line.server.log


def test_a_batch_that_it_ends_does_not_wait(serve, gate):
    config = "dynamic_batching { max_queue_delay_microseconds: 3600000000 }"
    line = Line(serve(with_strategy(gate.model(MODEL, config))), gate)
    line.run("huge", shape=(5, 1)).answer()
    line.queue("a", shape=(3, 1))
    line.send("b", shape=(2, 1))
    assert gate.next().ids == ["a"]


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    root = tmp_path_factory.mktemp("strategies")
    shutil.copy(library("volume"), root / "stray.so")
    (root / "backends" / "identity").mkdir(parents=True)
    shutil.copy(library("volume"), root / "backends" / "identity" / USUAL)
    for backend in ("identity", "onnxruntime"):
        (root / "backends" / backend).mkdir(exist_ok=True)
        for path in (library("volume").parents[2] / "backends" / backend).iterdir():
            (root / "backends" / backend / path.name).symlink_to(path)

    def model(name, config="", scheduler=BATCHING):
        return models.add_sub(name, config=f"{scheduler} {config}")

    shared = model("shared")
    shared.config = shared.config.replace("onnxruntime", "identity")
    repository = models.repository(
        root / "models",
        with_strategy(with_strategy(model("versioned")), f"1/{USUAL}"),
        with_strategy(with_strategy(model("relative", named("lib/own.so"))), "lib/own.so"),
        with_strategy(model("absolute", named(root / "models/absolute/own.so")), "own.so"),
        shared,
        model("absent", named("nothing.so")),
        model("stray", named(root / "stray.so")),
        model("climbing", named(root / "models/climbing/../../stray.so")),
        with_strategy(model("half"), name="half_strategy"),
        with_strategy(model("unfit")),
        with_strategy(model("text", named("config.pbtxt"))),
        with_strategy(model("stateful", named(USUAL), "sequence_batching {}")),
        with_strategy(model("empty"), name="repeat"),
        with_strategy(models.identity(name="single", config=named(USUAL))),
    )
    flags = [f"--model-repository={repository}", f"--backend-directory={root / 'backends'}"]
    return serve_module(flags=[*flags, "--exit-on-error=false"])


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("versioned", f"models/versioned/1/{USUAL}"),
        ("relative", "models/relative/lib/own.so"),
        ("absolute", "models/absolute/own.so"),
        ("shared", f"backends/identity/{USUAL}"),
    ],
)
def test_where_it_is_found(server, model, path):
    assert f"/{path} for model {model}" in server.log
    assert server.http.is_model_ready(model)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("absent", "Batching library path not found: nothing.so"),
        ("stray", "Batching library path escapes model repository"),
        ("climbing", "Batching library path escapes model repository"),
        ("half", "functions for model half: it lacks TRITONBACKEND_ModelBatcherInitialize"),
        ("unfit", "no volume (from the batching strategy "),
        ("text", "unable to load shared library"),
        ("stateful", "TRITON_BATCH_STRATEGY_PATH cannot be specified with sequence batcher"),
    ],
)
def test_what_fails_the_load(server, model, cause):
    (entry,) = (each for each in server.http.get_model_repository_index() if each["name"] == model)
    assert cause in entry["reason"]


def test_one_without_effect_is_reported(server):
    assert f"empty/{USUAL} has no effect" in server.log
    assert "TRITON_BATCH_STRATEGY_PATH has no effect: it needs dynamic_batching" in server.log
