"""What a repository may hold, what is served from it, and what is said when it cannot be."""

import numpy as np
import pytest

from harness import models, wire

HUNDRED = wire.inputs(INPUT0=np.array([100], np.int32))
ON_GPU = "instance_group { kind: KIND_GPU count: 1 }"


def assert_adds(server, model="add_sub"):
    assert server.infer(model, wire.add_sub_request()).outputs()["OUTPUT0"] == list(range(1, 17))


def index(server, **query):
    return server.post("/v2/repository/index", query).json()


def broken(name="broken"):
    model = models.add_sub(name)
    model.files["1/model.onnx"] = model.onnx[:40]
    return model


@pytest.mark.parametrize(
    ("policy", "served"),
    [
        ("", [10]),
        ("version_policy { latest { num_versions: 2 } }", [9, 10]),
        ("version_policy { all {} }", [1, 9, 10]),
        ("version_policy { specific { versions: [1, 9] } }", [1, 9]),
    ],
    ids=["default", "latest", "all", "specific"],
)
def test_version_policy(serve, policy, served):
    server = serve(models.versioned(versions=(1, 9, 10), config=policy))
    assert server.get("/v2/models/versioned").json()["versions"] == [str(v) for v in served]
    assert server.infer("versioned", HUNDRED).outputs() == {"OUTPUT0": [100 + served[-1]]}
    for version in (1, 9, 10):
        path = f"versioned/versions/{version}"
        assert (server.get(f"/v2/models/{path}/ready").status == 200) == (version in served)
        reply = server.infer(path, HUNDRED)
        if version in served:
            assert reply.outputs() == {"OUTPUT0": [100 + version]}
        else:
            assert reply.status == 404
            assert f"'versioned' version {version} is not found" in reply.error


def test_stray_folders_and_files_do_no_harm(serve, tmp_path):
    model = models.versioned(versions=(1,))
    for stray in (".ipynb_checkpoints", "backup", "007", "__pycache__"):
        model.files[f"{stray}/model.onnx"] = b"not a model"
    repository = models.repository(tmp_path / "models", model)
    for stray in (".git/objects", "lost+found", "..data", "__MACOSX"):
        (repository / stray).mkdir(parents=True)
    (repository / "README.md").write_text("Our models")
    (repository / ".DS_Store").write_bytes(b"\0")

    server = serve(flags=[f"--model-repository={repository}"])
    assert server.get("/v2/health/ready").status == 200
    assert index(server) == [{"name": "versioned", "version": "1", "state": "READY"}]


def test_files_from_windows(serve):
    model = models.classifier()
    for_windows = "\ufeff{}".format
    model.config = for_windows(model.config.replace("\n", "\r\n"))
    model.files["labels.txt"] = for_windows(model.files["labels.txt"].replace("\n", "\r\n"))
    body = wire.inputs(INPUT0=np.array([2, 1, 0, 0], np.float32))
    body["outputs"] = [{"name": "OUTPUT0", "parameters": {"classification": 2}}]
    assert serve(model).infer("classifier", body).outputs() == {
        "OUTPUT0": ["2.000000:0:limpet", "1.000000:1:whelk"]
    }


def test_links_are_followed(serve, tmp_path):
    repository = tmp_path / "models"
    repository.mkdir()
    (repository / "add_sub").symlink_to(models.add_sub().write(tmp_path / "elsewhere"))
    assert_adds(serve(flags=[f"--model-repository={repository}"]))


def test_several_repositories(serve, tmp_path):
    second = models.repository(tmp_path / "second", models.add_sub("other"))
    server = serve(models.add_sub(), flags=[f"--model-store={second}"], program="tritonserver")
    assert_adds(server)
    assert_adds(server, "other")


def test_a_model_without_a_config_completes_its_own(serve):
    server = serve(models.add_sub(config=None))
    config = server.get("/v2/models/add_sub/config").json()
    assert (config["platform"], config["max_batch_size"]) == ("onnxruntime_onnx", 4)
    assert "dynamic_batching" in config
    assert_adds(server)


def test_model_files_need_no_repository(serve, tmp_path):
    paths = [tmp_path / "sums.onnx", tmp_path / "sums-v1.2.onnx"]
    for path in paths:
        path.write_bytes(models.add_sub().onnx)
    server = serve(flags=paths)
    assert {entry["name"] for entry in index(server, ready=True)} == {"sums", "sums-v1.2"}
    assert_adds(server, "sums")
    assert_adds(server, "sums-v1.2/versions/1")


@pytest.mark.parametrize("content", [None, b"", b"<html>"], ids=["missing", "empty", "not ONNX"])
def test_a_bad_model_file_is_named_last(serve, tmp_path, content):
    path = tmp_path / "mine.onnx"
    if content is not None:
        path.write_bytes(content)
    assert str(path) in serve.failing(flags=[path]).last_line


def test_a_broken_model_in_a_repository_is_named_last(serve):
    ended = serve.failing(models.add_sub("a"), broken(), models.add_sub("z"))
    assert "broken/1/model.onnx" in ended.last_line


def test_a_missing_repository_is_named_last(serve, tmp_path):
    ended = serve.failing(flags=[f"--model-repository={tmp_path / 'absent'}"])
    assert str(tmp_path / "absent") in ended.last_line


def test_a_model_without_a_version_folder(serve):
    model = models.add_sub()
    model.files = {"model.onnx": model.onnx}
    last_line = serve.failing(model).last_line
    assert "add_sub" in last_line
    assert "version" in last_line


@pytest.mark.parametrize("strict", [True, False])
def test_the_rest_is_served_if_errors_are_allowed(serve, strict):
    flags = ["--exit-on-error=false", f"--strict-readiness={strict}"]
    server = serve(models.add_sub(), broken(), flags=flags)
    assert_adds(server)
    assert server.get("/v2/health/ready").status == (400 if strict else 200)
    assert server.get("/v2/models/broken/ready").status == 400
    assert "Request for unknown model: 'broken'" in server.infer("broken", HUNDRED).error
    assert [entry["name"] for entry in index(server, ready=True)] == ["add_sub"]
    (entry,) = [entry for entry in index(server) if entry["name"] == "broken"]
    assert entry["state"] == "UNAVAILABLE"
    assert "model.onnx" in entry["reason"]


@pytest.mark.parametrize("config", [None, 'platform: "tensorrt_plan"'], ids=["guessed", "stated"])
def test_a_tensorrt_plan_is_refused_with_the_way_forward(serve, config):
    last_line = serve.failing(models.Model("fast", config, {"1/model.plan": b"ptrt"})).last_line
    assert "fast" in last_line
    assert "tensorrt" in last_line.lower()
    assert "onnx" in last_line.lower()


def test_an_unknown_backend_is_named_with_the_known_ones(serve):
    model = models.add_sub()
    model.config = model.config.replace('"onnxruntime"', '"onnxruntme"')
    last_line = serve.failing(model).last_line
    assert "onnxruntme" in last_line
    assert "onnxruntime" in last_line


def test_a_model_that_asks_for_a_gpu_runs_on_the_cpu_and_says_so(serve):
    server = serve(models.add_sub(config=ON_GPU), models.add_sub("modest"))
    assert_adds(server)
    (warning,) = [line for line in server.log.splitlines() if line[:1] == "W" and "GPU" in line]
    assert "add_sub" in warning
    assert server.metric("whelk_model_gpu_fallback", model="add_sub") == 1


def test_require_gpu_makes_that_an_error(serve):
    last_line = serve.failing(models.add_sub(config=ON_GPU), flags=["--require-gpu"]).last_line
    assert "add_sub" in last_line
    assert "GPU" in last_line
    assert_adds(serve(models.add_sub(), flags=["--require-gpu"]))


@pytest.mark.parametrize("program", ["whelk", "triton"])
@pytest.mark.parametrize(
    ("config", "files", "status"),
    [
        ("nme: 3", {"1/model.onnx": b""}, 200),
        ('backend: "onnxruntime"', {}, 400),
        ('backend: "onnxruntime"', {"1/model.onnx": b"broken"}, 400),
    ],
    ids=["bad config", "no version", "bad version"],
)
def test_a_bad_or_missing_version_spoils_readiness_but_a_bad_config_does_not(
    serve, program, config, files, status
):
    broken = models.Model("broken", config, files)
    server = serve(models.add_sub(), broken, program=program, flags=["--exit-on-error=false"])
    assert server.get("/v2/health/ready").status == status
    assert server.get("/v2/models/broken/ready").status == 400
    assert server.get("/v2/models/add_sub/ready").status == 200
