"""Calls from a Python model to other models, where Triton 2.51 is no guide."""

import json
import re
from pathlib import Path

import pytest

from harness import environment, models, probes, traces
from harness.probes import ask, value
from harness.waiting import wait_until

QUEUE = """dynamic_batching {
  default_queue_policy { allow_timeout_override: true default_timeout_microseconds: 600000000 }
}"""

# Each is a call to add_sub, with INPUT0 filled with n.
SUMS = """
def sums(n, model='add_sub', **options):
    a = np.full((1, 16), n, np.int32)
    inputs = tensors(INPUT0=a, INPUT1=np.ones_like(a))
    return InferenceRequest(model_name=model, inputs=inputs, requested_output_names=[], **options)

def total(response):
    return seen(response)['OUTPUT0'][0][0]
"""


@pytest.fixture(scope="module")
def trace_file(tmp_path_factory):
    return tmp_path_factory.mktemp("traces") / "trace.json"


@pytest.fixture(scope="module")
def server(serve_module, trace_file):
    served = (
        probes.model(),
        probes.model("other", config=QUEUE),
        probes.stream(),
        models.add_sub(),
        models.add_sub("sequence", config="sequence_batching {}"),
    )
    flags = ["--model-control-mode=explicit", f"--trace-config=triton,file={trace_file}"]
    flags += [f"--load-model={model.name}" for model in served]
    return serve_module(*served, models.add_sub("spare"), flags=flags)


def test_parameters_go_both_ways(server):
    parameters = {"b": False, "n": -(2**63), "s": 'é"'}
    echo = "InferenceResponse([], parameters=json.loads(request.parameters()))"
    code = f"r = call('other', {echo!r}, parameters={parameters})\n"
    code += "r.parameters(), r.exec().parameters()"
    assert [json.loads(text) for text in value(server, code)] == [parameters] * 2


def test_each_streamed_response_has_its_parameters(server):
    code = "for n in (0, 1): send(InferenceResponse([], parameters={'n': n}), n)"
    texts = value(server, f"[r.parameters() for r in call('stream', {code!r}).exec(True)]")
    assert texts == ['{"n":0}', '{"n":1}']


def test_a_sequence_may_have_a_name(server):
    code = "seen(call('other', 'request.correlation_id()', correlation_id='7').exec())"
    assert value(server, code) == {"TEXT": [b"'7'"]}


@pytest.mark.parametrize("field", ["request_id", "correlation_id"])
def test_an_id_is_never_cut_short(server, field):
    assert f"{field} must be UTF-8 text" in ask(server, f"call('other', '', {field}='a\\0b')")


def test_a_call_times_out_in_the_queue(server, tmp_path):
    held = str(tmp_path / "held")
    holding = f"os.mkdir({held!r})\nwhile os.path.exists({held!r}): time.sleep(0.001)"
    code = f"""
        first = call('other', {holding!r}).async_exec()
        while not os.path.exists({held!r}): time.sleep(0.001)
        late = call('other', '0', timeout=1000).exec()
        os.rmdir({held!r})
        seen([await first, late])
    """
    assert value(server, code) == [{"TEXT": [b"None"]}, (4, "Request timeout expired")]


def test_an_error_keeps_its_code_and_its_place_in_a_stream(server):
    failure = "InferenceResponse(error=TritonError('why', TritonError.NOT_FOUND))"
    assert value(server, f"seen(call('other', {failure!r}).exec())") == (2, "why")
    code = f"send(text('a')); send({failure}); send(text('b')); send({failure}, FINAL)"
    responses = value(server, f"seen(call('stream', {code!r}).exec(decoupled=True))")
    assert responses == [{"TEXT": [b"a"]}, (2, "why"), {"TEXT": [b"b"]}, (2, "why")]


def test_a_call_to_an_unknown_model_names_the_cause(server):
    _, message = value(server, "seen(call('absent', '').exec())")
    assert "inference: Request for unknown model: 'absent' is not found" in message


def test_cancel_reaches_the_other_model(server):
    patient = (
        "send(text('begun'))\nwhile not sender.is_cancelled(): time.sleep(0.001)\n"
        "send(InferenceResponse(error=TritonError('stopped', TritonError.CANCELLED)), FINAL)"
    )
    code = f"""
        responses = call('stream', {patient!r}).exec(decoupled=True)
        first = next(responses)
        responses.cancel()
        outcome = seen([first, *responses])
        responses.cancel()
        outcome
    """
    assert value(server, code) == [{"TEXT": [b"begun"]}, (7, "stopped")]


def test_an_iterator_does_not_repeat_its_only_response(server):
    code = "it = call('other', '1').exec(True); seen(next(it)), seen(it), seen(it)"
    assert value(server, code) == ({"TEXT": [b"1"]}, [], [{"TEXT": [b"1"]}])


def test_many_threads_call_at_once(server):
    code = """
from concurrent.futures import ThreadPoolExecutor
together = threading.Barrier(80)
def work(n):
    together.wait()
    return [total(sums(n * 10 + k).exec()) for k in range(10)]
with ThreadPoolExecutor(80) as pool:
    totals = sum(pool.map(work, range(80)), [])
totals
"""
    assert value(server, SUMS + code) == list(range(1, 801))


def test_more_awaited_calls_than_threads(server):
    code = "[total(r) for r in await asyncio.gather(*(sums(n).async_exec() for n in range(100)))]"
    assert value(server, SUMS + code) == list(range(1, 101))


@pytest.mark.slow
def test_thousands_of_calls_leave_nothing_behind(server):
    """Under ASan, the server's exit is the check of its memory."""
    code = """
ballast = 'x' * 32000
for n in range(250):
    sums(n, request_id=ballast).exec()
    sums(n, request_id=ballast).exec(decoupled=True)
    assert call('add_sub', ballast).exec().has_error()
    next(call('stream', 'send(text("")); send(flags=FINAL) #' + ballast).exec(decoupled=True))
gc.collect()
sys.getallocatedblocks(), len(os.listdir('/proc/self/fd'))
"""

    def footprint():
        blocks, files = value(server, SUMS + code)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return blocks, files, int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    blocks, files, kilobytes = (after - before for before, after in zip(footprint(), footprint()))
    assert blocks < 200
    assert files <= 0
    assert kilobytes < 4000 or environment.SANITIZE  # one kind of call that leaked would be 8000


def test_a_call_continues_the_trace(server, trace_file):
    """Those that are refused too, or ASan would report their traces."""
    settings = {"trace_level": ["TIMESTAMPS"], "trace_rate": "1", "log_frequency": "1"}
    assert server.post("/v2/models/probe/trace/setting", settings).status == 200
    code = """
invalid = call('add_sub', '', trace=request.trace())
unscheduled = sums(1, 'sequence', trace=request.trace())
[r.exec().has_error() for r in (invalid, unscheduled, sums(1, trace=request.trace()))]
"""
    failed = value(server, SUMS + code, id="traced")
    assert server.post("/v2/models/probe/trace/setting", {"trace_level": ["OFF"]}).status == 200
    assert failed == [True, True, False]
    (parent,) = traces.wait_for(trace_file.with_suffix(".json.0"), "traced")
    children = traces.read(trace_file.with_suffix(".json.0"))[1:]
    parents = {child.model_name: child.parent_id for child in children}
    assert parents == {"sequence": parent.id, "add_sub": parent.id}


def test_load_and_unload(server):
    code = """
was_ready = is_model_ready('spare')
load_model('spare')
was_ready, is_model_ready('spare', '1'), total(sums(1, 'spare').exec()), unload_model('spare')
"""
    assert value(server, SUMS + code) == (False, True, 2, None)
    wait_until(lambda: not value(server, "is_model_ready('spare')"), "the unload")


def test_load_with_a_config_and_files(server):
    files = {"file:7/model.onnx": models.add_sub().onnx}
    code = f"""
load_model('made', config='{{"backend": "onnxruntime"}}', files={files})
total(sums(1, 'made', model_version=7).exec()), unload_model('made', unload_dependents=True)
"""
    assert value(server, SUMS + code) == (2, None)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("load_model('absent')", "Failed to load model: failed to load 'absent'"),
        ("load_model('spare', config='{')", "Failed to load model: "),
        ("load_model('spare', files=['a'])", "files should be a dictionary"),
        ("load_model('spare', '{}', {'file:1/a': 1})", "must be bytes, not int"),
        ("load_model('spare\\0')", "model_name must be UTF-8 text without NUL"),
        ("is_model_ready('spare', '0')", "version should be an integral value > 0"),
    ],
)
def test_control_refusals(server, code, words):
    assert words in ask(server, code)
