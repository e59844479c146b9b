"""A damaged forest or a wrong config is a load error that names its cause, and harms no server."""

import re
import sys

import numpy as np
import pytest

from harness import environment, forests
from harness.forests import config, stump
from harness.models import Model

FILES = forests.files()
BINARY, CLASSES = FILES["xgboost_binary"].read_bytes(), FILES["xgboost_classes"].read_bytes()
LIGHTGBM, LEGACY = FILES["lightgbm_binary"].read_bytes(), FILES["legacy_binary"].read_bytes()
CATEGORICAL = {"node_type": [2, 0, 0], "category_list": [1]}


def with_first(key, value, text=LIGHTGBM):
    return re.sub(rb"(%b\[?)-?\d+" % key, rb"\g<1>%d" % value, text, count=1)


DAMAGED = {
    "cycle": (stump(cright=[0, -1, -1]), "tree 0: node 0: its child, node 0, is reached twice"),
    "shared": (stump(cright=[1, -1, -1]), "node 1, is reached twice"),
    "far_child": (stump(cleft=[3, -1, -1]), "its child is node 3, but the tree has 3 nodes"),
    "no_child": (stump(cright=[-1, -1, -1]), "its child is node -1"),
    "far_feature": (stump(split_index=[6, 0, 0]), "tests feature 6, but the forest has 6"),
    "negative_feature": (stump(split_index=[-1, 0, 0]), "tests feature -1"),
    "no_features": (stump(num_feature=(0,)), "the number of features is 0"),
    "short_array": (stump(threshold=[0.5]), "'threshold' has 1 items; expected 3"),
    "comparison": (stump(cmp=[9, 0, 0]), "its comparison 9 is unknown"),
    "node_type": (stump(node_type=[0, 0, 0]), "does not suit its children"),
    "class": (stump(class_id=[1]), "its class is 1; expected -1 to 0"),
    "target": (stump(target_id=[-2]), "its target is -2"),
    "targets": (stump(num_target=(2,)), "2 targets, but classes for 1"),
    "classes": (stump(num_class=[2**31 - 1]), "the number of classes is 2147483647"),
    "annotations": (stump(target_id=[], class_id=[]), "1 trees, but targets for 0"),
    "base_scores": (stump(base_scores=[]), "0 base scores; expected 1"),
    "postprocessor": (stump(postprocessor=list(b"a\nb\xff")), r"postprocessor 'a b\?' is unknown"),
    "vector": (stump(leaf_vector_end=[0, 5, 0]), "node 1: its values lie outside"),
    "vector_size": (stump(leaf_vector=[1, 2], leaf_vector_end=[0, 2, 2]), "2 values; expected 1"),
    "categories": (stump(category_list_end=[2, 0, 0], **CATEGORICAL), "categories lie outside"),
    "old_release": (stump(release=(2, 4, 0)), "generated from Treelite version 2.4.0"),
    "short_checkpoint": (stump()[:-20], "it ends too early"),
    "short_json": (BINARY[:-200], "cannot read it as model_type xgboost_json"),
    "short_ubj": (CLASSES[:-200], "cannot read it as model_type xgboost_ubj"),
    "short_legacy": (LEGACY[:400], "cannot read it as model_type xgboost:"),
    "short_lightgbm": (LIGHTGBM[: LIGHTGBM.index(b"Tree=2")], "no line 'end of trees'"),
    "unknown_field": (
        BINARY.replace(b'"learner":{', b'"learner":{"new":1,'),
        "new.*set xgboost_allow_unknown_field",
    ),
    "json_feature": (with_first(b'"split_indices":', 99, BINARY), "tests feature 99"),
    "empty": (b"", "it is empty"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    # Treelite itself loops on the first, and crashes on the second.
    "lightgbm_cycle": (with_first(b"right_child=", 0), "more memory than"),
    "lightgbm_child": (with_first(b"left_child=", 2**31 - 1), "Treelite ended while reading"),
}
MISCONFIGURED = {
    "features": (BINARY, config(inputs=[7]), r"takes 6 features.* the dims \[7\]"),
    "class_width": (CLASSES, config([3], is_classifier="true"), "1 value: its class; set predict_"),
    "score_width": (CLASSES, config([1]), "3 values: one for each class"),
    "chance_width": (BINARY, config([3], predict_proba="true"), "2 values: 1 - p and p, or else"),
    "shap_width": (BINARY, config(shap=[6]), r"'treeshap_output' the dims \[6\], but it has 7"),
    "statistics": (stump(), config(shap=[7]), "lacks the statistics of training"),
    "name": (BINARY, config().replace("input__0", "input_0"), "did you mean 'input__0'"),
    "type": (BINARY, config().replace("FP32", "FP64", 1), "TYPE_FP64 for input 'input__0'"),
    "ragged": (BINARY, config().replace("dims", "allow_ragged_batch: true dims", 1), "plain rows"),
    "model_type": (BINARY, config(model_type="onnx"), "onnx not recognized as a valid"),
    "threshold": (BINARY, config(threshold="0,5"), "'threshold': expected a number, got '0,5'"),
    "switch": (BINARY, config(predict_proba="maybe"), "'predict_proba': expected true or false"),
}
CASES = {name: (file, config(), words) for name, (file, words) in DAMAGED.items()} | MISCONFIGURED


# So that a sanitizer's report fails every other case.
ENDED_BY_A_SANITIZER = ("lightgbm_cycle", "lightgbm_child") if environment.SANITIZE else ()
IGNORING_CHILDREN = (
    "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


def start(serve, **options):
    served = [
        Model(name, text, {"1/xgboost.model": file}) for name, (file, text, _) in CASES.items()
    ]
    served.append(Model("sound", config(), {"1/checkpoint.tl": stump()}))
    served.append(Model("absent", config(model_type="lightgbm"), {"1/forest.bin": LIGHTGBM}))
    flags = ["--model-control-mode=explicit", "--load-model=sound"]
    return serve(*served, flags=flags, variables=forests.variables(), **options)


@pytest.fixture(scope="module")
def server(serve_module):
    return start(serve_module)


def load_error(server, name):
    assert server.post(f"/v2/repository/models/{name}/load").status != 200
    index = server.post("/v2/repository/index").json()
    return next(entry["reason"] for entry in index if entry["name"] == name)


@pytest.mark.parametrize("name", CASES)
def test_the_error_names_the_cause(server, name):
    if name in ENDED_BY_A_SANITIZER:
        pytest.skip("the fault is Treelite's, and a sanitizer would report it as the reader's")
    assert re.search(CASES[name][2], load_error(server, name))
    assert forests.predict(server, "sound", np.float32([[0] * 6, [1] * 6])).tolist() == [1, 2]


def test_the_cause_is_named_in_a_program_that_ignores_its_children(serve):
    server = start(serve, wrapper=[sys.executable, "-c", IGNORING_CHILDREN])
    for name in ("far_feature", "unknown_field", "lightgbm_child"):
        if name not in ENDED_BY_A_SANITIZER:
            assert re.search(CASES[name][2], load_error(server, name))
    assert forests.predict(server, "sound", np.float32([[0] * 6, [1] * 6])).tolist() == [1, 2]


def test_a_missing_file_is_named(server):
    assert "1/model.txt" in load_error(server, "absent")
