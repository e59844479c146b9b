"""Loading and unloading on request: what is served afterwards, and what the server says of it."""

import json
import os

import numpy as np
import onnx
import pytest
from tritonclient.utils import InferenceServerException

from harness import models, wire
from harness.live import ZERO, Live, adder, adder_file, chain
from harness.waiting import wait_until

ALL = "version_policy { all {} }"
ONNX = {"backend": "onnxruntime", "max_batch_size": 0}


@pytest.fixture(scope="module")
def shared(serve_module, tmp_path_factory):
    return Live.start(serve_module, tmp_path_factory.mktemp("live"))


@pytest.fixture
def live(shared):
    """Each test has names of its own, and leaves nothing loaded."""
    yield shared
    for row in shared.server.post("/v2/repository/index").json():
        shared.unload(row["name"])
    assert shared.is_ready
    wait_until(lambda: not any(shared.temporary.iterdir()), "the temporary folders to go")


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_models_life(live, protocol):
    client, name = getattr(live.server, protocol), f"life_{protocol}"
    live.put(adder(name, 7))
    assert live.index(name) == [{}]
    assert live.server.infer(name, ZERO).error.endswith(f"'{name}' is not found")

    client.load_model(name)
    assert live.index(name) == [{"version": "1", "state": "READY"}]
    assert live.ask(name) == 7

    client.unload_model(name)
    assert not client.is_model_ready(name)
    assert live.server.infer(name, ZERO).error.endswith(
        "no available versions: it has been unloaded"
    )
    assert "is not at ready state" in live.server.infer(f"{name}/versions/1", ZERO).error
    unloaded = [{"version": "1", "state": "UNAVAILABLE", "reason": "unloaded"}]
    wait_until(lambda: live.index(name) == unloaded, "the model to go")
    assert live.server.post("/v2/repository/index", {"ready": True}).json() == []
    assert live.is_ready

    client.unload_model(name)
    live.remove(name)
    assert live.index(name) == []
    with pytest.raises(InferenceServerException, match="failed to poll from model repository"):
        client.load_model(name)


def test_only_the_versions_that_changed_load_again(live):
    live.put(adder("parts", 1, 2, config=ALL))
    live.load("parts")
    live.load("parts")
    live.write("parts/.editor-swap", "")
    live.write("parts/__pycache__/x.pyc", "")
    live.load("parts")
    assert live.loads("parts") == [1, 2]

    live.write("parts/2/model.onnx", adder_file(20))
    live.write("parts/3/model.onnx", adder_file(30))
    live.load("parts")
    assert live.loads("parts")[2:] == [2, 3]
    assert [live.ask(f"parts/versions/{version}") for version in (1, 2, 3)] == [1, 20, 30]

    live.write("parts/labels.txt", "any version may read this")
    live.load("parts")
    assert live.loads("parts")[4:] == [1, 2, 3]


def test_an_older_file_that_is_put_back_is_loaded(live):
    live.put(adder("back", 2))
    live.load("back")
    path = live.repository / "back/1/model.onnx"
    live.write(path, adder_file(1))
    os.utime(path, (1, 1))
    live.load("back")
    assert live.ask("back") == 1


def test_links_that_lead_in_circles_do_no_harm(live):
    live.put(adder("loops", 1))
    for name in "abcd":
        (live.repository / "loops/1" / name).symlink_to("..")
    live.load("loops")
    assert live.ask("loops") == 1


def test_a_new_version_policy_keeps_the_versions_that_it_shares(live):
    live.put(adder("policy", 1, 2, 3, config="version_policy { specific { versions: [1, 2] } }"))
    live.load("policy")
    config = adder("policy", config="version_policy { latest { num_versions: 2 } }").config
    live.write("policy/config.pbtxt", config)
    live.load("policy")
    assert live.loads("policy") == [1, 2, 3]
    live.wait_for_states("policy", {"1": "unloaded", "2": "READY", "3": "READY"})
    shown = live.server.get("/v2/models/policy/versions/2/config").json()
    assert shown["version_policy"] == {"latest": {"num_versions": 2}}


def test_other_instance_groups_need_no_reload(live):
    live.put(adder("groups", 1))
    for count in (1, 3, 2):
        config = adder("groups", config=f"instance_group {{ count: {count} }}").config
        live.write("groups/config.pbtxt", config)
        live.load("groups")
        assert live.ask("groups") == 1
        assert live.status("groups")[0]["instances"][0]["count"] == count
    assert live.loads("groups") == [1]
    live.server.wait_for_statistics("groups", lambda seen: seen["inference_count"] == 3)


@pytest.mark.parametrize(
    ("name", "path", "content", "words"),
    [
        ("torn", "1/model.onnx", b"torn", "load failed for model 'torn': version 1 is at UNAVAIL"),
        ("newer", "3/model.onnx", b"torn", "load failed for model 'newer': version 3 is at UNAVA"),
        ("typo", "config.pbtxt", "max_batch: 1", "failed to poll from model repository: failed"),
    ],
)
def test_a_reload_that_fails_changes_nothing(live, name, path, content, words):
    live.put(adder(name, 1, 2, config=ALL))
    live.load(name)
    live.write(f"{name}/2/model.onnx", adder_file(20))
    live.write(f"{name}/{path}", content)
    assert words in live.refusal(name)
    assert (live.ask(f"{name}/versions/1"), live.ask(name)) == (1, 2)
    assert live.is_ready
    assert path in live.status(name)[0]["load_error"]

    live.put(adder(name, 10))
    live.load(name)
    assert live.ask(name) == 10
    assert not any("load_error" in row for row in live.status(name))


def test_a_failed_load_spoils_readiness_until_it_is_mended_or_unloaded(live):
    live.put(adder("bad", 1, 2, config=ALL))
    live.write("bad/2/model.onnx", b"torn")
    for _ in range(2):
        assert "load failed for model 'bad'" in live.refusal("bad")
        assert live.ask("bad") is None
        assert not live.is_ready
    assert "2/model.onnx" in live.states("bad")["2"]
    live.unload("bad")
    assert live.is_ready
    assert "2" not in live.states("bad")


@pytest.mark.parametrize("folder", ["01", "-1", "+1", "v1", "1.0"])
def test_a_folder_that_is_no_version_is_named_with_the_rule(live, folder):
    model = adder("numbers", 1)
    model.files = {f"{folder}/model.onnx": model.onnx}
    live.put(model)
    message = live.refusal("numbers")
    assert f"'{folder}' cannot be one" in message
    assert "a whole number with no sign or leading zero" in message
    assert f"ignore version directory '{folder}' which" in live.server.log


def test_a_model_without_a_version_hears_the_cure_for_its_case(live):
    live.put(adder("none", 1, config="version_policy { latest {} }"), chain("bare", "none"))
    live.remove("bare/1")
    assert "num_versions is 0" in live.refusal("none")
    assert "An ensemble needs one too, which may be empty" in live.refusal("bare")


def test_a_runtime_that_is_not_there_is_named_as_the_cause(live):
    live.put(adder("exotic", 1, config='runtime: "foo"'))
    assert "The config's 'runtime' names foo" in live.refusal("exotic")


def test_a_count_and_a_priority_that_mean_nothing_are_reported(live):
    config = "instance_group { count: -1 } dynamic_batching { default_priority_level: 2 }"
    live.put(adder("odd", 1, config=config))
    live.load("odd")
    for setting in ("instance_group.count", "default_priority_level"):
        live.server.wait_for_log(f"model 'odd': {setting} has no effect")


def test_status_says_what_runs_where(live):
    live.put(adder("where", 1, config='instance_group { name: "g" kind: KIND_GPU count: 3 }'))
    live.load("where")
    (row,) = live.status("where")
    assert row.pop("engine").startswith("ONNX Runtime 1.")
    assert row.pop("load_seconds") > 0
    assert row.pop("memory_bytes") > 0
    assert row == {
        "name": "where",
        "version": "1",
        "state": "READY",
        "backend": "onnxruntime",
        "instances": [{"name": "g", "device": "CPU", "count": 3}],
        "asked_for_gpu": True,
    }


# Overrides


def test_a_config_that_came_with_a_load_holds_until_the_files_change(live):
    live.put(adder("chosen", 1, 2))
    live.load("chosen", ONNX | {"version_policy": {"specific": {"versions": [1]}}})
    assert live.ask("chosen") == 1
    assert "Invalid config override" in live.refusal("chosen", {"max_batch": 1})
    live.load("chosen")
    assert live.ask("chosen") == 1
    live.write("chosen/config.pbtxt", adder("chosen").config)
    live.load("chosen")
    assert live.ask("chosen") == 2


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_files_that_came_with_a_load_replace_the_folder(live, protocol):
    client = getattr(live.server, protocol)
    live.put(adder("sent", 1, 2))
    for name in ("sent", "sent_new"):
        for amount in (5, 6):
            client.load_model(
                name, config=json.dumps(ONNX), files={"file:1/model.onnx": adder_file(amount)}
            )
            assert live.ask(name) == amount
    assert live.states("sent_new") == {"1": "READY"}
    wait_until(lambda: len(list(live.temporary.iterdir())) == 2, "the replaced folders to go")

    client.load_model("sent")
    assert live.ask("sent") == 2
    client.unload_model("sent_new")
    live.wait_for_states("sent_new", {})


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        (["../outside"], "must stay within model directory"),
        (["1/../../outside"], "must stay within model directory"),
        (["/../outside"], "must stay within model directory"),
        (["{temporary}/outside", "/1/model.onnx"], "version 1 is at UNAVAILABLE state"),
        ([""], "must name a file"),
        (["1/"], "must name a file"),
        (["1", "1/model.onnx"], "in its way"),
        (["1/model.onnx", "1/./model.onnx"], "in its way"),
        (["1/model.onnx"], "version 1 is at UNAVAILABLE state"),
    ],
)
def test_files_that_cannot_be_a_model_leave_nothing_behind(live, paths, words):
    files = {path.format(temporary=live.temporary): b"x" for path in paths}
    assert words in live.refusal("refused", ONNX, files)
    assert list(live.temporary.iterdir()) == []


def test_a_file_name_that_is_too_long_has_the_status_that_clients_expect(live):
    reply = live.try_load("refused", ONNX, {"x" * 256: b"x"})
    assert reply.status == 500
    assert "failed to poll from model repository" in reply.error
    assert reply.error.endswith("File name too long")


def test_parameters_that_make_no_sense(live):
    live.put(adder("asked", 1))
    assert "'config' must be specified" in live.refusal("asked", files={"1/model.onnx": b"x"})
    assert "directory name must equal" in live.refusal("asked", ONNX | {"name": "other"})
    with pytest.raises(InferenceServerException, match="nrecognized load parameter"):
        live.server.grpc.load_model("asked", files={"files:1/model.onnx": b"x"})
    assert live.ask("asked") is None


@pytest.mark.parametrize("name", ["..", ".", "../beside", "a/b", " ", "x" * 256])
def test_a_name_stays_in_the_repository(live, name):
    if not (live.repository.parent / "beside").exists():
        adder("beside", 1).write(live.repository.parent)
    for files in (None, {"file:1/model.onnx": adder_file(1)}):
        with pytest.raises(InferenceServerException, match=r"invalid model name|cannot be empty"):
            live.server.grpc.load_model(name, config=json.dumps(ONNX), files=files)


def test_a_misspelt_name_is_recognized_among_many(serve):
    names = [f"{letter * 4}_{kind}" for letter in "abcdefghijklmnopqrst" for kind in ("x", "wide")]
    files = {"1/.keep": b""}
    server = serve(*(models.Model(name, 'backend: "identity"', files) for name in names))
    for letter in "akt":
        error = server.infer(f"{letter * 4}_wid", ZERO).error
        assert error.endswith(f"did you mean '{letter * 4}_wide'?")


# Ensembles


def test_an_ensemble_brings_its_members_and_may_take_them_along(live):
    live.put(adder("own", 1), adder("common", 10), adder("named", 100))
    live.put(chain("inner", "own", "common"), chain("outer", "inner", "named"))
    live.put(chain("rival", "common"))
    live.load("outer")
    assert live.ask("outer") == 111
    live.load("named")
    live.load("rival")

    live.unload("outer")
    assert live.ask("inner") == 11
    live.load("outer")
    live.unload("outer", unload_dependents=True)
    answers = {name: live.ask(name) for name in ("outer", "inner", "own", "common", "named")}
    assert answers == {"outer": None, "inner": None, "own": None, "common": 10, "named": 100}


def test_an_ensemble_follows_its_members(live):
    live.put(adder("leaf", 1), chain("twig", "leaf"), chain("bough", "twig"))
    live.load("bough")
    live.write("leaf/config.pbtxt", adder("leaf", config="instance_group { count: 1 }").config)
    live.load("bough")
    assert live.loads("twig") == [1]
    live.put(adder("leaf", 2))
    live.load("leaf")
    assert live.ask("bough") == 2

    live.unload("leaf")
    assert not live.server.http.is_model_ready("bough")
    live.wait_for_states("twig", {"1": "unloaded"})
    assert "'leaf'" in live.status("twig")[0]["load_error"]
    assert live.is_ready
    live.load("leaf")
    assert live.ask("bough") == 2

    live.put(models.identity("FP32", name="leaf"))
    live.load("leaf")
    assert not live.server.http.is_model_ready("bough")
    assert "FP32" in live.status("twig")[0]["load_error"]

    live.unload("bough")
    live.put(adder("leaf", 3))
    live.load("leaf")
    assert (live.ask("twig"), live.ask("bough")) == (3, None)


def test_an_ensemble_says_why_its_member_failed(live):
    live.put(adder("cracked", 1), chain("needy", "cracked"), chain("lonely", "nobody"))
    live.write("cracked/1/model.onnx", b"torn")
    assert "cracked/1/model.onnx" in live.refusal("needy")
    assert "'nobody' is not found" in live.refusal("lonely")


def test_a_config_that_was_refused_does_not_choose_the_members_of_the_next_load(live):
    live.put(adder("proper", 1), chain("retried", "proper"))
    ports = {
        side: [{"name": f"{side.upper()}0", "data_type": "TYPE_INT32", "dims": [1]}]
        for side in ("input", "output")
    }
    step = {"model_name": "nobody", "model_version": -1}
    step |= {"input_map": {"INPUT0": "INPUT0"}, "output_map": {"OUTPUT0": "OUTPUT0"}}
    config = {"platform": "ensemble", **ports, "ensemble_scheduling": {"step": [step]}}
    assert "'nobody' is not found" in live.refusal("retried", config)
    live.load("retried")
    assert live.ask("retried") == 1


def test_an_ensemble_uses_a_member_that_was_uploaded(live):
    live.put(adder("shadowed", 1), chain("mixed", "shadowed", "only_sent"))
    live.load("shadowed", ONNX, {"1/model.onnx": adder_file(20)})
    live.load("only_sent", ONNX, {"1/model.onnx": adder_file(300)})
    live.load("mixed")
    assert live.ask("mixed") == 320


def test_ensembles_cannot_contain_each_other(live):
    live.put(chain("hen", "egg"), chain("egg", "hen"))
    assert "circular dependency between ensembles" in live.refusal("hen")

    live.put(adder("seed", 1), chain("egg", "seed"))
    live.load("hen")
    live.put(chain("egg", "hen"))
    assert "circular dependency between ensembles" in live.refusal("egg")
    assert live.ask("hen") == 1


# The start


@pytest.mark.parametrize(
    ("names", "served"), [(["both", "both"], "a b both"), (["c"], "c"), (["*"], "a b both c")]
)
def test_models_to_load_at_the_start(serve, tmp_path, names, served):
    initial = [adder("a", 1), adder("b", 2), adder("c", 3), chain("both", "a", "b")]
    live = Live.start(serve, tmp_path, *initial, flags=[f"--load-model={name}" for name in names])
    ready = live.server.post("/v2/repository/index", {"ready": True}).json()
    assert [row["name"] for row in ready] == served.split()


@pytest.mark.parametrize(
    ("names", "words"),
    [(["a", "*"], "must be the ONLY"), (["a", "b"], "'b': model not found in any model repos")],
)
def test_models_that_cannot_be_loaded_at_the_start(serve, names, words):
    flags = ["--model-control-mode=explicit", *(f"--load-model={name}" for name in names)]
    assert words in serve.failing(adder("a", 1), flags=flags).last_line


def test_another_config_by_its_name(serve, tmp_path):
    flags = ["--model-config-name=old", "--load-model=m"]
    live = Live.start(serve, tmp_path, adder("m", 1, 2), flags=flags)
    first = adder("m", config="version_policy { specific { versions: 1 } }").config
    live.write("m/configs/old.pbtxt", first)
    live.load("m")
    assert live.ask("m") == 1
    live.remove("m/configs")
    live.load("m")
    assert live.ask("m") == 2


def test_the_other_modes_refuse_the_calls(serve):
    server = serve(adder("m", 1))
    for action in ("load", "unload"):
        reply = server.post(f"/v2/repository/models/m/{action}")
        assert reply.status == 503
        assert "explicit model load / unload is not allowed if polling is enabled" in reply.error
        assert "--model-control-mode=explicit" in reply.error


@pytest.mark.parametrize(
    "fields",
    [
        {"default_model_filename": "../../neighbour/1/model.onnx"},
        {"output": [{"name": "OUTPUT0", "label_filename": "../neighbour/config.pbtxt"}]},
    ],
)
def test_a_config_that_came_with_a_load_names_no_file_outside_the_model(live, fields):
    with pytest.raises(InferenceServerException, match="must stay within model directory"):
        live.server.http.load_model("curious", config=json.dumps(ONNX | fields))


def test_new_external_data_may_be_written_over_that_of_a_model_that_serves(live, tmp_path):
    def files(amount):
        weights = {name: np.full(4096, amount, np.int64) for name in ("near", "far")}
        nodes = [models.node("Gather", f"{name} INPUT0", f"{name}_row") for name in weights]
        nodes.append(models.node("Add", "near_row far_row", "OUTPUT0"))
        sides = ([models.Tensor(name, "INT64", (1,))] for name in ("INPUT0", "OUTPUT0"))
        model = models.onnx_model("outside", nodes, *sides, weights=weights)
        folder = tmp_path / str(amount)
        folder.mkdir()
        onnx.save(
            onnx.load_from_string(model.onnx),
            folder / "model.onnx",
            save_as_external_data=True,
            all_tensors_to_one_file=False,
        )
        return {f"outside/1/{path.name}": path.read_bytes() for path in folder.iterdir()}

    def ask():
        reply = live.server.infer("outside", wire.inputs(INPUT0=np.array([4000])))
        return reply.outputs()["OUTPUT0"]

    def write_in_place(contents):
        for name, content in contents.items():
            (live.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (live.repository / name).write_bytes(content)

    write_in_place(files(1))
    live.load("outside")
    write_in_place({"outside/1/near": b"", "outside/1/far": b""})
    assert ask() == [2]
    with pytest.raises(InferenceServerException, match="load failed for model 'outside'"):
        live.server.http.load_model("outside")
    write_in_place(files(5))
    assert ask() == [2]
    live.load("outside")
    assert ask() == [10]
