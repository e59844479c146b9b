"""The hugectr backend's scores against NumPy's: whole networks, each layer, and the look-ups."""

import numpy as np
import pytest

from harness import hugectr, hugectr_math
from harness import hugectr_networks as networks
from harness.hugectr import Export, Samples, assert_scores
from harness.hugectr_networks import FAMILIES, connected, flat, inputs, layer, pooled, table


def fused(bottom, top, width, **more):
    return layer("FusedInnerProduct", bottom, top, fc_param={"num_output": width}, **more)


def mlp(**parameters):
    return layer("MLP", "x", "y", mlp_param={"num_outputs": [7, 5, 3], **parameters})


def batch_norm(bottom, top):
    return layer("BatchNorm", bottom, top, bn_param={"eps": 0.01, "factor": 0.999})


THIRDS = layer("Slice", "x", "a b c", ranges=[[0, 4], [3, 7], [8, 12]])

# Each follows `dense` [N,4], `table0` [N,3,4] and that as `x` [N,12]. Its last top is the result.
LAYERS = {
    "inner_product": [connected("x", "y", 5)],
    "inner_product_of_slots": [connected("table0", "y", 5)],
    "fused": [fused("x", "y", 5)],
    "fused_positions": [
        fused("x", "a a1 a2 a3", 6, position="Head", activation="Relu"),
        fused("a a1 a2 a3", "b b1 b2 b3", 5, position="Body", activation="Relu"),
        fused("b b1 b2 b3", "y", 3, position="Tail", activation="None"),
    ],
    "mlp": [mlp()],
    "mlp_alike": [mlp(activation="None", use_bias=False, activations=[], biases=[])],
    "mlp_by_stage": [mlp(activations=["Relu", "None", "None"], biases=[True, False, True])],
    "relu": [layer("ReLU", "x", "y")],
    "sigmoid": [layer("Sigmoid", "x", "y")],
    "softmax": [layer("Softmax", "x", "y")],
    "softmax_of_slots": [layer("Softmax", "table0", "y")],
    "elu": [layer("ELU", "x", "y", elu_param={"alpha": 0.7})],
    "dropout_and_cast": [layer("Dropout", "dense", "a", rate=0.5), layer("Cast", "a", "y")],
    "reshape_into_rows": [flat("x", "a", 6), connected("a", "y", 2)],
    "reshape_into_steps": [
        layer("Reshape", "x", "a", leading_dim=2, time_step=6),
        layer("ReduceSum", "a", "y", axis=1),
    ],
    "reshape_without_steps": [
        layer("Reshape", "table0", "a", leading_dim=12, time_step=0),
        connected("a", "y", 2),
    ],
    "reshape_selected": [layer("Reshape", "table0", "y", selected=[2, 0])],
    "concat": [layer("Concat", "dense x dense", "y")],
    "concat_slots": [layer("ReLU", "table0", "a"), layer("Concat", "a table0", "y", axis=1)],
    "concat_vectors": [layer("ReLU", "table0", "a"), layer("Concat", "a table0", "y", axis=2)],
    "slice": [THIRDS, layer("Concat", "c a b", "y")],
    "slice_of_slots": [layer("Slice", "table0", "y", ranges=[[1, 3]])],
    "add": [THIRDS, layer("Add", "a b c", "y")],
    "sub": [THIRDS, layer("Sub", "a c", "y")],
    "multiply": [THIRDS, layer("ElementwiseMultiply", "a b dense", "y")],
    "dot_product": [THIRDS, layer("DotProduct", "a dense", "y")],
    "sum_of_slots": [layer("ReduceSum", "table0", "y", axis=1)],
    "sum_of_vectors": [layer("ReduceSum", "table0", "y", axis=2)],
    "mean": [layer("ReduceMean", "x", "y", axis=1)],
    "mean_of_slots": [layer("ReduceMean", "table0", "y", axis=1)],
    "batch_norm": [batch_norm("x", "a"), connected("a", "b", 5), batch_norm("b", "y")],
    "layer_norm": [layer("LayerNorm", "x", "y", ln_param={"eps": 0.001})],
    "layer_norm_of_slots": [layer("LayerNorm", "table0", "y", ln_param={"eps": 0.001})],
    "cross": [layer("MultiCross", "x", "y", mc_param={"num_layers": 3, "projection_dim": 0})],
    "cross_v2": [layer("MultiCross", "x", "y", mc_param={"num_layers": 3, "projection_dim": 5})],
    "fm": [layer("FmOrder2", "x", "y", out_dim=3)],
    "weight_multiply": [layer("WeightMultiply", "dense", "y", weight_dims=[4, 3])],
    "interaction": [layer("Interaction", "dense table0", "y")],
    "multi_loss": [layer("MultiCrossEntropyLoss", "x label", "y", target_weight=[1] * 12)],
    "two_class_loss": [connected("x", "a", 2), layer("CrossEntropyLoss", "a label", "y")],
}
SCATTERED = [
    -(2**63),
    -(2**40),
    -1,
    1,
    2**32 + 1,
    2**53 + 1,
    2**63 - 1,
    *range(2**33, 2**41, 2**33),
]
TABLES = (
    table(2, 3),
    table(1, 5, "mean", networks.LOCALIZED),
    table(3, 1, 0, networks.ONE_HOT),
    table(2, 70, 1),
)
STORAGE = {
    "close": {},
    "close_below_zero": {"keys": list(range(40, -40, -1))},
    "close_at_the_top": {"keys": list(range(2**63 - 20, 2**63))},
    "scattered": {"keys": SCATTERED},
    "short": {"long_keys": False},
    "short_scattered": {"long_keys": False, "keys": [1, 2**32 - 1, *range(2**31, 9, -(2**24))]},
    "repeated": {"keys": [7, 8, 7, 9, 8, 7]},
    "repeated_scattered": {"keys": [2**50, 8, 2**50, 9]},
    "records": {"records": True},
    "records_scattered": {"records": True, "keys": SCATTERED},
    "records_short": {"records": True, "long_keys": False},
}
EXPORTS = {
    export.name: export
    for export in [
        *(Export(name, layers) for name, layers in FAMILIES.items()),
        *(
            Export(name, [*inputs(4, table(3, 4)), flat("table0", "x", 12), *layers])
            for name, layers in LAYERS.items()
        ),
        *(Export(name, pooled(2, *TABLES), **options) for name, options in STORAGE.items()),
    ]
}
TASKS = Export(
    "tasks",
    [
        *inputs(0, table(1, 4)),
        flat("table0", "x", 4),
        layer("Concat", "x dense", "y"),
        connected("y", "clicks", 1),
        connected("y", "sales", 2),
        layer("Concat", "clicks sales", "both"),
        layer("Sigmoid", "both", "expected"),
        layer("BinaryCrossEntropyLoss", "clicks label", "loss0"),
        layer("MultiCrossEntropyLoss", "sales label", "loss1"),
        layer("Dropout", "expected", "last"),
    ],
)
EXAMPLE = Export("example", pooled(0, table(2, 1), table(1, 1, "mean")), keys=list(range(13)))
for own in EXAMPLE.tables:
    own.vectors[:, 0] = own.keys


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(*(export.model() for export in [*EXPORTS.values(), TASKS, EXAMPLE]))


@pytest.mark.parametrize(
    ("given", "weights", "bottoms", "expected"),
    [
        (layer("Interaction", "a b", "y"), [], [[1, 2], [[3, 4], [5, 6]]], [1, 2, 11, 17, 39, 0]),
        (
            layer("MultiCross", "a", "y", mc_param={"num_layers": 1}),
            [[0.5, -1], [0.1, 0.2]],
            [[1, 2]],
            [-0.4, -0.8],
        ),
        (layer("FmOrder2", "a", "y", out_dim=2), [], [[1, 2, 3, 4]], [3, 8]),
        (
            layer("WeightMultiply", "a", "y", weight_dims=[2, 2]),
            [[[1, 2], [3, 4]]],
            [[2, 3]],
            [2, 4, 9, 12],
        ),
    ],
    ids=["interaction", "cross", "fm", "weight_multiply"],
)
def test_numpy_gives_the_worked_examples(given, weights, bottoms, expected):
    tensors = {name: np.array([bottom], float) for name, bottom in zip("ab", bottoms, strict=False)}
    found = hugectr_math.forward([given], hugectr_math.Weights(arrays=weights), tensors)
    assert_scores(found, np.array(expected))


def test_the_movielens_network_has_the_notebooks_weight_count():
    assert len(EXPORTS["movielens"].files()[hugectr.DENSE_FILE]) == 83_460


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_matches_numpy(server, name):
    export = EXPORTS[name]
    samples = export.draw(64)
    assert export.scores(samples).std() > 300 * hugectr.TOLERANCE, "the scores tell nothing"
    export.check(server, samples)
    export.check(server, export.draw(1))


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_matches_numpy(server, name):
    EXPORTS[name].check(server, EXPORTS[name].draw(7))


def test_a_sample_has_the_scores_of_each_loss_in_turn(server):
    TASKS.check(server, TASKS.draw(5))


@pytest.mark.parametrize("name", STORAGE)
def test_look_ups_match_numpy(server, name):
    export = EXPORTS[name]
    export.check(server, export.draw(33))
    export.check(server, export.draw(2, counts=(0, 40)))
    export.check(server, export.draw(3, counts=(0,)))


def test_repeated_keys_are_reported(server):
    server.wait_for_log(r"'repeated': 3 of the 6 rows of '\S+/0_sparse_100.model' repeat a key")
    server.wait_for_log(r"'repeated_scattered': 1 of the 4 rows of ")
    assert "'scattered': 1" not in server.log


def test_keys_go_by_sample_and_offsets_by_table(server):
    samples = Samples(
        np.zeros((2, 0), np.float32), [[[[1], [3, 4]], [[10]]], [[[], [5]], [[11, 12]]]]
    )
    arrays = EXAMPLE.arrays(samples)
    assert arrays["CATCOLUMN"].tolist() == [[1, 3, 4, 10, 5, 11, 12]]
    assert arrays["ROWINDEX"].tolist() == [[0, 1, 3, 3, 4, 0, 1, 3]]
    assert hugectr.infer(server, "example", arrays).tolist() == [1, 7, 10, 0, 5, 11.5]
