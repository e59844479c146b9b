"""The same code, run inside a model, has the same outcome on whelk and on real Triton 2.51."""

import json

import pytest

from harness import oracle, probes, pymodels, rpc, wire
from harness.models import Model

COMPLETED = """
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "IN", "data_type": "TYPE_FP32", "dims": [-1, 2]})
        config.add_input({"name": "MAY", "data_type": "TYPE_STRING", "dims": [1], "optional": True})
        config.add_output({"name": "OUT", "data_type": "TYPE_INT8", "dims": [3]})
        config.set_max_batch_size(4)
        config.set_dynamic_batching()
        config.set_model_transaction_policy({"decoupled": True})
        return config

    def execute(self, requests):
        pass
"""

UNCOMPLETED = """
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "IN", "data_type": "TYPE_FP32", "dims": [-1]})
"""


@pytest.fixture(scope="module")
def servers(serve_module):
    probe = probes.model(config='parameters { key: "k\\303\\251" value { string_value: "v\\"" } }')
    probe.files |= {"1/beside.py": "WHERE = 1", "above.py": "WHERE = 2", "1/kit/a.py": "WHERE = 3"}
    served = (probe, Model("completed", None, {"1/model.py": pymodels.source(COMPLETED)}))
    served += (pymodels.model("uncompleted", UNCOMPLETED),)
    flags = ["--exit-on-error=false"]
    spawned = [
        serve_module.spawn(*served, program=program, flags=flags)
        for program in ("triton", "tritonserver")
    ]
    for server in spawned:
        server.wait_for_ports()
    return oracle.Pair(*spawned)


NUMERIC = ["bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]

TENSORS = [
    f"[seen(Tensor('T', np.ones((1, 2), kind))) for kind in {NUMERIC}]",
    "[seen(Tensor('T', np.ones(1, kind))) for kind in (np.longlong, np.ulonglong, np.intc)]",
    "type(Tensor('T', np.ones(1)).shape()), Tensor('T', np.ones(1)).is_cpu()",
    "seen(Tensor('T', np.array(7)))",
    "seen(Tensor('T', np.zeros((2, 0, 3))))",
    "seen(Tensor('T', np.arange(6).reshape(2, 3).T))",
    "seen(Tensor('T', np.arange(6)[::-2]))",
    "seen(Tensor('T', np.broadcast_to(np.float32(1), (2, 2))))",
    "seen(Tensor('T', np.array([b'a\\0', '\\xe9', 7, None], object)))",
    "seen(Tensor('T', np.array([b'a', b'bc'])))",
    "seen(Tensor('T', np.array([], object)))",
    "seen(Tensor(b'T', np.ones(1)))",
    "a = np.zeros(2); t = Tensor('T', a); a[0] = 1; seen(t), t.as_numpy() is a",
    "Tensor('', np.ones(1))",
    "Tensor(1, np.ones(1))",
    "Tensor('T', None)",
    "Tensor('T', [1, 2])",
    "Tensor('T', np.float32(1))",
    "Tensor('T', np.array(['text']))",
    "Tensor('T', np.ones(1, complex))",
    "Tensor('T', np.ones(1, '>i4'))",
    "a = given(request, 'CODE'); a.dtype, a.flags.writeable, type(a[0])",
]

# Triton's worker can crash on a capsule that NumPy made, so these take only its own.
DLPACK = [
    f"[seen(Tensor.from_dlpack('U', Tensor('T', np.ones(2, k)).to_dlpack())) for k in {NUMERIC}]",
    f"[str(np.from_dlpack(Tensor('T', np.ones(2, k))).dtype) for k in {NUMERIC}]",
    "seen(Tensor.from_dlpack('U', Tensor('T', np.arange(3))))",
    "seen(Tensor.from_dlpack('U', Tensor('T', np.array(2.5))))",
    "seen(Tensor.from_dlpack('U', Tensor('T', np.zeros((0, 2)))))",
    "a = np.zeros(2); np.from_dlpack(Tensor('T', a)).ctypes.data == a.ctypes.data",
    "t = Tensor('T', np.ones(1)); t.__dlpack_device__(), type(t.__dlpack__(stream=None))",
    "Tensor.from_dlpack('T', np.ones((2, 3)).T)",
    "Tensor.from_dlpack('', np.ones(1))",
    "Tensor('T', np.array([b'a'], object)).to_dlpack()",
    # A capsule holds its Tensor, and only while it lives.
    "import sys; t = Tensor('T', np.ones(1)); n = sys.getrefcount(t); c = t.to_dlpack(); "
    "held = sys.getrefcount(t) - n; del c; held, sys.getrefcount(t) - n",
]

HELPERS = [
    "TRITON_STRING_TO_NUMPY",
    "triton_string_to_numpy('TYPE_BF16')",
    "[kind and np.dtype(kind).str for kind in map(triton_to_numpy_type, range(16))]",
    "[numpy_to_triton_type(kind) for kind in TRITON_STRING_TO_NUMPY.values()]",
    f"[numpy_to_triton_type(np.dtype(kind)) for kind in {NUMERIC} + ['O', 'S', 'S3', 'U', 'c8']]",
    "[numpy_to_triton_type(kind) for kind in (np.bool_, np.bytes_, np.str_, int, float, None)]",
    "serialize_byte_tensor(np.array([[b'a\\0', '\\xe9'], [1.5, b'']], object).T)",
    "serialize_byte_tensor(np.array([b'a\\0', b'\\0b']))",
    "serialize_byte_tensor(np.array([], object)), serialize_byte_tensor(np.ones(1))",
    "deserialize_bytes_tensor(b'\\2\\0\\0\\0a\\0\\0\\0\\0\\0'), deserialize_bytes_tensor(b'')",
    "deserialize_bytes_tensor(np.array([1, 0, 0, 0, 65], np.uint8))",
    "get_input_tensor_by_name(request, 'IN'), get_output_tensor_by_name(answer(A=1), 'B')",
    "get_output_tensor_by_name(answer(A=1, B=2), 'B').name()",
    "c = json.loads(self.args['model_config']); get_input_config_by_name(c, 'IN'), "
    "get_output_config_by_name(c, 'OUT'), get_output_config_by_name(c, 'IN')",
    "get_input_config_by_name({}, 'IN')",
    "[using_decoupled_model_transaction_policy(c) for c in "
    "({}, {'model_transaction_policy': {'decoupled': True}})]",
    "{k: int(v) for k, v in sorted(vars(pb_utils).items()) if k.startswith('TRITONSERVER')}",
]

CODES = "UNKNOWN INTERNAL NOT_FOUND INVALID_ARG UNAVAILABLE UNSUPPORTED ALREADY_EXISTS CANCELLED"

OBJECTS = [
    f"[(int(c), c.name, c.value) for c in [getattr(TritonError, k) for k in {CODES.split()}]]",
    "e = TritonError('\\xe9'); e.message(), e.code() == TritonError.INTERNAL",
    "TritonError(message=b'm', code=TritonError.NOT_FOUND).message()",
    "TritonError(ValueError('x'))",
    "TritonError('m', 3)",
    "TritonError()",
    "raise TritonModelException('why')",
    "TritonModelException.__mro__[1:]",
    "r = InferenceResponse(); r.output_tensors(), r.has_error(), r.error()",
    "r = InferenceResponse(error=TritonError('m')); r.has_error(), r.error().message()",
    "seen(InferenceResponse(tuple(tensors(A=1))).output_tensors())",
    "r = answer(A=1); r.output_tensors().clear(); len(r.output_tensors())",
    "InferenceResponse([None])",
    "InferenceResponse([1])",
    "InferenceResponse(None)",
    "InferenceResponse(Tensor('T', np.ones(1)))",
    "InferenceResponse([], 'text')",
    "InferenceResponse([], TritonModelException('text'))",
    "r = call('m', ''); r.request_id(), r.correlation_id(), r.flags(), r.timeout()",
    "r = call('m', '', request_id='i', correlation_id='c', flags=3, timeout=2**63); "
    "r.request_id(), r.correlation_id(), r.flags(), r.timeout(), seen(r.inputs())",
    "sorted(call('m', '', ['B', 'A', 'B']).requested_output_names())",
    "type(request.requested_output_names()), type(request.inputs())",
    "r = call('m', ''); r.set_flags(2); r.flags()",
    "call('m', '', correlation_id=2**64 - 1).correlation_id()",
    "call('m', '', correlation_id=1.5)",
    "call('m', '', correlation_id=None)",
    "call('m', '', timeout=-1)",
    "call('m', '', model_version='1')",
    "call('m', '', [''])",
    "call('m', '', inputs=[None], request_id='i')",
    "call('m', '', trace=request.trace()).trace().get_context()",
    "call('m', '', preferred_memory=PreferredMemory(TRITONSERVER_MEMORY_GPU, 1)).flags()",
    "PreferredMemory(1)",
    "InferenceRequest(model_name='m', inputs=[])",
    "InferenceRequest('i', 5, [], [], 'm', 1, 2, 3).timeout()",
    "request.is_cancelled(), request.trace().get_context()",
    "self.early_call",
    "Logger.log(1)",
    "Logger.log_info(None)",
    "Logger.log('m', 1)",
    "Logger.log('m', Logger.VERBOSE), Logger.log_verbose(message=b'm')",
    "[int(getattr(Logger, name)) for name in ('INFO', 'WARNING', 'ERROR', 'VERBOSE')]",
]

SURROUNDINGS = [
    "{k: v for k, v in sorted(self.args.items()) if k not in ('model_config', 'model_repository')}",
    "self.args['model_repository'].split('/')[-2:], pb_utils.get_model_dir().split('/')[-3:]",
    "__name__, __package__, __file__.split('/')[-4:]",
    "from . import beside; beside.WHERE",
    "from .kit import a; a.WHERE",
    "import beside, above, kit.a; beside.WHERE, above.WHERE, kit.a.WHERE",
    "import c_python_backend_utils as c; c.Tensor is Tensor",
    "threading.current_thread() is threading.main_thread()",
]

COUNTER = "f = MetricFamily('n', 'd', MetricFamily.COUNTER); m = f.Metric({'a': 'b'}); "
GAUGE = COUNTER.replace("COUNTER", "GAUGE").replace("'n'", "'g'")
METRICS = [
    COUNTER + "m.increment(2); m.increment(np.float32(0.5)); m.value()",
    COUNTER + "m.increment('1')",
    COUNTER + "f.Metric(['a'])",
    GAUGE + "m.set(3); m.increment(-5); m.value(), f.Metric(labels={'a': 'b'}).value()",
    GAUGE + "m.set(3); f.Metric({'a': 'c'}).value(), f.Metric({}).value()",
    GAUGE + "del f; m.value()",
    GAUGE + "del f; m.set(1)",
    "MetricFamily('n', 'd', 0)",
]

WRITTEN = {
    "name": "m",
    "max_batch_size": 4,
    "input": [
        {"name": "A", "data_type": "TYPE_FP32", "dims": [2], "optional": False},
        {"name": "B", "data_type": "TYPE_INVALID", "dims": []},
    ],
    "output": [{"name": "A", "data_type": "TYPE_FP32", "dims": [2]}],
}
ENTRIES = [
    {"name": "A", "data_type": "TYPE_FP32", "dims": [2]},
    {"name": "A", "data_type": "TYPE_INT8", "dims": [2]},
    {"name": "A", "data_type": "TYPE_FP32", "dims": [3]},
    {"name": "A", "data_type": "TYPE_FP32", "dims": [2], "optional": True},
    {"name": "B", "data_type": "TYPE_INT8", "dims": [3]},
    {"name": "C", "data_type": "TYPE_INT8", "dims": [3], "reshape": {}},
    {"name": "C", "data_type": "TYPE_INT8"},
    {"name": "C", "dims": [3]},
    {"data_type": "TYPE_INT8", "dims": [3]},
]
POLICY = "c.set_model_transaction_policy"
CONFIG_CHANGES = [
    *(f"c.add_{side}({entry})" for side in ("input", "output") for entry in ENTRIES),
    *(f"c.set_max_batch_size({size})" for size in (0, 4, 8)),
    "c.set_dynamic_batching()",
    "c.as_dict()['dynamic_batching'] = {'x': 1}; c.set_dynamic_batching()",
    "c.as_dict()['sequence_batching'] = {}; c.set_dynamic_batching()",
    "c.as_dict()['ensemble_scheduling'] = {}; c.set_dynamic_batching()",
    f"{POLICY}({{}})",
    f"{POLICY}({{'other': 1}})",
    f"{POLICY}({{'decoupled': True}}); {POLICY}({{'decoupled': True}})",
    f"{POLICY}({{'decoupled': True}}); {POLICY}({{'decoupled': False}})",
]


@pytest.mark.parametrize("code", TENSORS + DLPACK + HELPERS + OBJECTS + SURROUNDINGS + METRICS)
def test_same_outcome(servers, code):
    probes.compare(servers, code)


@pytest.mark.parametrize("change", CONFIG_CHANGES)
def test_model_config(servers, change):
    probes.compare(servers, f"c = ModelConfig({json.dumps(WRITTEN)!r}); {change}; c.as_dict()")


def test_auto_completed_config(servers):
    triton, whelk = (server.get("/v2/models/completed/config").json() for server in servers)
    assert whelk == triton
    assert whelk["max_batch_size"] == 4


def test_auto_complete_that_contradicts_the_config(servers):
    for server in servers:
        index = {entry["name"]: entry for entry in server.post("/v2/repository/index").json()}
        assert index["uncompleted"]["state"] == "UNAVAILABLE"
        assert (
            "ValueError: unable to load model 'uncompleted', configuration expects datatype "
            "TYPE_INT32 for input 'IN', model provides TYPE_FP32\n\nAt:\n"
        ) in index["uncompleted"]["reason"]


def test_the_config_that_initialize_gets(servers):
    triton, whelk = (json.loads(probes.value(one, "self.args['model_config']")) for one in servers)
    assert whelk == triton


NAMES = """
    import c_python_backend_utils as c
    things = {"pb_utils": pb_utils, "c": c, "ModelConfig": ModelConfig}
    things |= {k: v for k, v in vars(c).items() if isinstance(v, type) and k[0] != "_"}
    sorted(f"{owner}.{name}" for owner, it in things.items() for name in dir(it) if name[0] != "_")
"""
INTERNALS = ("SharedMemory", "shared_memory", "async_event_future_done_callback")
# The members of whelk's enums have these, though dir() of their class does not show them.
OF_MEMBERS = {
    f"{enum}.{name}" for enum in ("MemoryType", "MetricKind") for name in ("name", "value")
}


def test_every_public_name_is_there(servers):
    triton, whelk = (set(probes.value(server, NAMES)) for server in servers)
    assert len(triton) > 100
    missing = [
        name for name in triton - whelk - OF_MEMBERS if not set(name.split(".")) & set(INTERNALS)
    ]
    assert not missing, " ".join(sorted(missing))


ABOUT = (
    "r = request; r.request_id(), r.correlation_id(), r.flags(), r.timeout(), r.parameters(), "
    "sorted(r.requested_output_names()), sorted(t.name() for t in r.inputs())"
)
PARAMETERS = [
    {},
    {"b": True, "a": -(2**63), "c": 'q"\\/\n\t\x01\x1f\\u001f\x7f\u00e9\U0001f41a', "": ""},
    {"sequence_id": 2**63 - 1, "sequence_start": True},
    {"sequence_id": "caf\u00e9", "sequence_end": True, "other": 1},
    {"timeout": 2**40, "priority": 1},
]


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_what_a_request_carries(servers, parameters):
    probes.compare(servers, ABOUT, id='\u00e9"', parameters=parameters)
    probes.compare(servers, ABOUT, parameters=parameters, outputs=[{"name": "TEXT"}])


@pytest.mark.parametrize("value", [True, -5, "\u00e9\n"])
def test_parameters_over_grpc(servers, value):
    message = probes.message("request.parameters()", parameters=rpc.parameters(key=value))
    triton, whelk = (rpc.outputs(server.stub.ModelInfer(message)) for server in servers)
    assert whelk == triton


def test_optional_input(servers):
    code = "a = given(request); a.tolist(), a.flags.writeable, a.flags.c_contiguous"
    probes.compare(servers, code, wire.tensor("IN", "INT32", [2], [1, 2]))


def test_text_of_custom_metrics(servers):
    code = """
        self.families = [
            MetricFamily("mine_total", "What I count", MetricFamily.COUNTER),
            MetricFamily("mine_level", "What I gauge", MetricFamily.GAUGE),
        ]
        self.metrics = [f.Metric({"b": 'q"\\\\\\n', "a": "1"}) for f in self.families]
        for metric in self.metrics:
            metric.increment(2.5)
    """
    texts = []
    for server in servers:
        assert probes.ask(server, code) == "None"
        lines = wire.request(server.metrics_port, "GET", "/metrics").body.decode().splitlines()
        texts.append([line for line in lines if "mine_" in line])
    assert texts[1] == texts[0]
    assert len(texts[1]) == 6
