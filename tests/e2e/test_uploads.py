"""--allow-model-upload: what a load may bring to a server that lacks it."""

import json

import pytest
from tritonclient.utils import InferenceServerException

from harness import models

EXPLICIT = ["--model-control-mode=explicit", "--load-model=copier"]
PLACED = 'parameters { key: "table" value { string_value: "/srv/table" } }'


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(models.copier(config=PLACED), flags=EXPLICIT, program="whelk")


def upload(client):
    files = {"file:1/model.onnx": models.add_sub().onnx}
    client.load_model("sent", config='{"backend": "onnxruntime"}', files=files)


def load(server, **changes):
    config = server.get("/v2/models/copier/config").json() | changes
    return server.post(
        "/v2/repository/models/copier/load", {"parameters": {"config": json.dumps(config)}}
    )


def parameter(name, value):
    return {"parameters": {name: {"string_value": value}}}


def test_whelk_serve_takes_no_files(server):
    for client, status in ((server.http, "403"), (server.grpc, "StatusCode.PERMISSION_DENIED")):
        with pytest.raises(InferenceServerException, match="--allow-model-upload=true") as caught:
            upload(client)
        assert caught.value.status() == status


@pytest.mark.parametrize(
    ("program", "flags"),
    [("whelk", ["--allow-model-upload=true"]), ("tritonserver", []), ("trtserver", [])],
)
def test_files_are_taken_with_the_flag_or_as_triton(serve, program, flags):
    flags = [*EXPLICIT, "--strict-model-config=false", *flags]
    server = serve(models.copier(), flags=flags, program=program)
    upload(server.grpc)
    assert server.grpc.is_model_ready("sent")


@pytest.mark.parametrize(
    "changes",
    [
        {"backend": "../identity"},
        {"runtime": "/srv/library.so"},
        {"default_model_filename": "../../other/1/model.py"},
        {"cc_model_filenames": {"7.5": "/srv/model"}},
        {"modelOperations": {"opLibraryFilename": ["library.so"]}},
        {"model_repository_agents": {"agents": [{"name": "../agent"}]}},
        {
            "optimization": {
                "execution_accelerators": {
                    "cpu_execution_accelerator": [{"name": "a", "parameters": {"cache": "/srv"}}]
                }
            }
        },
        parameter("EXECUTION_ENV_PATH", "venv"),
        parameter("EXECUTION_ENV_PATH", "$$TRITON_MODEL_DIRECTORY/../venv"),
        parameter("table", "/srv/another"),
        parameter("other", "/srv/table"),
    ],
)
def test_a_config_may_not_lead_out_of_the_folder(server, changes):
    reply = load(server, **changes)
    assert reply.status == 403 and "outside the model's folder" in reply.error


def test_any_other_config_is_taken(server):
    assert load(server, instance_group=[{"kind": "KIND_CPU", "count": 2}]).status == 200
    config = server.get("/v2/models/copier/config").json()
    assert config["instance_group"][0]["count"] == 2
    inside = parameter("words", "$$TRITON_MODEL_DIRECTORY/words")["parameters"]
    assert load(server, parameters=config["parameters"] | inside).status == 200
    assert load(server, max_batch_size="many").status == 400
