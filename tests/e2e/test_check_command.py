"""whelk check: all problems with their places, whelk serve's verdict, and configs that load."""

import hashlib
import json
import os
import re
import shutil
import socket

import pytest

from harness import models
from harness.ensembles import ensemble, step
from harness.models import Model, Tensor, repository
from harness.server import run

MODES = pytest.mark.parametrize("mode", [(), ("--skip-load",)], ids=["load", "skip-load"])
ROW = Tensor("x", "INT32", (16,))
SUM = Tensor("y", "INT32", (16,))


def check(*arguments, **options):
    return run("whelk", "check", *arguments, **options)


class Report:
    def __init__(self, *arguments):
        result = check("--json", *arguments)
        self.status = result.returncode
        self.json = json.loads(result.stdout)
        assert self.status == (self.json["errors"] > 0), result.stderr
        self.ok = {model["name"]: model["ok"] for model in self.json["models"]}

    def expect(self, model, *rows):
        """Each row is a severity, a line or a file's name, and a pattern. There are no others."""
        found = [item for item in self.json["findings"] if item["model"] == model]
        seen = [
            (item["severity"], item.get("line") or os.path.basename(item["path"] or ""))
            for item in found
        ]
        assert seen == [row[:2] for row in rows], json.dumps(found, indent=1)
        for item, (*_, pattern) in zip(found, rows, strict=True):
            assert re.search(pattern, item["message"]), item["message"]
            assert "line" not in item or item["path"].endswith(".pbtxt")


def add_sub(name, config, **files):
    return Model(name, config, {"1/model.onnx": models.add_sub().onnx} | files)


def doubler(name, member, inputs="INPUT0=x INPUT1=x", outputs="OUTPUT0=y", version=-1):
    return ensemble(name, [ROW], [SUM], step(member, inputs, outputs, version), max_batch_size=4)


MANY = """\
backend: "onnxruntime"
max_batchsize: 8
input { name: "INPUT0" data_type: INT32 dims: [16,] }
input { name: "INPUT1" data_type: TYPE_FP32 dims: 16 }
output { name: "OUTPUT0" data_type: TYPE_INT32 dims: 0 }
output { name: "OUTPUT1" data_type: TYPE_INT32 dims: 16 label_filename: "labels.txt" }
dynamic_batching { preferred_batch_size: 16 priority_levels: 2 }
instance_group { kind: KIND_GPU }
optimization { eager_batching: true }
model_warmup { name: "w" batch_size: 1 inputs { key: "INPUT0" value {
  data_type: TYPE_INT32 dims: 16 input_data_file: "first" } } }
colour { of: "sand" }
"""
SYNTAX = """\
max_batch_size: "8"
input { name: INPUT0 data_type: TYPE_SAND }
backend: "onnxruntime"
backend: "identity"
"""
UNCLOSED = """\
dynamic_batching {
max_batch_size: 8
backend: "onnxruntime"
"""
MISMATCHED = """\
max_batch_size: 8
input { name: "INPUT0" data_type: TYPE_INT32 dims: 15 }
input { name: "INPUT1" data_type: TYPE_INT32 dims: 16 }
output { name: "OUTPUT0" data_type: TYPE_INT64 dims: 16 }
output { name: "OUTPUT_1" data_type: TYPE_INT32 dims: 16 }
"""
STATEFUL = """\
backend: "identity"
input { name: "INPUT0" data_type: TYPE_INT32 dims: 1 }
output { name: "OUTPUT0" data_type: TYPE_INT32 dims: 1 }
sequence_batching {
  state { input_name: "A" output_name: "B" data_type: TYPE_INT32 dims: [1, 1]
    initial_state { name: "a" data_type: TYPE_INT32 dims: 1 zero_data: true } }
  state { input_name: "C" output_name: "D" data_type: TYPE_INT32 dims: 1
    initial_state { name: "c" data_type: TYPE_INT32 dims: 1 data_file: "start" } }
}
"""
UNLIKE_TRITON = """\
backend: "identity"
sequence_batching {
  state { input_name: "A" output_name: "a" data_type: TYPE_INT32 dims: 1 }
  state { input_name: "B" output_name: "b" data_type: TYPE_INT32 dims: -1
    use_same_buffer_for_input_output: true use_growable_memory: true
    initial_state { name: "b" data_type: TYPE_INT32 dims: 0 zero_data: true } }
  state { input_name: "C" output_name: "c" data_type: TYPE_STRING dims: 1
    initial_state { name: "c" data_type: TYPE_STRING dims: 1 data_file: "start" } }
}
"""
RESET = """\
backend: "identity"
sequence_batching {
  state { input_name: "A" output_name: "a" data_type: TYPE_INT32 dims: 1 }
  control_input { name: "R" control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } }
}
"""
AGENTS = """\
model_repository_agents { agents { name: "absent" }
  agents { name: "gone" } }
"""


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Good models, and one for each kind of mistake."""
    onnx = models.add_sub().onnx
    return repository(
        tmp_path_factory.mktemp("mixed"),
        models.add_sub(),
        models.add_sub("completed", config=None),
        add_sub("partial", 'output { name: "OUTPUT1" data_type: TYPE_INT32 dims: 16 }'),
        add_sub("many", MANY),
        add_sub("mismatched", MISMATCHED),
        add_sub("lacking", '\ninput { name: "INPUT0" data_type: TYPE_INT32 dims: 16 }'),
        add_sub("unclosed", UNCLOSED),
        add_sub("marked", '\ufeffbackend: "onnxruntime"'),
        add_sub("spaced", '# \u00a0\nbackend:\u00a0"onnxruntime"'),
        add_sub("renamed", 'name: "other"\nmax_batch_size: -1'),
        add_sub("agents", AGENTS),
        add_sub("spare", "", **{"01/model.onnx": onnx, "-1/model.onnx": onnx}),
        Model("syntax", SYNTAX, {"v1/model.onnx": onnx}),
        Model("padded", 'backend: "onnxruntime"\nmax_batch_size: -1', {"01/model.onnx": onnx}),
        Model("plan", 'platform: "tensorrt_plan"', {"1/.keep": ""}),
        Model("hollow", 'backend: "onnxruntime" version_policy { all {} }', {"1/a": "", "2/a": ""}),
        Model("corrupt", None, {"1/model.onnx": "no model"}),
        Model("stateful", STATEFUL, {"1/.keep": ""}),
        doubler("a_outer", "twice", "x=x", "y=y"),
        doubler("twice", "add_sub"),
        doubler("on_completed", "completed"),
        doubler("on_broken", "many"),
        doubler("on_absent", "add_sup"),
        doubler("on_version", "add_sub", version=2),
        doubler("hen", "egg", "x=x", "y=y"),
        doubler("egg", "hen", "x=x", "y=y"),
        ensemble(
            "misfit",
            [Tensor("x", "FP32", (16,))],
            [Tensor("y", "INT32", (4,))],
            step("add_sub", "INPUT0=x INPUT1=x", "OUTPUT0=y"),
        ),
    )


@pytest.fixture(scope="module")
def loaded(mixed):
    return Report(mixed)


@pytest.fixture(scope="module")
def skipped(mixed):
    return Report(mixed, "--skip-load")


@pytest.fixture(params=["loaded", "skipped"])
def report(request):
    return request.getfixturevalue(request.param)


def test_the_verdict_is_that_of_serve(serve, mixed, loaded, skipped):
    server = serve(flags=[f"--model-repository={mixed}", "--exit-on-error=false"])
    index = server.post("/v2/repository/index").json()
    assert loaded.ok == {entry["name"]: entry.get("state") == "READY" for entry in index}
    only_a_load_finds = {name for name in loaded.ok if skipped.ok[name] != loaded.ok[name]}
    assert only_a_load_finds == {"corrupt", "mismatched", "lacking"}
    assert not any(loaded.ok[name] for name in only_a_load_finds)


def test_good_models_have_no_findings(report):
    for name in ("add_sub", "completed", "partial", "twice", "a_outer", "on_completed"):
        assert report.ok[name]
        report.expect(name)


def test_every_problem_of_a_model_is_listed(report):
    from_backend = [("error", 4, "TYPE_FP32 for input 'INPUT1', model provides TYPE_INT32")]
    report.expect(
        "many",
        ("error", 2, "did you mean 'max_batch_size'"),
        ("error", 3, "did you mean 'TYPE_INT32'"),
        ("error", 3, "cannot end with a comma"),
        *from_backend * report.json["loaded"],
        ("error", 5, "must be integer >= 1"),
        ("error", 6, "many/labels.txt.*put the labels there"),
        ("error", 7, "default priority level"),
        ("error", 7, "found 16, and 'max_batch_size' is 8"),
        ("warning", 8, "runs on the CPU"),
        ("warning", 9, "eager_batching has no effect"),
        ("error", 11, "many/warmup/first.*zero_data"),
        ("error", 12, "unknown field 'colour'"),
    )
    report.expect("renamed", ("error", 1, "must equal model name"), ("error", 2, "non-negative"))
    report.expect("stateful", ("error", 6, "1 != 2"), ("error", 8, "initial_state/start"))
    report.expect("agents", ("error", 1, "absent"), ("error", 2, "gone"))


def test_syntax_errors_bring_no_false_ones(report):
    report.expect(
        "syntax",
        ("error", "syntax", "at least one version"),
        ("warning", "syntax", "'v1'.*whole number"),
        ("error", 1, "leave out the quotes"),
        ("error", 2, "put it in quotes"),
        ("error", 2, "TYPE_SAND"),
        ("error", 4, "already given on line 3"),
    )
    report.expect("unclosed", ("error", 2, "a '}' may be missing"))


def test_layout(report):
    rule = "no sign or leading zero"
    report.expect("spare", ("warning", "spare", f"'-1'.*{rule}"), ("warning", "spare", "'01'"))
    report.expect(
        "padded",
        ("error", "padded", rule),
        ("warning", "padded", rule),
        ("error", 2, "non-negative"),
    )
    missing = "error", "model.onnx", "put the model there"
    report.expect("hollow", missing, missing)
    report.expect(
        "plan", ("error", "model.plan", "put the model"), ("error", 1, "Serve the ONNX model")
    )


def test_a_config_against_its_file(loaded):
    loaded.expect(
        "mismatched",
        ("error", 2, r"shape \[-1,16\]"),
        ("error", 4, "TYPE_INT64"),
        ("error", 5, "did you mean 'OUTPUT1'"),
    )
    loaded.expect("lacking", ("error", 2, "lacks 'INPUT1'"))
    loaded.expect("corrupt", ("error", "model.onnx", "(?i)protobuf"))


def test_what_triton_would_refuse_is_a_warning(report):
    report.expect("marked", ("warning", 1, "byte-order mark.*Triton refuses"))
    report.expect("spaced", ("warning", 2, "not a plain one.*Triton refuses"))


def test_states_that_triton_starts_otherwise(tmp_path):
    files = {"1/.keep": "", "initial_state/start": b"\x01\0\0\0a"}
    folder = repository(tmp_path, Model("m", UNLIKE_TRITON, files), Model("reset", RESET, files))
    report = Report(folder, "--skip-load")
    report.expect(
        "m",
        ("warning", 3, "in Triton as uninitialised memory"),
        ("warning", 5, "only on a GPU"),
        ("warning", 6, "in Triton with 1 for each -1"),
        ("warning", 8, "in Triton with empty ones"),
    )
    report.expect("reset")


@MODES
def test_an_ensemble_without_its_platform(tmp_path, mode):
    model = doubler("twice", "add_sub")
    config = re.sub(r'platform: *"ensemble"', "", model.config)
    folder = repository(tmp_path, models.add_sub(), Model("twice", config, {"1/.keep": ""}))
    (finding,) = Report(folder, *mode).json["findings"]
    assert finding["message"].endswith('set platform: "ensemble"')


def test_ensembles(report):
    report.expect("on_broken", ("error", 7, "depends on 'many'.*has errors"))
    report.expect("on_absent", ("error", 7, "did you mean 'add_sub'"))
    report.expect("on_version", ("error", 7, "version 2"))
    report.expect("misfit", ("error", 8, "data type"), ("error", 10, "inconsistent shape"))
    report.expect("hen", ("error", 7, "circular"))
    report.expect("egg", ("error", 7, "depends on 'hen'"))


def test_the_text_form(tmp_path):
    repository(tmp_path / "r", add_sub("m\x1b[2J", "\n  max_batch_size: -1"), models.add_sub())
    result = check("r", "--skip-load", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.splitlines() == [
        "r/m?[2J/config.pbtxt:2:3: error: 'max_batch_size' must be non-negative value for m?[2J; "
        "0 turns batching off",
        "      max_batch_size: -1",
        "      ^",
        "",
        "Checked 2 models without loading: 1 error in 1 model, 0 warnings.",
    ]


@MODES
def test_one_name_in_two_repositories(tmp_path, mode):
    folders = [
        repository(tmp_path / "a", models.add_sub(), doubler("twice", "add_sub")),
        repository(tmp_path / "b", models.add_sub(datatype="FP32", config="optimization{cuda{}}")),
    ]
    clash = Report(*folders, *mode)
    assert clash.ok == {"add_sub": False, "twice": False}
    assert any("two or more repositories" in item["message"] for item in clash.json["findings"])
    apart = Report(*folders, *mode, "--model-namespacing=true")
    assert (apart.status, len(apart.json["models"])) == (0, 3)
    (warning,) = apart.json["findings"]
    assert warning["path"] == f"{folders[1]}/add_sub/config.pbtxt"


@MODES
def test_serves_flags_change_the_verdict(tmp_path, mode):
    gpu = models.add_sub("gpu", config="instance_group { kind: KIND_GPU }")
    gpu.files["configs/bad.pbtxt"] = "max_batch_size: -1"
    folder = repository(tmp_path / "r", models.add_sub("bare", config=None), gpu)
    for flags, failing in [
        ([], set()),
        (["--disable-auto-complete-config"], {"bare"}),
        (["--require-gpu"], {"gpu"}),
        (["--model-config-name", "bad"], {"gpu"}),
        ([f"--backend-directory={tmp_path}"], {"bare", "gpu"}),
    ]:
        verdicts = Report(*flags, folder, *mode).ok
        assert {name for name in verdicts if not verdicts[name]} == failing, flags
    chosen = Report(folder, *mode, "--model-control-mode=explicit", "--load-model=bare")
    assert chosen.ok == {"bare": True}
    assert check(folder, *mode, "--fail-on-warning").returncode == 1


def test_models_are_judged_together_by_the_rate_limiter(tmp_path):
    group = 'instance_group {{ rate_limiter {{ resources {{ name: "r" count: 1\n{} }} }} }}'
    first, last = add_sub("a", group.format("")), add_sub("c", group.format("global: true"))
    folder = repository(tmp_path, first, add_sub("b", ""), last)
    Report(folder, "--rate-limit=execution_count").expect("c", ("error", 2, "both global and"))


def test_a_loads_complaints_find_their_lines(tmp_path):
    strategy = 'parameters { key: "TRITON_BATCH_STRATEGY_PATH" value { string_value: "x.so" } }'
    report = Report(
        repository(
            tmp_path,
            add_sub("passive", "instance_group {\npassive: true }"),
            add_sub("gpus", "instance_group {\ngpus: 0 }"),
            add_sub("strategy", f"dynamic_batching {{}}\n{strategy}"),
        )
    )
    report.expect("passive", ("error", 2, "no request would ever run"))
    report.expect("gpus", ("warning", 2, "runs on the CPU"))
    report.expect("strategy", ("error", 2, "library path not found"))


def test_flags_that_reach_no_model(tmp_path):
    model = models.add_sub()
    model.files["configs/small.pbtxt"] = "max_batch_size: 2"
    folder = repository(tmp_path / "r", model)
    flags = "--backend-config={},a=1 --host-policy={},numa-node=0 --model-config-name={}"
    Report(folder, "--skip-load", *flags.format("onnxruntime", "cpu", "small").split()).expect(None)
    Report(folder, "--skip-load", *flags.format("onnx", "near", "smal").split()).expect(
        None,
        ("warning", "", "--backend-config has no effect.*'onnx'"),
        ("warning", "", "--host-policy has no effect.*'near'"),
        ("warning", "", "--model-config-name has no effect.*configs/smal.pbtxt"),
    )


def test_it_opens_no_port_and_checks_a_single_file(tmp_path):
    file = tmp_path / "sum.onnx"
    file.write_bytes(models.add_sub().onnx)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = f"--http-port={taken.getsockname()[1]}"
        result = check(file, port, "--log-file", tmp_path / "log", "--fail-on-warning")
    assert not (tmp_path / "log").exists()
    assert (result.returncode, result.stdout) == (0, "Checked 1 model: 0 errors, 0 warnings.\n")


def test_skip_load_opens_no_library(tmp_path):
    files = {"1/.keep": "", "libtriton_own.so": "not a library"}
    repository(tmp_path, Model("m", 'backend: "own"', files))
    assert Report(tmp_path, "--skip-load").ok == {"m": True}
    Report(tmp_path).expect("m", ("error", "libtriton_own.so", "unable to load shared library"))


def test_a_warm_up_really_runs(tmp_path):
    data = 'data_type: TYPE_INT64 dims: 1 input_data_file: "index"'
    inputs = f'inputs {{ key: "INPUT0" value {{ {data} }} }}'
    model = models.lookup(config=f'model_warmup {{ name: "far" batch_size: 1 {inputs} }}')
    model.files["warmup/index"] = (99).to_bytes(8, "little")
    Report(repository(tmp_path, model)).expect("lookup", ("error", 5, "failed to run warmup"))


def test_agents_really_run(tmp_path):
    digest = hashlib.md5(models.add_sub().onnx, usedforsecurity=False).hexdigest()
    for name, value in (("whole", digest), ("changed", "0" * 32)):
        parameter = f'parameters {{ key: "MD5:1/model.onnx" value: "{value}" }}'
        config = f'model_repository_agents {{ agents {{ name: "checksum" {parameter} }} }}'
        add_sub(name, config).write(tmp_path)
    report = Report(tmp_path)
    report.expect("whole")
    report.expect("changed", ("error", 1, digest))
    assert Report(tmp_path, "--skip-load").status == 0
    assert not any(Report(tmp_path, f"--repoagent-directory={tmp_path}").ok.values())


def test_broken_metrics_with_histograms(tmp_path):
    control = "model_metrics { metric_control { %s } }"
    family = 'metric_identifier { family: "nv_inference_first_response_histogram_ms" }'
    falling = family + " histogram_options { buckets: [2, 1] }"
    repository(tmp_path, add_sub("bare", control % ""), add_sub("falling", control % falling))
    report = Report(tmp_path, "--metrics-config=histogram_latencies=true")
    report.expect("bare", ("error", 1, "must specify 'metric_identifier'"))
    report.expect("falling", ("error", 1, "buckets must rise"))


def test_mistakes(tmp_path):
    repository(tmp_path / "r", models.add_sub())
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        ([], "name a repository"),
        (["absent"], "'absent': No such file"),
        (["--model-repository=absent", "r"], "cannot read 'absent'"),
        (["empty"], "no model was found"),
        (["r/add_sub"], "Give the folder above it"),
        (["r", "--skip-lod"], "did you mean '--skip-load'"),
        (["r", "--backend-directry=x"], "did you mean '--backend-directory'"),
        (["r", "--print-config"], "requires an argument"),
        (["r", "--print-config=*"], "name one model"),
        (["r", "--print-config=add_sup"], "did you mean 'add_sub'"),
    ]:
        result = check(*arguments, "--fail-on-warning", cwd=tmp_path)
        assert result.returncode == 1, arguments
        assert message in result.stdout + result.stderr, arguments
    assert "--model-config-name" in check("--help").stdout


@pytest.fixture(scope="module")
def rewritten(tmp_path_factory):
    """A repository, its copy with the configs that whelk check printed, and their models' names."""
    tmp_path = tmp_path_factory.mktemp("rewritten")
    odd = 'metric_tags { key: "k" value: "\\033\\302\\233 \\"\u00e9\\\\" }'
    first = repository(
        tmp_path / "first",
        models.add_sub(config=None),
        models.transpose(config="instance_group { kind: KIND_GPU count: 1 }\n" + odd),
        models.classifier(max_batch_size=2, config="sequence_batching { oldest {} }"),
        doubler("twice", "add_sub"),
    )
    second = shutil.copytree(first, tmp_path / "second")
    names = sorted(path.name for path in first.iterdir())
    for name in names:
        printed = check(first, f"--print-config={name}")
        assert printed.returncode == 0, printed.stderr
        assert printed.stdout.replace("\n", "").isprintable()
        (second / name / "config.pbtxt").write_text(printed.stdout)
    return first, second, names


def test_an_effective_config_is_final(rewritten):
    _, second, _ = rewritten
    again = check(second, "--print-config=add_sub").stdout
    assert again == (second / "add_sub" / "config.pbtxt").read_text()


@pytest.mark.parametrize("program", ["whelk", "triton"])
def test_an_effective_config_loads_again(serve, rewritten, program):
    first, second, names = rewritten
    original = serve(flags=[f"--model-repository={first}"], program="whelk")
    flags = [f"--model-repository={second}", "--disable-auto-complete-config"]
    again = serve(flags=flags, program=program)
    for name in names:
        expected, found = (s.get(f"/v2/models/{name}/config").json() for s in (original, again))
        for key in ("max_batch_size", "metric_tags", "dynamic_batching", "instance_group"):
            assert found.get(key) == expected.get(key)
        assert again.get(f"/v2/models/{name}").json() == original.get(f"/v2/models/{name}").json()
        assert found == expected or program == "triton"


def test_no_config_is_printed_for_a_model_with_errors(mixed):
    result = check(mixed, "--print-config=renamed")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Checked 1 model: 2 errors" in result.stderr
