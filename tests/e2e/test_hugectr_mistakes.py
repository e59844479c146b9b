"""Exports that are cut short, mixed up or misspelt: each load fails with the file and the sizes."""

import copy
import json
import random

import pytest
from tritonclient.utils import InferenceServerException

from harness import hugectr
from harness.hugectr import DENSE_FILE, MOMENTS_FILE, NETWORK_FILE, Export, ps_json, sparse_file
from harness.hugectr_networks import FAMILIES, connected, flat, inputs, layer, score, table
from harness.models import repository
from harness.server import run

LAYERS = [
    *inputs(2, table(2, 3)),
    flat("table0", "x", 6),
    layer("BatchNorm", "x", "normal", bn_param={"eps": 1e-5}),
    *score("normal"),
]
KEYS = f"{sparse_file(0)}/key"
VECTORS = f"{sparse_file(0)}/emb_vector"


class Site:
    """One server, in whose repository each test puts a model of its own."""

    def __init__(self, serve, folder):
        self.folder = folder
        self.ps = folder / "ps.json"
        flags = [f"--model-repository={folder}", "--model-control-mode=explicit", ps_json(self.ps)]
        self.server = serve(flags=flags)
        self._count = 0

    def export(self, layers=LAYERS, **options):
        self._count += 1
        export = Export(f"m{self._count}", layers, **options)
        ps_json(self.ps, export.paths())
        return export

    def refusal(self, model):
        """The load's error, with the model's folder left out."""
        folder = model.write(self.folder)
        reply = self.server.post(f"/v2/repository/models/{model.name}/load")
        assert reply.status == 400, reply
        return reply.error.replace(f"{folder}/", "")


@pytest.fixture(scope="module")
def site(serve_module, tmp_path_factory):
    return Site(serve_module, tmp_path_factory.mktemp("models"))


def moments(*widths, variance=1):
    return json.dumps({"layers": [{"mean": [0] * n, "var": [variance] * n} for n in widths]})


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        (DENSE_FILE, 72, f"'{DENSE_FILE}' has 72 bytes; expected 76, for the 19 weights of '1/net"),
        (DENSE_FILE, 0, f"'{DENSE_FILE}' has 0 bytes; expected 76"),
        (DENSE_FILE, 77, f"'{DENSE_FILE}' has 77 bytes; expected 76"),
        (DENSE_FILE, None, "_dense_100.model', which 'dense_file' in "),
        (KEYS, 2399, f"'{KEYS}' has 2399 bytes; expected 8 for each key"),
        (KEYS, 1200, f"'{VECTORS}' has 3600 bytes; expected 1800, for the 150 keys of '{KEYS}'"),
        (KEYS, None, f"cannot open '{KEYS}'"),
        (VECTORS, 3599, f"'{VECTORS}' has 3599 bytes; expected 3600, for the 300 keys"),
        (VECTORS, 4800, "with embedding_vec_size 3"),
        (VECTORS, None, f"cannot open '{VECTORS}'"),
        (MOMENTS_FILE, moments(5), f"'{MOMENTS_FILE}' has 5 means and 5 variances; expected 6"),
        (MOMENTS_FILE, moments(), f"'{MOMENTS_FILE}' has 0 means and 0 variances; expected 6"),
        (MOMENTS_FILE, moments(6, 6), f"'{MOMENTS_FILE}' has 2 layers, but '1/network.json' has 1"),
        (MOMENTS_FILE, moments(6, variance=-1), f"'{MOMENTS_FILE}': variance 0 is -1"),
        (MOMENTS_FILE, moments(6)[:20], f"'{MOMENTS_FILE}' (20 bytes) is not JSON"),
        (MOMENTS_FILE, 0, f"'{MOMENTS_FILE}' (0 bytes) is not JSON"),
        (NETWORK_FILE, '{"layers": [', f"'{NETWORK_FILE}' (12 bytes) is not JSON: line 1"),
        (NETWORK_FILE, "{}", f"'{NETWORK_FILE}' is not a HugeCTR network"),
        (NETWORK_FILE, json.dumps({"layers": LAYERS[:1]}), "expected an embedding table"),
        (NETWORK_FILE, json.dumps({"layers": LAYERS[1:]}), "the first layer to be of type Data"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_damaged_file(site, file, content, message):
    model = site.export().model({})
    del model.files[file]
    if content is not None:
        model.files[file] = bytes(content) if isinstance(content, int) else content
    assert message in site.refusal(model)


def test_an_empty_table(site):
    model = site.export().model({})
    model.files |= {KEYS: b"", VECTORS: b""}
    assert f"'{VECTORS}' has 0 bytes; expected at least one vector" in site.refusal(model)


def test_records_that_are_cut_short(site):
    model = site.export(records=True).model({})
    model.files[sparse_file(0)] = model.files[sparse_file(0)][:-4]
    assert f"'{sparse_file(0)}' has 5996 bytes; expected a multiple of 20" in site.refusal(model)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (layer("GRU", "x", "y"), "no dense layer of this type. It has InnerProduct, "),
        (layer("ReLU", "z", "y"), "its bottom 'z' is the top of no layer before it"),
        (layer("InnerProduct", "x", "y"), "'num_output' is missing; expected a whole number"),
        (connected("x", "y", 0), "'num_output' is 0"),
        (layer("Add", "x dense", "y"), "'x' is [N,6], but 'dense' is [N,2]"),
        (layer("Sub", "x x x", "y"), "it has 3 bottoms; expected 2"),
        (layer("Concat", "x table0", "y"), "'table0' is [N,2,3], which cannot join [N,6]"),
        (flat("x", "y", 4), "a sample's 6 numbers do not fill rows of [4]"),
        (layer("Reshape", "table0", "y", selected=[2]), "has slot 2, but 'table0' is [N,2,3]"),
        (layer("Slice", "x", "y", ranges=[[2, 7]]), "the range [2,7], and 'x' is [N,6]"),
        (layer("ReduceSum", "x", "y", axis=0), "would mix the samples of a batch"),
        (layer("Softmax", "x x", "y"), "it has 2 bottoms; expected 1"),
        (layer("Interaction", "dense table0", "y"), "expected equal vectors"),
        (layer("FmOrder2", "x", "y", out_dim=4), "which 'out_dim' 4 does not divide"),
        (layer("WeightMultiply", "x", "y", weight_dims=[5, 2]), "starts with 5, but 'x' is [N,6]"),
        (layer("MLP", "x", "y", mlp_param={"num_outputs": [1], "activation": "Tanh"}), "'Tanh'"),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_a_wrong_layer(site, wrong, message):
    export = site.export()
    export.network["layers"].insert(3, wrong)
    refusal = site.refusal(export.model({}))
    assert f"'{NETWORK_FILE}', layer 3 ({wrong['type']}, top y): " in refusal
    assert message in refusal


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "movielens"}, "; it has 'movielens'"),
        ({"model": None}, "entry 0 of 'models': 'model' is null"),
        ({"sparse_files": ["a", "b"]}, "names 2 files, but '1/network.json' has 1 tables"),
        ({"sparse_files": ["/gone/a"]}, "there is no '/gone/a', which 'sparse_files' in"),
        ({"dense_file": 5}, "'dense_file' is 5; expected a string"),
        ({"network_file": ""}, "'network_file' is \"\""),
        ({"default_value_for_each_table": ["zero"]}, '"zero"; expected a number'),
        ('{"models": [', "(12 bytes) is not JSON"),
        ('{"layers": []}', "is not a ps.json"),
        ("twice", "has two entries for model"),
        (None, "No such file"),
    ],
    ids=str,
)
def test_a_wrong_ps_json(site, change, message):
    export = site.export()
    if change is None:
        site.ps.unlink()
    elif change == "twice":
        ps_json(site.ps, export.paths(), export.paths())
    elif isinstance(change, str):
        site.ps.write_text(change)
    else:
        ps_json(site.ps, export.paths() | change)
    refusal = site.refusal(export.model({}))
    assert f"'{site.ps}'" in refusal
    assert message in refusal


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"DES"', '"DENSE"', "'DES' is missing; expected TYPE_FP32"),
        ("TYPE_INT64", "TYPE_FP32", "'CATCOLUMN' is TYPE_FP32; expected TYPE_INT64 or TYPE_UINT32"),
        ("output {", 'output { name: "B" data_type: TYPE_FP32 dims: 1 } output {', "2 outputs"),
    ],
)
def test_a_wrong_config(site, old, new, message):
    model = site.export().model({})
    model.config = model.config.replace(old, new)
    assert message in site.refusal(model)


def test_check_finds_the_damaged_model_of_a_repository(tmp_path):
    good, bad, unlisted = (Export(name, LAYERS) for name in ("good", "bad", "unlisted"))
    damaged = bad.model({})
    damaged.files[DENSE_FILE] = bytes(8)
    repository(tmp_path, good.model({"slots": 9}), damaged, unlisted.model({}))
    ps_json(tmp_path / "ps.json", good.paths(), bad.paths())
    result = run("whelk", "check", "--json", tmp_path)
    findings = json.loads(result.stdout)["findings"]
    found = {item["model"]: f"{item['severity']}: {item['message']}" for item in findings}
    assert (result.returncode, len(findings)) == (1, 3), findings
    assert found["good"].startswith("warning: model 'good': parameter 'slots' is 9")
    assert f"bad/{DENSE_FILE}' has 8 bytes; expected 76" in found["bad"]
    assert "has no entry for model 'unlisted'; it has 'good', 'bad'" in found["unlisted"]


ODD_VALUES = [None, True, "", "x", "dense", "table0", [], {}, [[]], -1, 0, 1, 2, 3, 0.5, 1e300]
ODD_VALUES += [65536, 2**31 - 1, 2**31, 2**63 - 1, [2**31 - 1] * 2, ["dense", "table0"]]


def places(value):
    """Each container within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.slow
@pytest.mark.parametrize("family", [*FAMILIES, "others"])
def test_a_mutated_network_is_refused_or_served(site, family):
    others = [
        *LAYERS[:-2],
        layer("LayerNorm", "table0", "a", ln_param={"eps": 1e-5}),
        layer("Reshape", "a", "b", selected=[1, 0]),
        layer("Reshape", "b", "c", leading_dim=2, time_step=3),
        layer("ReduceMean", "c", "d", axis=1),
        layer("ELU", "d", "e", elu_param={"alpha": 1}),
        layer("MLP", "normal", "f", mlp_param={"num_outputs": [4, 2], "biases": [True, False]}),
        layer("Softmax", "f", "g"),
    ]
    rng = random.Random(family)
    export = site.export(FAMILIES.get(family, others))
    arrays = export.arrays(export.draw(3))
    folder = export.model({}).write(site.folder)
    served = 0
    for _ in range(150):
        network = copy.deepcopy(export.network)
        for _ in range(rng.choice((1, 1, 2, 3))):
            everywhere = list(places(network["layers"]))
            container, key = rng.choice(everywhere)
            alike = [other[key] for other, name in everywhere if name == key]
            container[key] = copy.deepcopy(rng.choice(rng.choice((ODD_VALUES, alike))))
            if rng.random() < 0.1:
                del container[key]
        (folder / NETWORK_FILE).write_text(json.dumps(network))
        reply = site.server.post(f"/v2/repository/models/{export.name}/load")
        if reply.status != 200:
            assert NETWORK_FILE in reply.error, network
            assert "onnx runtime error" not in reply.error, network
            continue
        try:
            assert len(hugectr.infer(site.server, export.name, arrays)) % 3 == 0
            served += 1
        except InferenceServerException as error:
            if "INVALID_ARGUMENT" not in error.status() or "onnx" in error.message():
                raise
    assert served > 10
