"""ONNX models and the folders that hold them.

Every builder takes the keywords of `onnx_model`: `config` adds lines to config.pbtxt (None leaves
the file out), `max_batch_size` puts a batch dimension in front, and `versions` lists the folders.
Types have their wire names, such as "FP32" and "BYTES".
"""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper

DTYPES = {
    "BOOL": np.bool_,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "FP16": np.float16,
    "FP32": np.float32,
    "FP64": np.float64,
    "BF16": ml_dtypes.bfloat16,
    "BYTES": np.object_,
}
LABELS = ("limpet", "whelk", "cockle", "razor clam")

# The onnx package's defaults are newer than ONNX Runtime reads.
IR_VERSION = 8
OPSET = 13


@dataclass
class Tensor:
    name: str
    datatype: str
    dims: tuple  # as in config.pbtxt: no batch dimension, and -1 for any size
    config: str = ""  # more fields of its entry there
    reshape: tuple | None = None  # what the graph sees, where that differs

    def entry(self):
        datatype = "STRING" if self.datatype == "BYTES" else self.datatype
        reshape = "" if self.reshape is None else f" reshape {{ shape: {list(self.reshape)} }}"
        head = f"name: {json.dumps(self.name)} data_type: TYPE_{datatype} dims: {list(self.dims)}"
        return f"{{ {head}{reshape} {self.config} }}"

    def value_info(self, batched=False):
        dims = self.dims if self.reshape is None else self.reshape
        shape = ["batch"] * batched + [None if dim < 0 else dim for dim in dims]
        onnx_type = helper.np_dtype_to_tensor_dtype(np.dtype(DTYPES[self.datatype]))
        return helper.make_tensor_value_info(self.name, onnx_type, shape)


@dataclass
class Model:
    """A model's folder. A test may change any field before it is written."""

    name: str
    config: str | bytes | None
    files: dict = field(default_factory=dict)  # relative path: bytes, text or a Path to copy

    def write(self, repository):
        folder = Path(repository) / self.name
        folder.mkdir(parents=True)
        config = {} if self.config is None else {"config.pbtxt": self.config}
        for name, content in (self.files | config).items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copy(content, path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    @property
    def onnx(self):
        return self.files["1/model.onnx"]


def repository(folder, *models):
    """Writes the models into `folder`, which it makes if need be, and returns it."""
    folder.mkdir(parents=True, exist_ok=True)
    for model in models:
        model.write(folder)
    return folder


def config_text(backend, max_batch_size, inputs, outputs, more=""):
    lines = [f'backend: "{backend}"', f"max_batch_size: {max_batch_size}"]
    lines += [f"input {tensor.entry()}" for tensor in inputs]
    lines += [f"output {tensor.entry()}" for tensor in outputs]
    return "\n".join([*lines, more, ""])


def node(operator, inputs, outputs, **attributes):
    """A graph's node, with its tensors' names separated by spaces."""
    return helper.make_node(operator, inputs.split(), outputs.split(), **attributes)


def onnx_model(
    name, nodes, inputs, outputs, *, weights=None, max_batch_size=0, config="", versions=(1,)
):
    """Any graph. `inputs` and `outputs` are Tensors; `weights` maps names to arrays."""
    batched = max_batch_size > 0
    graph = helper.make_graph(
        nodes,
        name,
        [tensor.value_info(batched) for tensor in inputs],
        [tensor.value_info(batched) for tensor in outputs],
        [numpy_helper.from_array(array, key) for key, array in (weights or {}).items()],
    )
    content = helper.make_model(
        graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    ).SerializeToString()
    if config is not None:
        config = config_text("onnxruntime", max_batch_size, inputs, outputs, config)
    return Model(name, config, {f"{version}/model.onnx": content for version in versions})


def add_sub(name="add_sub", datatype="INT32", dims=(16,), max_batch_size=8, **options):
    """OUTPUT0 is INPUT0 + INPUT1, and OUTPUT1 is INPUT0 - INPUT1."""
    return onnx_model(
        name,
        [node("Add", "INPUT0 INPUT1", "OUTPUT0"), node("Sub", "INPUT0 INPUT1", "OUTPUT1")],
        [Tensor("INPUT0", datatype, dims), Tensor("INPUT1", datatype, dims)],
        [Tensor("OUTPUT0", datatype, dims), Tensor("OUTPUT1", datatype, dims)],
        max_batch_size=max_batch_size,
        **options,
    )


def identity(datatype="FP32", dims=(-1,), name=None, **options):
    """OUTPUT0 is INPUT0. The name is identity_fp32 and so on. A scalar needs config=None."""
    return onnx_model(
        name or f"identity_{datatype.lower()}",
        [node("Identity", "INPUT0", "OUTPUT0")],
        [Tensor("INPUT0", datatype, dims)],
        [Tensor("OUTPUT0", datatype, dims)],
        **options,
    )


def classifier(name="classifier", datatype="FP32", labels=LABELS, classes=None, **options):
    """Its scores, OUTPUT0, are INPUT0. `classes` defaults to the number of labels."""
    dims = (classes or len(labels),)
    model = onnx_model(
        name,
        [node("Identity", "INPUT0", "OUTPUT0")],
        [Tensor("INPUT0", datatype, dims)],
        [Tensor("OUTPUT0", datatype, dims, 'label_filename: "labels.txt"')],
        **options,
    )
    model.files["labels.txt"] = "".join(f"{label}\n" for label in labels)
    return model


def optional(name="optional", **options):
    """OUTPUT0 is INPUT0 + OFFSET, FP32 [2]. OFFSET may be left out, and is then [10, 20]."""
    return onnx_model(
        name,
        [node("Add", "INPUT0 OFFSET", "OUTPUT0")],
        [Tensor("INPUT0", "FP32", (2,)), Tensor("OFFSET", "FP32", (2,), "optional: true")],
        [Tensor("OUTPUT0", "FP32", (2,))],
        weights={"OFFSET": np.array([10, 20], np.float32)},
        **options,
    )


def transpose(name="transpose", max_batch_size=8, **options):
    """Clients see FP32 [6] on both sides. The graph sees [2, 3] and gives its transpose."""
    axes = [0, 2, 1] if max_batch_size else [1, 0]
    return onnx_model(
        name,
        [node("Transpose", "INPUT0", "OUTPUT0", perm=axes)],
        [Tensor("INPUT0", "FP32", (6,), reshape=(2, 3))],
        [Tensor("OUTPUT0", "FP32", (6,), reshape=(3, 2))],
        max_batch_size=max_batch_size,
        **options,
    )


def versioned(name="versioned", versions=(1, 2, 3), **options):
    """OUTPUT0 is INPUT0, INT32 [1], plus the number of the version that ran."""
    files = {}
    for version in versions:
        model = onnx_model(
            name,
            [node("Add", "INPUT0 version", "OUTPUT0")],
            [Tensor("INPUT0", "INT32", (1,))],
            [Tensor("OUTPUT0", "INT32", (1,))],
            weights={"version": np.array([version], np.int32)},
            versions=[version],
            **options,
        )
        files |= model.files
    return Model(name, model.config, files)


def lookup(name="lookup", **options):
    """OUTPUT0 is [10, 20, 30][INPUT0], INT64 [1]. Any other index fails inside the engine."""
    return onnx_model(
        name,
        [node("Gather", "table INPUT0", "OUTPUT0")],
        [Tensor("INPUT0", "INT64", (1,))],
        [Tensor("OUTPUT0", "INT64", (1,))],
        weights={"table": np.array([10, 20, 30], np.int64)},
        **options,
    )


def counter(name="counter", **options):
    """Counts up to INPUT0, INT64 [1], at a microsecond or two a step, and returns the count."""
    step = helper.make_graph(
        [node("Identity", "going", "still_going"), node("Add", "count one", "next")],
        "step",
        [
            Tensor("turn", "INT64", ()).value_info(),
            Tensor("going", "BOOL", ()).value_info(),
            Tensor("count", "INT64", (1,)).value_info(),
        ],
        [
            Tensor("still_going", "BOOL", ()).value_info(),
            Tensor("next", "INT64", (1,)).value_info(),
        ],
    )
    return onnx_model(
        name,
        [node("Squeeze", "INPUT0", "steps"), node("Loop", "steps yes zero", "OUTPUT0", body=step)],
        [Tensor("INPUT0", "INT64", (1,))],
        [Tensor("OUTPUT0", "INT64", (1,))],
        weights={"yes": np.array(True), "zero": np.zeros(1, np.int64), "one": np.ones(1, np.int64)},
        **options,
    )


def copier(name="copier", datatype="INT32", dims=(-1,), *, pairs=1, max_batch_size=0, config=""):
    """On the identity backend: OUTPUT0 is INPUT0, and so on."""
    inputs, outputs = (
        [Tensor(f"{side}{i}", datatype, dims) for i in range(pairs)] for side in ("INPUT", "OUTPUT")
    )
    text = config_text("identity", max_batch_size, inputs, outputs, config)
    return Model(name, text, {"1/.keep": b""})
