"""Writes the IR files in this folder, with OpenVINO itself.

"$(python3 -c 'from scripts import pypi; print(pypi.environment("openvino"))')" THIS_FILE
"""

import sys
from pathlib import Path

import numpy as np

sys.modules["openvino_telemetry"] = None  # the package would report its import to its makers

import openvino as ov  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3) / 7


def save(name, inputs, outputs, sinks=(), layout=None):
    results = []
    for names, node in outputs.items():
        node.output(0).set_names(set(names.split()))
        results.append(ops.result(node))
    model = ov.Model(results, list(sinks), inputs, name)
    for port in model.inputs + model.outputs if layout else ():
        ov.layout_helpers.set_layout(port, ov.Layout(layout))
    ov.save_model(model, Path(__file__).with_name(f"{name}.xml"), compress_to_fp16=False)


def source(shape, dtype=np.float32):
    parameter = ops.parameter(ov.PartialShape(shape), dtype, name="x")
    parameter.output(0).set_names({"x"})
    return parameter


def dense(name, shape, layout=None, names="y scores"):
    x = source(shape)
    save(name, [x], {names: ops.matmul(x, ops.constant(WEIGHTS), False, False)}, layout=layout)


def main():
    dense("dense", [1, 4])
    dense("dense_any_rows", [-1, 4])
    dense("dense_with_layout", [1, 4], "NC")

    x = source([4, 4])  # the number of rows is also a constant
    save("four_rows", [x], {"y": ops.negative(ops.reshape(x, np.array([4, 2, 2]), False))})

    x = source([1])
    variable = ov.op.util.VariableInfo()
    variable.data_shape, variable.data_type = ov.PartialShape([1]), ov.Type.f32
    variable.variable_id = "total"
    variable = ov.op.util.Variable(variable)
    total = ops.add(ops.read_value(ops.constant(np.zeros(1, np.float32)), variable), x)
    save("running_total", [x], {"y": total}, [ops.assign(total, variable)])


if __name__ == "__main__":
    main()
