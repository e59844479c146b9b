"""An ensemble that cannot work fails at load, and says where and why."""

import json

import pytest

from harness import models, repeat
from harness.ensembles import copy, ensemble, step
from harness.models import Tensor


def tensors(names, datatype="INT32", dims=(16,)):
    return [Tensor(name, datatype, dims) for name in names.split()]


def x_to_y(*steps, **options):
    return (tensors("x"), tensors("y"), *steps), options


def streams(outputs, *steps):
    return (tensors("x", dims=(1,)), tensors(outputs, dims=(1,)), *steps), {"max_batch_size": 0}


MISTAKES = {
    "type": (
        x_to_y(copy("ints", "x", "t"), copy("floats", "t", "u"), copy("ints", "u", "y")),
        "in ensemble type, ensemble tensor t: inconsistent data type: TYPE_INT32 is inferred from "
        "model ints while TYPE_FP32 is inferred from model floats. Step 1 maps it to input",
    ),
    "shape": (
        x_to_y(copy("short", "x", "y")),
        "ensemble tensor x: inconsistent shape: [-1,16] is inferred from model shape while [-1,4] "
        "is inferred from model short. Step 0",
    ),
    "hidden_shape": (
        (
            (
                tensors("x"),
                tensors("y z", dims=(-1,)),
                copy("any", "t", "y"),
                copy("short", "t", "z"),
                copy("ints", "x", "t"),
            ),
            {},
        ),
        "ensemble tensor t: inconsistent shape: [-1,16] is inferred from model ints while [-1,4] "
        "is inferred from model short. Step 1",
    ),
    "misspelt_input": (
        x_to_y(step("ints", "INPUT_0=x", "OUTPUT0=y")),
        "ensemble tensor x is mapping to non-existing input INPUT_0 in model ints. In the maps of "
        "step 0, each key is the model's name for a tensor and each value the ensemble's; did you "
        "mean 'INPUT0'?",
    ),
    "misspelt_output": (
        x_to_y(step("ints", "INPUT0=x", "result=y")),
        "ensemble tensor y is mapped from non-existing output result in model ints",
    ),
    "unmapped": (
        x_to_y(step("add_sub", "INPUT0=x", "OUTPUT0=y")),
        "input INPUT1 in model add_sub is not mapped to any ensemble tensors. Add it to the "
        "input_map of step 0",
    ),
    "batch": (
        x_to_y(copy("ints", "x", "y"), max_batch_size=9),
        "allows maximum batch size 9, but it contains model ints which only allows maximum batch "
        "size to be 8",
    ),
    "cycle": (
        x_to_y(step("add_sub", "INPUT0=x INPUT1=u", "OUTPUT0=y OUTPUT1=t"), copy("ints", "t", "u")),
        "the steps form a cycle",
    ),
    "unproduced": (
        x_to_y(step("add_sub", "INPUT0=x INPUT1=t", "OUTPUT0=y")),
        "'t', is not connected; it is no input of the ensemble and no step writes it",
    ),
    "unused": (
        x_to_y(copy("ints", "x", "y"), copy("ints", "x", "t")),
        "ensemble tensor 't' is unused",
    ),
    "overwritten": (
        x_to_y(copy("ints", "x", "y"), copy("ints", "y", "x")),
        "ensemble tensor 'x' is an input of ensemble 'overwritten', so the step of model 'ints' "
        "cannot write it",
    ),
    "two_streams": (
        streams(
            "y",
            step("repeat", "IN=x", "OUT=l"),
            step("repeat", "IN=x", "OUT=r"),
            step("add_one", "INPUT0=l INPUT1=r", "OUTPUT0=y"),
        ),
        "step of model 'add_one' receives inputs originated from different decoupled models: 'l' "
        "comes with each response of step 0 (model repeat), but 'r' comes with each response of "
        "step 1 (model repeat)",
    ),
    "half_a_stream": (
        streams(
            "y z",
            step("repeat", "IN=x", "OUT=y"),
            step("add_one", "INPUT0=x INPUT1=x", "OUTPUT0=z"),
        ),
        "but 'z' comes once for each request",
    ),
}
LACKING = {
    "absent": x_to_y(copy("nowhere", "x", "y")),
    "no_version": x_to_y(step("ints", "INPUT0=x", "OUTPUT0=y", version=0)),
    "itself": x_to_y(step("itself", "x=x", "y=y")),
    "hen": x_to_y(step("egg", "x=x", "y=y")),
    "egg": x_to_y(step("hen", "x=x", "y=y")),
}


def build(name, recipe):
    arguments, options = recipe
    return ensemble(name, *arguments, **options)


@pytest.fixture(scope="module")
def server(serve_module):
    claim = "model_transaction_policy { decoupled: true }"
    return serve_module(
        models.identity("INT32", (16,), "ints", max_batch_size=8),
        models.identity("INT32", (4,), "short", max_batch_size=8),
        models.identity("INT32", (-1,), "any", max_batch_size=8),
        models.identity("FP32", (16,), "floats", max_batch_size=8),
        models.add_sub(),
        models.add_sub("add_one", dims=(1,), max_batch_size=0),
        repeat.model(),
        *(build(name, recipe) for name, (recipe, _) in MISTAKES.items()),
        *(build(name, recipe) for name, recipe in LACKING.items()),
        build("claims", x_to_y(copy("ints", "x", "y"), config=claim)),
        build("inner", x_to_y(copy("ints", "x", "y"))),
        build("outer", x_to_y(step("inner", "x=x", "y=y"))),
        flags=["--model-control-mode=explicit"],
    )


def refusal(server, name, body=None):
    reply = server.post(f"/v2/repository/models/{name}/load", body)
    assert reply.status == 400, reply.body
    return reply.error


@pytest.mark.parametrize("name", MISTAKES)
def test_the_message_names_the_step_the_tensor_and_the_line(server, name):
    message = refusal(server, name)
    assert MISTAKES[name][1] in message
    assert f"{name}/config.pbtxt:" in message
    assert server.get(f"/v2/models/{name}/ready").status != 200


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent", "'nowhere'"),
        ("no_version", "-1 is the latest"),
        ("itself", "circular dependency"),
        ("hen", "circular dependency"),
    ],
)
def test_a_member_that_cannot_be_had(server, name, words):
    assert words in refusal(server, name)


def test_a_reload_cannot_close_a_circle(server):
    assert server.post("/v2/repository/models/outer/load").status == 200
    config = server.get("/v2/models/outer/config").json() | {"name": "inner"}
    config["ensemble_scheduling"]["step"][0]["model_name"] = "outer"
    message = refusal(server, "inner", {"parameters": {"config": json.dumps(config)}})
    assert "circular dependency" in message
    assert server.get("/v2/models/outer/ready").status == 200


def test_only_a_member_makes_an_ensemble_decoupled(server):
    assert server.post("/v2/repository/models/claims/load").status == 200
    server.wait_for_log("model 'claims': model_transaction_policy has no effect")
    config = server.get("/v2/models/claims/config").json()
    assert config["model_transaction_policy"] == {"decoupled": False}
