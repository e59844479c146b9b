"""Tensors, DLPack, parameters and the log of a Python model, where Triton 2.51 is no guide."""

import os
import re

import ml_dtypes
import numpy as np
import pytest

from harness import environment, probes, pymodels, rpc, samples, torch_models, wire
from harness.models import Model, Tensor
from harness.probes import ask, value


@pytest.fixture(scope="module")
def server(serve_module):
    kinds = ("BF16", "UINT8", "BYTES")
    return serve_module(
        probes.model(
            inputs=[Tensor(f"IN_{kind}", kind, (-1,), probes.OPTIONAL) for kind in kinds],
            outputs=[Tensor(kind, kind, (-1,)) for kind in kinds],
        )
    )


def outputs(server, code, *tensors):
    return rpc.outputs(server.stub.ModelInfer(probes.message(code, *tensors)))


def test_the_first_model_of_the_manual(serve):
    manual = (environment.ROOT / "docs" / "python.md").read_text()
    config, source, command = re.findall(r"^```\w*\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)[
        :3
    ]
    server = serve(Model("shout", config, {"1/model.py": source}))
    assert server.infer("shout", command.split("'")[1]).outputs() == {"LOUD": ["AHOY"]}


def test_type_numbers(server):
    code = "[Tensor('T', np.ones(1, k)).triton_dtype() for k in TRITON_STRING_TO_NUMPY.values()]"
    assert value(server, code) == list(range(1, 14))


def test_numpy_bytes_among_objects_stay_bytes(server):
    code = "a = np.empty(1, object); a[0] = np.bytes_(b'\\xff'); answer(BYTES=a)"
    assert outputs(server, code) == {"BYTES": wire.prefixed(b"\xff")}


def test_arrays_that_a_model_keeps_stay_valid(server):
    keep = "self.kept = [t.as_numpy() for t in request.inputs() if t.name() != 'CODE']"
    numbers = wire.tensor("IN_UINT8", "UINT8", [3], b"abc")
    outputs(server, keep, numbers, wire.tensor("IN_BYTES", "BYTES", [1], wire.prefixed(b"kept")))
    for size in (3, 4 << 20):  # the second outgrows the shared memory
        outputs(server, "0", wire.tensor("IN_UINT8", "UINT8", [size], bytes(size)))
    assert sorted(value(server, "[a.tolist() for a in self.kept]"), key=len) == [
        [b"kept"],
        list(b"abc"),
    ]


@pytest.mark.slow
def test_hundreds_of_megabytes_cross_without_dev_shm(server):
    data = np.random.default_rng(0).bytes(1 << 20) * 300
    tensor = wire.tensor("IN_UINT8", "UINT8", [len(data)], data)
    is_intact = outputs(server, "answer(UINT8=given(request, 'IN_UINT8'))", tensor) == {
        "UINT8": data
    }
    assert is_intact
    for process in (server.process.pid, value(server, "os.getpid()")):
        with open(f"/proc/{process}/maps") as maps:
            assert "/dev/shm" not in maps.read()
        with os.scandir(f"/proc/{process}/fd") as files:
            assert not [file for file in files if os.path.realpath(file).startswith("/dev/shm")]


# DLPack

BF16 = samples.extremes("BF16")
BF16_INPUT = wire.tensor("IN_BF16", "BF16", [BF16.size], BF16.tobytes())
GIVEN_BF16 = "t = get_input_tensor_by_name(request, 'IN_BF16'); "


@pytest.mark.parametrize("source", ["t", "t.to_dlpack()", "t.__dlpack__(max_version=(1, 0))"])
def test_bf16_goes_by_dlpack(server, source):
    code = GIVEN_BF16 + f"InferenceResponse([Tensor.from_dlpack('BF16', {source})])"
    response = server.stub.ModelInfer(probes.message(code, BF16_INPUT))
    assert response.outputs[0].datatype == "BF16"
    assert rpc.outputs(response) == {"BF16": BF16.tobytes()}


def test_bf16_has_no_numpy_form(server):
    assert b"Use to_dlpack()" in outputs(server, GIVEN_BF16 + "t.as_numpy()", BF16_INPUT)["TEXT"]


def test_bf16_of_ml_dtypes(server):
    code = "import ml_dtypes; answer(BF16=np.arange(4).astype(ml_dtypes.bfloat16)[::2])"
    assert outputs(server, code) == {"BF16": np.array([0, 2], ml_dtypes.bfloat16).tobytes()}


def producer(signature, passed):
    """Another library's tensor, on the memory of `a`."""
    return (
        f"type('Theirs', (), dict(__dlpack__=lambda {signature}: a.__dlpack__({passed}), "
        "__dlpack_device__=lambda self: (1, 0)))()"
    )


SOURCES = {
    "array": "a",
    "capsule": "a.__dlpack__()",
    "versioned capsule": "a.__dlpack__(max_version=(1, 0))",
    "old library": producer("self, stream=None", ""),
    "new library": producer("self, *, max_version", "max_version=max_version"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_from_dlpack_shares_memory_for_as_long_as_it_is_needed(server, source):
    code = f"""
        base = np.arange(8.0); a = base[2:].reshape(3, 2); alive = weakref.ref(base)
        view = Tensor.from_dlpack('T', {SOURCES[source]}).as_numpy()
        a[0, 0] = 9
        del base, a; gc.collect()
        before = view.tolist(), alive() is not None
        del view
        before, alive() is None
    """
    assert value(server, code) == (([[9, 3], [4, 5], [6, 7]], True), True)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
@pytest.mark.parametrize("use", ["capsule", "Tensor.from_dlpack('U', capsule)"])
def test_a_capsule_keeps_its_memory_and_then_frees_it(server, max_version, use):
    code = f"""
        a = np.arange(3); alive = weakref.ref(a)
        capsule = Tensor('T', a).__dlpack__(max_version={max_version})
        holder = {use}
        del a, capsule
        before = alive() is not None
        del holder
        before, alive() is None
    """
    assert value(server, code) == (True, True)


def test_capsules_where_numpy_makes_none(server):
    code = """
        from whelk_worker import capsules
        def offer():
            a = np.arange(3, dtype=np.uint8)
            capsule = capsules.make(a, a.ctypes.data, a.shape)
            tensor = capsules.content_of(capsule).tensor
            tensor.code, tensor.bits = 1, 8
            return capsule, weakref.ref(a)
        (used, first), (unused, second) = offer(), offer()
        taken = Tensor.from_dlpack('T', used)
        offer()
        before = taken.as_numpy().tolist(), first() is not None, second() is not None
        del taken, unused
        offer()
        before, first() is None, second() is None
    """
    assert value(server, code) == (([0, 1, 2], True, True), True, True)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("np.from_dlpack(t)[0] = 5; a.tolist()", [5, 1]),
        ("np.from_dlpack(t, device='cpu', copy=False)[0] = 5; a.tolist()", [5, 1]),
        ("np.from_dlpack(t, copy=True)[0] = 5; a.tolist()", [0, 1]),
        ("a.flags.writeable = False; np.from_dlpack(t).flags.writeable", False),
        ("a.flags.writeable = False; seen(Tensor.from_dlpack('U', t))[-1]", [0, 1]),
        ("seen(Tensor.from_dlpack('U', np.array([True])))[2:]", ("bool", [True])),
        ("seen(Tensor.from_dlpack('U', np.array(2.5).__dlpack__()))[1:]", ([], "float64", 2.5)),
    ],
)
def test_numpys_conventions(server, code, expected):
    assert value(server, f"a = np.arange(2); t = Tensor('T', a); {code}") == expected


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("Tensor('T', a).__dlpack__(dl_device=(2, 0))", "BufferError: Tensor 'T' is in the CPU"),
        ("c = a.__dlpack__(); [Tensor.from_dlpack('T', c) for _ in 'ab']", "used only once"),
        ("Tensor.from_dlpack('T', a[::2])", "not contiguous"),
        ("Tensor.from_dlpack('T', a[::2].__dlpack__())", "not contiguous"),
        ("Tensor.from_dlpack('T', a.astype(complex))", "type is not supported: code 5, 128 bits"),
        ("Tensor.from_dlpack('T', [1])", "attributes, and is a list"),
        (f"Tensor.from_dlpack('T', {SOURCES['old library'].replace('(1,', '(2,')})", "a GPU's"),
    ],
)
def test_dlpack_refusals(server, code, words):
    assert words in ask(server, f"a = np.arange(4); {code}")


@pytest.mark.slow
def test_pytorchs_conventions(serve):
    config = pymodels.parameter("EXECUTION_ENV_PATH", torch_models.prefix())
    code = """
        import torch.utils.dlpack
        outcomes = []
        for dtype in (torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float32):
            x = torch.arange(9).reshape(3, 3).to(dtype)[1:]
            for source in (x, torch.utils.dlpack.to_dlpack(x)):
                t = Tensor.from_dlpack('T', source)
                back = [torch.from_dlpack(t.to_dlpack()), torch.from_dlpack(t)]
                back += [torch.from_dlpack(t, device='cpu', copy=copy) for copy in (False, True)]
                assert all(y.dtype == dtype and torch.equal(x, y) for y in back), dtype
                outcomes.append([y.data_ptr() == x.data_ptr() for y in back])
        outcomes
    """
    assert value(serve(probes.model(config=config)), code) == [[True, True, True, False]] * 10


# Parameters

PARAMETERS = {"flag": True, "least": -(2**63), "text": 'é"\n', "empty": ""}


def test_response_parameters(server):
    code = f"InferenceResponse([], parameters={PARAMETERS})"
    assert server.infer("probe", probes.body(code)).json()["parameters"] == PARAMETERS
    received = server.stub.ModelInfer(probes.message(code)).parameters
    assert {key: one.ListFields()[0][1] for key, one in received.items()} == PARAMETERS


@pytest.mark.parametrize("maker", ["InferenceResponse([], ", "call('m', '', "])
@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ([], "a dict, got <class 'list'>"),
        ({1: 2}, "keys to have type str"),
        ({"a": 0.5}, "values to have type bool/int/str"),
        ({"a": 2**63}, "'a' does not fit in 64 bits"),
        ({"a": "b\0c"}, "'a' must be UTF-8 text without NUL"),
        ({"a\ud800": 1}, "must be UTF-8 text without NUL"),
    ],
    ids=ascii,
)
def test_bad_parameters(server, maker, parameters, words):
    outcome = ask(server, f"{maker}parameters={parameters!a})")
    assert outcome.startswith("raised TritonModelException")
    assert words in outcome


def test_a_request_may_have_fractions_among_its_parameters(server):
    parameters = {"a": 0.1, "b": 2.0, "c": -1e300}
    text = value(server, "request.parameters()", parameters=parameters)
    assert text == '{"a":0.1,"b":2.0,"c":-1e+300}'


def test_an_error_keeps_what_follows_a_nul(server):
    code = "InferenceResponse(error=TritonError('a\\0b\\udc80', TritonError.INVALID_ARG))"
    reply = server.infer("probe", probes.body(code))
    assert (reply.status, reply.error) == (400, "a\\x00b\\udc80")


# The log


def entries(server, code):
    """The level, place and text of each line that the code adds to the log."""
    before = len(server.log)
    assert ask(server, code) == "None"
    lines = [line for line in server.log[before:].splitlines() if " code.py:" in line]
    return [re.fullmatch(r"(\w)\d+ \S+ \d+ (\S+)\] (.*)", line).groups() for line in lines]


def test_levels_and_places(server):
    code = (
        "Logger.log_info('a')\nLogger.log_warn('b')\nLogger.log_error('c')\n"
        "Logger.log_verbose('d')\nLogger.log('e')\nLogger.log('f', Logger.ERROR)"
    )
    everything = [
        (level, f"code.py:{line}", f'"{text}"')
        for line, (level, text) in enumerate(zip("IWEIIE", "abcdef"), 1)
    ]
    assert entries(server, code) == everything[:3] + everything[4:]
    assert server.post("/v2/logging", {"log_verbose_level": 1}).status == 200
    verbose = entries(server, code)
    assert server.post("/v2/logging", {"log_verbose_level": 0}).status == 200
    assert verbose == everything


def test_a_message_stays_one_whole_line(server):
    ((_, _, text),) = entries(server, r"Logger.log_info('a\nE0101 b\0c %s \u00e9 \udc80')")
    assert text == r'"a\nE0101 b\\x00c %s é \\udc80"'
