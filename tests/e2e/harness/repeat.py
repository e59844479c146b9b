"""Models and requests for backends/repeat.c, which is decoupled and behaves as Triton's `repeat`.

    server = serve(repeat.model())
    replies = server.stub.ModelStreamInfer(iter([repeat.message([4, 5, 6])]))
    assert [repeat.value(reply) for reply in replies] == [4, 5, 6]

Response i has IN[i] as OUT, INT32 [1], and i as IDX, UINT32 [1]. It comes from the request's own
thread, DELAY[i] milliseconds after the one before. The final flag follows by itself. The instance
holds the request for WAIT milliseconds. DELAY and WAIT may be left out.

A cancelled request ends with the CANCELLED error "repeat was cancelled"; see wait_for_cancel.

Options are keywords of `model`, or parameters of a request:
  fail_at=N             Response N is the INTERNAL error "repeat was told to fail", and is final
  go_on=True            An error is not final: the other responses follow
  final_with_last=True  The last response carries the final flag
  width=N               OUT holds its value N times. Give it to `model`, which sets the dims by it
"""

import re
import struct

from . import environment, rpc, wire
from .models import Model, Tensor, config_text

FOREVER_MS = 3_600_000  # a delay that only a cancellation ends


def model(name="repeat", config="", *, decoupled=True, instances=1, **options):
    inputs = [
        Tensor("IN", "INT32", (-1,)),
        Tensor("DELAY", "UINT32", (-1,), "optional: true"),
        Tensor("WAIT", "UINT32", (1,), "optional: true"),
    ]
    outputs = [Tensor("OUT", "INT32", (options.get("width", 1),)), Tensor("IDX", "UINT32", (1,))]
    lines = [
        f"model_transaction_policy {{ decoupled: {str(decoupled).lower()} }}",
        f"instance_group {{ kind: KIND_CPU count: {instances} }}",
        *(
            f'parameters {{ key: "{key}" value {{ string_value: "{int(setting)}" }} }}'
            for key, setting in options.items()
        ),
        config,
    ]
    text = config_text("repeat", 0, inputs, outputs, "\n".join(lines))
    library = environment.BUILD / "test-backends" / "repeat" / "libtriton_repeat.so"
    return Model(name, text, {"1/.keep": b"", library.name: library})


def message(values, delays_ms=None, wait_ms=None, *, model="repeat", request_id="", **parameters):
    """A request for gRPC."""
    tensors = [wire.tensor("IN", "INT32", [len(values)], {"int_contents": values})]
    if delays_ms is not None:
        contents = {"uint_contents": delays_ms}
        tensors.append(wire.tensor("DELAY", "UINT32", [len(delays_ms)], contents))
    if wait_ms is not None:
        tensors.append(wire.tensor("WAIT", "UINT32", [1], {"uint_contents": [wait_ms]}))
    return rpc.request(model, *tensors, id=request_id, parameters=rpc.parameters(**parameters))


def value(reply, output="OUT"):
    """The first element of an output in a stream's reply, or None if it has no such output."""
    response = reply.infer_response
    for tensor, data in zip(response.outputs, response.raw_output_contents, strict=True):
        if tensor.name == output:
            return struct.unpack_from("<i", data)[0]
    return None


def wait_for_cancel(server, request_id=""):
    """Waits until the backend has seen the cancellation. Returns how many responses it had sent."""
    pattern = rf"repeat backend: '{re.escape(request_id)}' was cancelled after (\d+) responses"
    return int(server.wait_for_log(pattern)[1])
