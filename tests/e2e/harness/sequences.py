"""Models with sequence_batching, and requests for them."""

import numpy as np
from onnx import TensorProto

from . import wire
from .models import Tensor, config_text, node, onnx_model

HOUR_US = 3_600_000_000
NO_START = "must specify the START flag on the first request of the sequence"


def batching(*lines, idle_us=HOUR_US):
    return f"sequence_batching {{ max_sequence_idle_microseconds: {idle_us} {' '.join(lines)} }}"


def control(name, kind, values):
    return (
        f'control_input {{ name: "{name}" control {{ kind: CONTROL_SEQUENCE_{kind} {values} }} }}'
    )


def state(input_name, output_name, datatype, dims, more=""):
    names = f'input_name: "{input_name}" output_name: "{output_name}"'
    return f"state {{ {names} data_type: TYPE_{datatype} dims: {list(dims)} {more} }}"


def initial(datatype, dims, data="zero_data: true"):
    return f'initial_state {{ name: "first" data_type: TYPE_{datatype} dims: {list(dims)} {data} }}'


def marks(sequence, flags=""):
    """A request's parameters. `flags` holds "start", "end", both or neither."""
    return {
        "sequence_id": sequence,
        "sequence_start": "start" in flags,
        "sequence_end": "end" in flags,
    }


def step(sequence, flags="", value=1, batched=True):
    """A request whose x is INT32: one value, or a list of them."""
    x = np.array(value, np.int32, ndmin=1 + batched)
    return wire.inputs(x=x) | {"parameters": marks(sequence, flags)}


def model(name, nodes, inputs, outputs, hidden, config, *, max_batch_size, instances=1, **options):
    """An ONNX model whose config lists none of the tensors that are named in `hidden`."""
    made = onnx_model(name, nodes, inputs, outputs, max_batch_size=max_batch_size, **options)
    listed = ([each for each in side if each.name not in hidden] for side in (inputs, outputs))
    group = f"instance_group {{ kind: KIND_CPU count: {instances} }}"
    made.config = config_text("onnxruntime", max_batch_size, *listed, f"{group}\n{config}")
    return made


def summer(name, *lines, more_state="", factor=1, max_batch_size=4, config="", **options):
    """y is the sum of factor * x over the sequence. x must be below 100, or the engine fails."""
    return model(
        name,
        [
            node("Gather", "table x", "term"),
            node("Add", "term sum", "next"),
            node("Identity", "next", "y"),
        ],
        [Tensor("x", "INT32", (1,)), Tensor("sum", "INT32", (1,))],
        [Tensor("y", "INT32", (1,)), Tensor("next", "INT32", (1,))],
        ("sum", "next"),
        config
        + batching(
            state("sum", "next", "INT32", (1,), more_state or initial("INT32", (1,))),
            *lines,
            idle_us=options.pop("idle_us", HOUR_US),
        ),
        max_batch_size=max_batch_size,
        weights={"table": np.arange(100, dtype=np.int32) * factor},
        **options,
    )


def witness(name, id_type="UINT64", *lines, config=""):
    """Tells what the graph saw: the controls, the request's row, and the sums of READY and of x."""
    controls = {"START": "INT32", "END": "FP32", "READY": "BOOL", "ID": id_type}
    told = dict.fromkeys(("row", "ready_rows", "x_sum"), "INT32")
    return model(
        name,
        [
            *(node("Identity", each, each.lower()) for each in controls),
            node("Sub", "x x", "zeros"),
            node("Add", "zeros one", "ones"),
            node("CumSum", "ones axis", "row", exclusive=1),
            node("Cast", "READY", "ready_ones", to=TensorProto.INT32),
            node("ReduceSum", "ready_ones", "ready_count"),
            node("Add", "zeros ready_count", "ready_rows"),
            node("ReduceSum", "x", "all_x"),
            node("Add", "zeros all_x", "x_sum"),
        ],
        [Tensor(each, kind, (1,)) for each, kind in ({"x": "INT32"} | controls).items()],
        [Tensor(each.lower(), kind, (1,)) for each, kind in (controls | told).items()],
        controls,
        config
        + batching(
            control("START", "START", "int32_false_true: [-3, 7]"),
            control("END", "END", "fp32_false_true: [0.5, 2.5]"),
            control("READY", "READY", "bool_false_true: [false, true]"),
            control("ID", "CORRID", f"data_type: TYPE_{id_type.replace('BYTES', 'STRING')}"),
            *lines,
        ),
        max_batch_size=4,
        weights={"one": np.array(1, np.int32), "axis": np.array(0, np.int32)},
    )


class Steps:
    """Sends steps to one model over HTTP, and on leaving ends the sequences that it began."""

    def __init__(self, server, name, batched=True):
        self._server, self._name, self._batched = server, name, batched
        self._open = set()

    def reply(self, sequence, flags="", value=1, **more):
        if "start" in flags:
            self._open.add(sequence)
        if "end" in flags:
            self._open.discard(sequence)
        return self._server.infer(self._name, step(sequence, flags, value, self._batched) | more)

    def __call__(self, *arguments, **options):
        """The outputs of a step that must succeed."""
        return self.reply(*arguments, **options).outputs()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for sequence in list(self._open):
            self.reply(sequence, "end")
