"""Python models for tests, written as the body of their class.

model("twice", '''
    def execute(self, requests):
        return [answer(OUT=given(request, "IN") * 2) for request in requests]
''')
"""

import textwrap

from harness.models import Model, Tensor, config_text

DECOUPLED = "model_transaction_policy { decoupled: true }"

PREAMBLE = """\
import asyncio, json, os, sys, threading, time

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def given(request, name="IN"):
    return pb_utils.get_input_tensor_by_name(request, name).as_numpy()


def tensors(**arrays):
    return [pb_utils.Tensor(name, np.asarray(array)) for name, array in arrays.items()]


def answer(**arrays):
    return pb_utils.InferenceResponse(tensors(**arrays))


class TritonPythonModel:
"""

ECHO = """
    def execute(self, requests):
        return [answer(OUT=given(request)) for request in requests]
"""

ADD_SUB = """
    def execute(self, requests):
        pairs = [(given(request, "INPUT0"), given(request, "INPUT1")) for request in requests]
        return [answer(OUTPUT0=a + b, OUTPUT1=a - b) for a, b in pairs]
"""


def source(body):
    return PREAMBLE + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"


def line_of(model, text):
    """The number of the first line of the model's file that has `text`."""
    lines = model.files["1/model.py"].splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def model(name, body=ECHO, datatype="INT32", *, inputs=None, outputs=None, batch=0, config=""):
    """Unless told otherwise, it has the tensors IN and OUT, each a list of `datatype`."""
    inputs = [Tensor("IN", datatype, (-1,))] if inputs is None else inputs
    outputs = [Tensor("OUT", datatype, (-1,))] if outputs is None else outputs
    text = config_text("python", batch, inputs, outputs, config)
    return Model(name, text, {"1/model.py": source(body)})


def add_sub(name="add_sub", config=""):
    inputs, outputs = (
        [Tensor(f"{side}{i}", "INT32", (16,)) for i in range(2)] for side in ("INPUT", "OUTPUT")
    )
    return model(name, ADD_SUB, inputs=inputs, outputs=outputs, batch=8, config=config)


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
