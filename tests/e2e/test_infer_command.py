"""whelk infer, against real servers. NumPy writes what it reads, and reads what it writes."""

import io
import json
import pickle

import numpy as np
import pytest

from harness import canned, models, samples, wire
from harness.ensembles import ensemble, step
from harness.gate import Gate
from harness.models import DTYPES, Model, Tensor, config_text
from harness.server import run

PROTOCOLS = ("http", "grpc")
STATEFUL = ("numbered", "named", "outer")
CUBE = (-1, -1, -1)


def copier(name, datatype, dims=CUBE, max_batch_size=0, config=""):
    sides = [Tensor("INPUT0", datatype, dims)], [Tensor("OUTPUT0", datatype, dims)]
    return Model(name, config_text("identity", max_batch_size, *sides, config), {"1/.keep": b""})


def sequences(name, id_type):
    control = f"control {{ kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_{id_type} }}"
    config = f'sequence_batching {{ control_input {{ name: "ID" {control} }} }}'
    return copier(name, "INT32", (1,), 2, config)


@pytest.fixture(scope="module")
def server(serve_module):
    with Gate() as opened:
        echo = opened.model("echo")
    row = [Tensor("x", "INT32", (1,))], [Tensor("y", "INT32", (1,))]
    return serve_module(
        *(copier(datatype, datatype) for datatype in DTYPES),
        models.add_sub(),
        models.classifier(),
        models.optional(),
        models.transpose(),
        models.lookup(),
        models.identity(dims=(), name="scalar", config=None),
        models.versioned(config="version_policy { all {} }"),
        sequences("numbered", "UINT64"),
        sequences("named", "STRING"),
        ensemble("outer", *row, step("named", "INPUT0=x", "OUTPUT0=y"), max_batch_size=2),
        echo,
    )


def infer(server, *arguments, protocol="http", **options):
    url = getattr(server, f"{protocol}_url")
    return run("whelk", "infer", "-u", url, "-i", protocol, *arguments, **options)


def answer(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def outputs(result):
    return {output["name"]: output["data"] for output in answer(result)["outputs"]}


def failure(result):
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def saved(path, array):
    path.write_bytes(array if isinstance(array, bytes) else npy(array))
    return path


def cube(datatype):
    """Every element tells its place, as far as the type allows, and the first are its limits."""
    values = np.arange(24) % 5 == 1 if datatype == "BOOL" else np.arange(24)
    values = values.astype("S16" if datatype == "BYTES" else DTYPES[datatype])
    limits = samples.extremes(datatype)
    values[: len(limits)] = limits
    return values.reshape(2, 3, 4)


# Arrays


@pytest.mark.parametrize("datatype", DTYPES)
def test_every_type_comes_back_as_numpy_would_save_it(server, tmp_path, datatype):
    array = cube(datatype)
    expected = array.astype(np.float32) if datatype == "BF16" else array
    if datatype == "BYTES":
        expected = np.array(array.tolist())
    forms = [npy(array), npy(np.asfortranarray(array), (2, 0))]
    if datatype != "BF16":
        swapped = array.astype(array.dtype.newbyteorder(">"))
        forms += [npy(swapped, (3, 0)), npy(np.asfortranarray(swapped))]
    for number, form in enumerate(forms):
        folder = tmp_path / "made" / str(number)
        file = saved(tmp_path / "in.npy", form)
        result = infer(server, datatype, file, "--save", folder, protocol=PROTOCOLS[number % 2])
        assert result.stdout == f"{folder}/OUTPUT0.npy: {datatype} [2,3,4]\n", result.stderr
        assert [path.name for path in folder.iterdir()] == ["OUTPUT0.npy"]
        assert (folder / "OUTPUT0.npy").read_bytes() == npy(expected)
        assert ("saved as float32" in result.stderr) == (datatype == "BF16")


@pytest.mark.parametrize("order", "<>")
def test_text_is_sent_as_utf8(server, tmp_path, order):
    words = ["", "whelk", "\u00e9\u0100", "\u8c9d", "\U0001f41a", "a\0b"]
    array = np.asfortranarray(np.array(words, f"{order}U7").reshape(1, 2, 3))
    assert outputs(infer(server, "BYTES", saved(tmp_path / "a.npy", array))) == {"OUTPUT0": words}


def test_scalars_and_empty_arrays(server, tmp_path):
    scalar = saved(tmp_path / "scalar.npy", np.array(2.5, np.float32))
    assert outputs(infer(server, "scalar", scalar)) == {"OUTPUT0": [2.5]}
    for datatype, dtype in (("FP32", ">f4"), ("BYTES", "U3")):
        empty = saved(tmp_path / "empty.npy", np.zeros((2, 0, 3), dtype))
        assert infer(server, datatype, empty, "--save", tmp_path).returncode == 0
        assert np.load(tmp_path / "OUTPUT0.npy").shape == (2, 0, 3)


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def test_a_header_from_another_writer(server, tmp_path):
    text = '{"shape":(1L,1L,2L),"fortran_order":False,"descr":"=i2"}\n'
    file = saved(tmp_path / "a.npy", with_header(text, b"\x01\x00\xff\xff"))
    assert outputs(infer(server, "INT16", file)) == {"OUTPUT0": [1, -1]}


def zipped():
    file = io.BytesIO()
    np.savez(file, a=np.zeros(2))
    return file.getvalue()


def with_shape(shape, descr="<f4"):
    return with_header(f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}")


WHOLE = npy(np.zeros(4, np.float32))
BAD_FILES = {
    "Python objects, as a pickle": np.array([b"a"], object),
    "it is a pickle": pickle.dumps(np.zeros(2)),
    "it is an archive": zipped(),
    "it holds records": np.zeros(2, [("a", "f4")]),
    "dtype '<c8'": np.zeros(2, np.complex64),
    "dtype '<M8[s]'": np.zeros(2, "datetime64[s]"),
    "element 1 holds U+D800": np.array(["a", "\ud800"]),
    "empty, not a .npy file": b"",
    "it is not a .npy file": b"1,2,3\n4,5,6\n",
    "version 4.0": WHOLE[:6] + b"\x04" + WHOLE[7:],
    "cut short, within its header": WHOLE[:9],
    "15 bytes of data, but '<f4' of shape [4] takes 16: it is cut short": WHOLE[:-1],
    "keep one array to a file": WHOLE + WHOLE,
    "header is damaged": with_shape((-1,)),
    "damaged: {'descr'": with_shape((1,) * 65),
    "too many elements": with_shape((2**62, 2)),
    "[4000000000] has too many": with_shape((4 * 10**9,), "|S0"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_before_connecting(tmp_path, cause):
    file = saved(tmp_path / "bad.npy", BAD_FILES[cause])
    with canned.refusal() as url:
        line = failure(run("whelk", "infer", "-u", url, "m", file))
    assert f"cannot send '{file}': " in line
    assert cause in line


def test_files_find_their_inputs(server, tmp_path):
    first = saved(tmp_path / "INPUT0.npy", np.full((1, 16), 5, np.int32))
    second = saved(tmp_path / "lr=3.npy", np.full((1, 16), 3, np.int32))
    result = infer(server, "add_sub", first, f"INPUT1={second}")
    assert outputs(result) == {"OUTPUT0": [8] * 16, "OUTPUT1": [2] * 16}
    assert "has 'INPUT0', 'INPUT1'" in failure(infer(server, "add_sub", first, second))
    line = failure(infer(server, "add_sub", first, f"INPUT0={second}"))
    assert "both for input 'INPUT0'" in line


# JSON and flags


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_json_is_answered_as_the_server_itself_would(server, protocol):
    for datatype in DTYPES:
        values = samples.plain(samples.extremes(datatype))
        tensor = wire.tensor("INPUT0", datatype, [1, 1, len(values)], values)
        body = {"id": "seven", "inputs": [tensor]}
        result = infer(server, datatype, "-", input=json.dumps(body), protocol=protocol)
        assert answer(result) == server.infer(datatype, body).json()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_flags_and_arrays_replace_parts_of_the_json(server, tmp_path, protocol):
    ones = np.ones((1, 16), np.int32)
    body = {"id": "old", "inputs": [], "outputs": [{"name": "OUTPUT0"}]}
    body["inputs"] = [wire.tensor(f"INPUT{i}", "INT32", [1, 16], [7] * 16) for i in (0, 1)]
    request = saved(tmp_path / "request.json", json.dumps(body).encode())
    assert outputs(infer(server, "add_sub", request, protocol=protocol)) == {"OUTPUT0": [14] * 16}
    changes = f"INPUT1={saved(tmp_path / 'a.npy', ones)}", "-oOUTPUT1", "--id=new"
    result = infer(server, "add_sub", *changes, request, protocol=protocol)
    assert (outputs(result), answer(result)["id"]) == ({"OUTPUT1": [6] * 16}, "new")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_versions_and_classes(server, tmp_path, protocol):
    zero = saved(tmp_path / "zero.npy", np.zeros(1, np.int32))
    result = infer(server, "versioned", zero, "-x2", protocol=protocol)
    assert (outputs(result), answer(result)["model_version"]) == ({"OUTPUT0": [2]}, "2")
    scores = saved(tmp_path / "scores.npy", np.array([0, 3, 1, 2], np.float32))
    (classes,) = outputs(infer(server, "classifier", scores, "-c2", protocol=protocol)).values()
    assert [entry.split(":")[2] for entry in classes] == ["whelk", "razor clam"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_parameters_keep_their_types_both_ways(server, tmp_path, protocol):
    given = {"a": "-3", "b": "0.5", "c": "true", "d": "x=y", "e": '"4"', "f": "", "g": "1 2"}
    flags = [f"-p{name}={value}" for name, value in given.items()]
    file = saved(tmp_path / "a.npy", np.zeros((1, 1), np.int32))
    echoed = answer(infer(server, "echo", file, *flags, protocol=protocol))["parameters"]
    expected = given | {"a": -3, "b": 0.5, "c": True, "e": "4"}
    assert json.dumps(echoed, sort_keys=True) == json.dumps(expected)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("model", "sequence"), [("numbered", 2**64 - 1), ("named", "talk")])
def test_a_sequence_starts_and_ends(server, tmp_path, protocol, model, sequence):
    file = saved(tmp_path / "a.npy", np.ones((1, 1), np.int32))

    def send(*flags):
        return infer(server, model, file, f"--sequence-id={sequence}", *flags, protocol=protocol)

    assert "START" in failure(send())
    assert outputs(send("--sequence-start")) == outputs(send("--sequence-end")) == {"OUTPUT0": [1]}
    assert "START" in failure(send())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_servers_errors_are_passed_on(server, tmp_path, protocol):
    doubles = saved(tmp_path / "a.npy", np.zeros((1, 1, 1)))
    assert "FP64" in failure(infer(server, "FP32", doubles, protocol=protocol))
    assert "unknown model" in failure(infer(server, "absent", doubles, protocol=protocol))


def test_an_image_and_the_metrics_port_are_recognised(server, tmp_path):
    for start in [b"\xff\xd8\xff\xe0", b"\x89PNG\r\n"]:
        (tmp_path / "photo").write_bytes(start)
        assert "send it with image_client" in failure(infer(server, "FP32", tmp_path / "photo"))
    url = f"127.0.0.1:{server.metrics_port}"
    result = run("whelk", "infer", "-u", url, "FP32", "-", input='{"inputs": []}')
    assert "metrics port" in failure(result)


ELSEWHERE = {"name": "x", "datatype": "INT8", "shape": [1], "parameters": {"binary_data_size": 1}}


@pytest.mark.parametrize(
    ("arguments", "body", "message"),
    [
        ([], "", "name a model"),
        (["m"], "", "--sample prints a request"),
        (["m", "-"], '{"inputs": [', "cannot send '-': "),
        (["m", "-"], {"inputs": [wire.tensor("x", "INT8", [1], [300])]}, "from -128 to 127"),
        (["m", "-"], {"inputs": [wire.tensor("x", "INT8", [1], [1])] * 2}, "'x' is given twice"),
        (["m", "-"], {"inputs": [ELSEWHERE]}, "add NAME=FILE.npy"),
        (["m", '{"inputs": []}'], "", "on standard input with '-'"),
        (["m", "-", "b.json"], {"inputs": []}, "two requests"),
        (["m", "x=absent.npy"], "", "cannot read 'absent.npy'"),
        (["m", "x=1,2"], "", "NAME= takes a .npy file"),
        (["m", "-"], {"x": [1, 2]}, "--sample prints a request"),
        (["m", "-", "-p", "priority"], {"inputs": []}, "--parameter: expected NAME=VALUE"),
        (["m", "-", "-pa=1e999"], {"inputs": []}, "fits in 64 bits"),
        (["m", "-", "--shape=x=1"], "", "--shape goes with --sample"),
        (["m", "--sample", "--save=out"], "", "leave out --save"),
        (["m", "--sampel"], "", "did you mean '--sample'"),
        (["m", "-"], {"inputs": []}, "refused"),
    ],
)
def test_mistakes(tmp_path, arguments, body, message):
    text = body if isinstance(body, str) else json.dumps(body)
    with canned.refusal() as url:
        result = run("whelk", "infer", "-u", url, *arguments, input=text, cwd=tmp_path)
    assert message in failure(result)


# Samples


@pytest.mark.parametrize(
    "model",
    ["BOOL", "BYTES", "BF16", "add_sub", "optional", "transpose", "lookup", "scalar", *STATEFUL],
)
def test_a_sample_works_when_sent_back(server, model):
    sample = infer(server, model, "--sample")
    assert sample.stdout == infer(server, model, "--sample", protocol="grpc").stdout
    direct = server.infer(model, answer(sample))
    assert direct.status == 200, direct
    assert answer(infer(server, model, "-", input=sample.stdout)) == direct.json()


def test_a_samples_shapes_can_be_chosen(server):
    def shapes(*arguments):
        return [item["shape"] for item in answer(infer(server, "--sample", *arguments))["inputs"]]

    assert shapes("add_sub", "--shape=INPUT1=3,16") == [[3, 16], [3, 16]]
    assert shapes("optional") == [[2]]
    assert shapes("optional", "--shape=OFFSET=2") == [[2], [2]]
    for model, shape, message in [
        ("add_sub", "INPUT0=1,15", "has the shape [-1,16]"),
        ("add_sub", "INPUT0=9,16", "at most 8"),
        ("add_sub", "x=1", "it has 'INPUT0', 'INPUT1'"),
        ("FP32", "INPUT0=9999,9999,9999", "too large for a sample"),
    ]:
        assert message in failure(infer(server, model, "--sample", "--shape", shape))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_it_works_with_triton(serve, tmp_path, protocol):
    triton = serve(models.add_sub(), models.identity("FP16"), program="triton")
    for model, values in (("add_sub", [0] * 16), ("identity_fp16", [0])):
        sample = infer(triton, model, "--sample", protocol=protocol).stdout
        flags = "-ppriority=1", "-oOUTPUT0", "--save", tmp_path
        result = infer(triton, model, "-", *flags, input=sample, protocol=protocol)
        assert result.returncode == 0, result.stderr
        assert np.load(tmp_path / "OUTPUT0.npy").ravel().tolist() == values


# What a server may send


def from_canned(named_strings, *flags):
    described = [
        {"name": name, "datatype": "BYTES", "shape": [1]}
        | {"parameters": {"binary_data_size": 4 + len(value)}}
        for name, value in named_strings
    ]
    head = json.dumps({"model_version": "1", "outputs": described}).encode()
    body = head + wire.prefixed(*(value for _, value in named_strings))
    reply = 200, body, {"Inference-Header-Content-Length": len(head)}
    with canned.replies({"/v2/models/m/infer": reply}) as url:
        return run("whelk", "infer", "-u", url, "m", "-", *flags, input='{"inputs": []}')


def test_output_names_stay_in_the_folder(tmp_path):
    folder = tmp_path / "a" / "out"
    folder.mkdir(parents=True)
    kept = saved(tmp_path / "kept", b"mine")
    (folder / "link.npy").symlink_to(kept)
    names = ["../up", str(tmp_path / "root"), "..", "", "a/b", "a%2Fb", "-rf", "\x1b[2J", "link"]
    names += ["x" * 300 + "1", "x" * 300 + "2"]
    result = from_canned([(name, b"%d" % i) for i, name in enumerate(names)], "--save", folder)
    assert result.returncode == 0, result.stderr
    assert "\x1b" not in result.stdout
    assert kept.read_bytes() == b"mine"
    files = {path for path in tmp_path.rglob("*") if path.is_file()} - {kept}
    assert {path.parent for path in files} == {folder}
    assert sorted(int(np.load(path)[0]) for path in files) == list(range(len(names)))
    assert not any(path.name[0] in ".-" for path in files)


def test_printed_text_stays_text():
    text = "\x1b[2J\x7f\x9b\u202e\u00e9"
    result = from_canned([(text, text.encode())])
    assert outputs(result) == {text: [text]}
    assert result.stdout.rstrip("\n").isprintable()


def test_what_cannot_be_shown_or_kept_is_reported(tmp_path):
    assert "--save keeps them" in from_canned([("a", b"\xff")]).stderr
    assert "end in NUL" in from_canned([("a", b"\xff\0")], "--save", tmp_path).stderr
    twice = from_canned([("a", b"1"), ("a", b"2")], "--save", tmp_path)
    assert (twice.returncode, "two outputs named 'a'" in twice.stderr) == (1, True)


def test_nothing_is_sent_if_nothing_could_be_saved(server, tmp_path):
    file = saved(tmp_path / "a.npy", np.zeros(1, np.int64))
    before = server.statistics("lookup")["inference_count"]
    assert "Not a directory" in failure(infer(server, "lookup", file, "--save", file))
    assert server.statistics("lookup")["inference_count"] == before
