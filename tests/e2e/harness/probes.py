"""A Python model that runs the code in each request, so that one worker serves many tests.

    ask(server, "pb_utils.Tensor('T', np.zeros(2)).shape()") == "[2]"

The code sees `self`, `request` and what pymodels.PREAMBLE has, and may `await`. If its last
expression is an InferenceResponse, that is the reply. Otherwise the output TEXT has the outcome:
the value's repr(), or "raised TYPE: MESSAGE".
"""

import ast
import textwrap

from . import pymodels, rpc, wire
from .models import Tensor

RAISED = "raised "
OPTIONAL = "optional: true"

BODY = """
    def initialize(self, args):
        self.args = args
        try:
            call("probe", "0").exec()
        except Exception as error:
            self.early_call = str(error)

    def execute(self, requests):
        (request,) = requests
        run = asyncio.run if b"await" in given(request, "CODE").flat[0] else finish
        return [run(reply(self, request))]
"""

ASYNC_BODY = """
    async def execute(self, requests):
        return await asyncio.gather(*(reply(self, request) for request in requests))
"""

# Its code has `send`, and has to end the stream itself.
STREAM_BODY = """
    def execute(self, requests):
        for request in requests:
            sender = request.get_response_sender()
            scope = dict(globals(), self=self, request=request, sender=sender, send=sender.send)
            exec(given(request, "CODE").flat[0], scope)
"""

SUPPORT = '''

import ast, gc, weakref
from triton_python_backend_utils import *
from c_python_backend_utils import *


async def reply(self, request):
    scope = dict(globals(), self=self, request=request)
    tree = ast.parse(given(request, "CODE").flat[0])
    last = tree.body[-1]
    if isinstance(last, ast.Expr):
        tree.body[-1] = ast.Assign([ast.Name("_", ast.Store())], last.value)
    ast.fix_missing_locations(tree)
    code = compile(tree, "code.py", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    try:
        pending = eval(code, scope)
        if pending:
            await pending
        value = scope.get("_")
    except Exception as error:
        return text(f"raised {type(error).__name__}: {error}")
    return value if isinstance(value, InferenceResponse) else text(repr(value))


def finish(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value


def text(words):
    return answer(TEXT=np.array([words.encode("utf-8", "backslashreplace")], object))


def call(model, code, outputs=(), inputs=(), **options):
    """A request for another model of this kind."""
    inputs = [*tensors(CODE=np.array([code], object)), *inputs]
    return InferenceRequest(
        model_name=model, inputs=inputs, requested_output_names=list(outputs), **options
    )


def seen(thing):
    """A tensor, a response or several of them as plain values."""
    if isinstance(thing, Tensor):
        array = thing.as_numpy()
        return thing.name(), thing.shape(), str(array.dtype), array.tolist()
    if not isinstance(thing, InferenceResponse):
        return [seen(one) for one in thing]
    if thing.has_error():
        return int(thing.error().code()), thing.error().message()
    return {one.name(): one.as_numpy().tolist() for one in thing.output_tensors()}
'''


def model(name="probe", body=BODY, *, inputs=(), outputs=(), config="", versions=(1,)):
    """It has the inputs CODE and IN and the outputs TEXT and OUT, besides those given."""
    inputs = [Tensor("CODE", "BYTES", (1,)), Tensor("IN", "INT32", (-1,), OPTIONAL), *inputs]
    outputs = [Tensor("TEXT", "BYTES", (1,)), Tensor("OUT", "INT32", (-1,)), *outputs]
    made = pymodels.model(name, body, inputs=inputs, outputs=outputs, config=config)
    source = made.files.pop("1/model.py") + SUPPORT
    made.files = {f"{version}/model.py": source for version in versions}
    return made


def stream(name="stream"):
    return model(name, STREAM_BODY, config=pymodels.DECOUPLED)


def _code(code, raw=False):
    text = textwrap.dedent(code)
    return wire.tensor("CODE", "BYTES", [1], wire.prefixed(text.encode()) if raw else [text])


def body(code, *tensors, **fields):
    """A request over HTTP."""
    return {"inputs": [_code(code), *tensors], **fields}


def message(code, *tensors, model="probe", **fields):
    """A request over gRPC."""
    return rpc.request(model, _code(code, raw=True), *tensors, **fields)


def ask(server, code, *tensors, model="probe", **fields):
    """The outcome as text."""
    return server.infer(model, body(code, *tensors, **fields)).outputs()["TEXT"][0]


def value(server, code, **options):
    """The outcome, which must be a literal."""
    outcome = ask(server, code, **options)
    assert not outcome.startswith(RAISED), outcome
    return ast.literal_eval(outcome)


def compare(servers, code, *tensors, **options):
    """whelk has Triton's value, or raises as it does and opens with its words. Those of a TypeError
    are pybind11's, which whelk does not repeat."""
    triton, whelk = (ask(server, code, *tensors, **options) for server in servers)
    # Both would agree on a slip in the test's own code.
    assert not triton.startswith((f"{RAISED}NameError", f"{RAISED}AttributeError")), triton
    if triton.startswith(RAISED):
        opening = f"{RAISED}TypeError" if triton.startswith(f"{RAISED}TypeError") else triton
        assert whelk.startswith(opening.rstrip(". ")), f"\nTriton: {triton}\nwhelk:  {whelk}"
    else:
        assert whelk == triton, f"\nTriton: {triton}\nwhelk:  {whelk}"
