"""Streams, and calls from one Python model to another, on whelk and on real Triton 2.51."""

import pytest
from google.protobuf.json_format import MessageToDict

from harness import oracle, probes, rpc, sequences


@pytest.fixture(scope="module")
def servers(serve_module):
    served = (
        probes.model(body=probes.ASYNC_BODY),
        probes.model("other", config="version_policy { all {} }", versions=(1, 3)),
        probes.model("sequence", config=sequences.batching()),
        probes.stream(),
    )
    flags = ["--disable-auto-complete-config"]
    spawned = [
        serve_module.spawn(*served, program=program, flags=flags)
        for program in ("triton", "tritonserver")
    ]
    for server in spawned:
        server.wait_for_ports()
    return oracle.Pair(*spawned)


ONE, TWO = (f"answer(OUT=np.int32([{number}]))" for number in (1, 2))
FAILURE = "InferenceResponse(error=TritonError('why'))"


def attempt(send):
    """Code that reports in a last response how the sender refused this."""
    return f"try: {send}\nexcept Exception as e: send(text(repr(type(e).__name__) + str(e)), FINAL)"


STREAMS = {
    "none": "send(flags=FINAL)",
    "final with the last": f"send({ONE}); send({TWO}, FINAL)",
    "final alone": f"send({ONE}); send(response={TWO}); send(None, FINAL)",
    "without outputs": "send(InferenceResponse([])); send(flags=FINAL)",
    "an error at the end": f"send({ONE}); send({FAILURE}, FINAL)",
    "from a thread": f"threading.Thread(target=lambda: (send({ONE}), send({TWO}, FINAL))).start()",
    "reused": "a = np.int32([1]); send(answer(OUT=a)); a += 1; send(answer(OUT=a), FINAL)",
    "undeclared": "send(answer(OUT=np.int32([1]), OTHER=[2]), FINAL)",
    "not cancelled": "send(text(repr((sender.is_cancelled(), request.is_cancelled()))), FINAL)",
    "nothing to send": attempt("send()"),
    "unknown flag": attempt(f"send({ONE}, 2)"),
}


def streamed(server, code):
    wish = rpc.parameters(triton_enable_empty_final_response=True)
    with rpc.Stream(server) as stream:
        stream.send(probes.message(code, model="stream", id="mine", parameters=wish))
        return [MessageToDict(reply) for reply in stream.finish()]


@pytest.mark.parametrize("case", STREAMS)
def test_stream(servers, case):
    triton, whelk = (streamed(server, STREAMS[case]) for server in servers)
    assert whelk == triton
    assert whelk


# In Triton 2.51, a call hangs on an error that comes after a response.
@pytest.mark.parametrize("case", [case for case in STREAMS if case != "an error at the end"])
def test_streamed_call(servers, case):
    probes.compare(servers, f"seen(call('stream', {STREAMS[case]!r}).exec(decoupled=True))")


ABOUT = "r = request; r.request_id(), r.correlation_id(), r.flags(), r.timeout(), r.parameters()"
VERSION = "self.args['model_version']"
BOTH = "answer(OUT=given(request) + 1, TEXT=np.array([b'a\\\\0'], object))"
THREE = repr(f"send({ONE}); send({TWO}); send({ONE}, FINAL)")
CALLS = [
    f"seen(call('other', {ABOUT!r}).exec())",
    f"seen(call('other', {ABOUT!r}, request_id='\\xe9', timeout=2**40).exec())",
    f"seen(call('other', {ABOUT!r}, correlation_id=2**64 - 1, flags=3).exec())",
    f"[seen(call('other', {VERSION!r}, model_version=v).exec()) for v in (-1, 1, 3)]",
    *(
        f'r = call("other", "{BOTH}", {wanted}, tensors(IN=np.int32({values})))\n'
        "seen(r.exec().output_tensors())"
        for wanted, values in [([], [1, 2]), (["OUT"], []), (["TEXT", "OUT"], [3])]
    ),
    f"a = call('other', {ONE!r}).exec().output_tensors()[0].as_numpy(); a += 1; a",
    f"r = call('other', {ONE!r}); seen([r.exec(), r.exec()])",
    f"seen(call('other', {FAILURE!r}).exec())",
    f"call('other', {FAILURE!r}).exec().output_tensors()",
    "seen(call('other', 'InferenceResponse([])').exec())",
    f"seen(call('other', {ONE!r}).exec(decoupled=True))",
    f"seen(call('other', {FAILURE!r}).exec(decoupled=True))",
    f"seen(await call('other', {ONE!r}).async_exec())",
    "seen(await asyncio.gather(*(call('other', str(n)).async_exec() for n in range(5))))",
    f"seen(await call('stream', {THREE}).async_exec(decoupled=True))",
    f"it = call('stream', {THREE}).exec(True); seen(next(it)), seen(it), seen(it)",
    f"it = call('stream', {THREE}).exec(True); seen(next(it)), seen(next(it)), iter(it) is it",
    """seen(call('other', "seen(call('other', '5', model_version=1).exec())").exec())""",
    *(
        f"seen(call('sequence', {ABOUT!r}, correlation_id={key}, flags=f).exec() for f in (1, 2))"
        for key in ("7", "2**64 - 1")
    ),
    "[is_model_ready(*m) for m in [['other'], ['other', '1'], ['other', '2'], ['absent']]]",
]


@pytest.mark.parametrize("code", CALLS)
def test_call(servers, code):
    probes.compare(servers, code)


REFUSED = [
    "call('absent', '0')",
    "call('other', '0', model_version=2)",
    "call('other', '0', ['OTHER'])",
    "call('other', '0', inputs=tensors(OTHER=[1]))",
    "call('other', '0', inputs=tensors(IN=[1.5]))",
    "call('other', '0', inputs=tensors(IN=np.int32([[1]])))",
    "call('other', '0', inputs=tensors(CODE=np.array([b'0'], object)))",
    "InferenceRequest(model_name='other', inputs=[], requested_output_names=[])",
    "call('sequence', '0')",
    "call('sequence', '0', correlation_id=99)",
]


@pytest.mark.parametrize(
    "code",
    [
        *(f"seen([{made}.exec()])" for made in [*REFUSED, "call('stream', '0')"]),
        f"seen({REFUSED[0]}.exec(decoupled=True))",
        f"seen([await {REFUSED[0]}.async_exec()])",
    ],
)
def test_a_refused_call_gives_a_response_with_the_error(servers, code):
    (triton,), (whelk,) = (probes.value(server, code) for server in servers)
    assert whelk[0] == triton[0]
    context, _, cause = triton[1].partition("inference: ")
    assert whelk[1].startswith(context)
    assert cause.rstrip(". ") in whelk[1]
