"""The same model.py files give the same replies on whelk and on real Triton 2.51.

harness/oracle.py has the rule. The order of outputs is the model's on both.
"""

import grpc
import pytest
from google.protobuf.json_format import MessageToDict

from harness import models, oracle, probes, pymodels, samples, wire
from harness.models import Tensor
from harness.oracle import Answer
from harness.waiting import PATIENCE_S

PLAIN_TYPES = [datatype for datatype in models.DTYPES if datatype != "BF16"]


@pytest.fixture(scope="module")
def servers(serve_module):
    probe = probes.model(
        inputs=[Tensor(f"IN_{kind}", kind, (-1, -1), probes.OPTIONAL) for kind in models.DTYPES],
        outputs=[Tensor(kind, kind, (-1, -1)) for kind in models.DTYPES],
    )
    flags = ["--disable-auto-complete-config"]
    spawned = [
        serve_module.spawn(probe, pymodels.add_sub(), program=program, flags=flags)
        for program in ("triton", "tritonserver")
    ]
    for server in spawned:
        server.wait_for_ports()
    return oracle.Pair(*spawned)


def over_http(server, code, *tensors, outputs=(), binary=True):
    fields = {"parameters": {"binary_data_output": binary}}
    if outputs:
        fields["outputs"] = [{"name": name} for name in outputs]
    reply = server.infer("probe", *wire.binary_body(probes.body(code, *tensors, **fields)))
    if reply.status != 200:
        return Answer(reply.status, reply.json()["error"])
    return Answer(200, content=(reply.json(), reply.binary))


def over_grpc(server, code, *tensors, outputs=()):
    message = probes.message(code, *tensors, outputs=[{"name": name} for name in outputs])
    try:
        response = server.stub.ModelInfer(message, timeout=PATIENCE_S)
    except grpc.RpcError as error:
        return Answer(error.code(), error.details())
    return Answer(grpc.StatusCode.OK, content=MessageToDict(response))


both_protocols = pytest.mark.parametrize("send", [over_http, over_grpc])


def compare(servers, send, *arguments, **options):
    triton, whelk = (send(server, *arguments, **options) for server in servers)
    oracle.compare(triton, whelk)
    return whelk


@both_protocols
@pytest.mark.parametrize("datatype", PLAIN_TYPES)
def test_each_type_there_and_back(servers, send, datatype):
    array = samples.extremes(datatype)
    code = f"answer({datatype}=given(request, 'IN_{datatype}').T)"
    for shape, data in [([1, array.size], samples.raw(array)), ([2, 0], b"")]:
        tensor = wire.tensor(f"IN_{datatype}", datatype, shape, data)
        assert compare(servers, send, code, tensor).error is None


@pytest.mark.parametrize("datatype", PLAIN_TYPES)
def test_what_the_model_sees_of_each_type(servers, datatype):
    array = samples.extremes(datatype)
    tensor = wire.tensor(f"IN_{datatype}", datatype, [array.size, 1], samples.raw(array))
    code = f"seen(get_input_tensor_by_name(request, 'IN_{datatype}'))"
    assert compare(servers, over_http, code, tensor).error is None


@both_protocols
def test_bf16_there_and_back(servers, send):
    array = samples.extremes("BF16")
    tensor = wire.tensor("IN_BF16", "BF16", [1, array.size], array.tobytes())
    code = "t = get_input_tensor_by_name(request, 'IN_BF16'); "
    code += "InferenceResponse([Tensor.from_dlpack('BF16', t.to_dlpack())])"
    assert "BF16" in str(compare(servers, send, code, tensor).content)


RETURNED = {
    "special floats": "answer(FP32=np.float32([[np.nan, np.inf, -0.0]]))",
    "transposed": "answer(INT64=np.arange(6).reshape(2, 3).T)",
    "strided": "answer(INT64=np.arange(12).reshape(3, 4)[::-2, 1::2])",
    "broadcast": "answer(FP16=np.broadcast_to(np.float16(3), (2, 2)))",
    "objects": "answer(BYTES=np.array([[b'a\\0\\0', '\\xe9', b''], [7, None, b'\\xff']], 'O').T)",
    "bytes_": "answer(BYTES=np.array([[b'a\\0', b'\\0b', b'']]))",
    "no strings": "answer(BYTES=np.empty((0, 3), object))",
    "changed after Tensor()": "a = np.int32([1]); r = answer(OUT=a); a[0] = 2; r",
    "strings changed": "a = np.array([[b'a']], 'O'); r = answer(BYTES=a); a[0] = b'bb'; r",
    "by DLPack": "InferenceResponse([Tensor.from_dlpack('FP64', Tensor('T', np.ones((2, 2))))])",
    "no outputs": "InferenceResponse([])",
    "undeclared": "answer(OUT=np.int32([1]), OTHER=[2])",
    "only undeclared": "answer(OTHER=[2])",
    "wrong type": "answer(OUT=np.float64([1.5]))",
    "wrong rank": "answer(OUT=np.int32([[1], [2]]))",
    "wrong size": "answer(TEXT=np.array([b'a', b'b'], object))",
    "no dimensions": "answer(OUT=np.int32(7))",
    "a string without dimensions": "answer(TEXT=np.array(b'a', object))",
    "error with outputs": "InferenceResponse(tensors(OUT=np.int32([1])), TritonError('why'))",
    "error with awkward text": "InferenceResponse(error=TritonError('\\xe9 \"q\"\\n%s'))",
    "error without text": "InferenceResponse(error=TritonError(''))",
    **{
        code: f"InferenceResponse(error=TritonError('why', TritonError.{code}))"
        for code in (
            *("UNKNOWN", "INTERNAL", "NOT_FOUND", "INVALID_ARG"),
            *("UNAVAILABLE", "UNSUPPORTED", "ALREADY_EXISTS", "CANCELLED"),
        )
    },
}


@both_protocols
@pytest.mark.parametrize("case", RETURNED)
def test_what_the_model_returns(servers, send, case):
    compare(servers, send, RETURNED[case])


@pytest.mark.parametrize("case", ["transposed", "bytes_", "no dimensions", "no strings"])
def test_as_json(servers, case):
    compare(servers, over_http, RETURNED[case], binary=False)


@both_protocols
@pytest.mark.parametrize(
    "outputs", [(), ("OUT",), ("OUT", "INT8", "BOOL"), ("INT8", "BOOL"), ("FP32",), ("OTHER",)]
)
def test_requested_outputs(servers, send, outputs):
    code = "answer(INT8=np.int8([[1]]), OUT=np.int32([2]), BOOL=[[True]])"
    compare(servers, send, code, outputs=outputs)


def test_batches_and_their_statistics(servers):
    replies, statistics = [], []
    for server in servers:
        replies.append([server.infer("add_sub", wire.add_sub_request(n)).json() for n in (1, 3, 3)])
        assert server.infer("add_sub", wire.add_sub_request(9)).status == 400
        done = server.wait_for_statistics("add_sub", lambda now: now["execution_count"] == 3)
        statistics.append(oracle.without_timing(done))
    assert replies[1] == replies[0]
    assert statistics[0].pop("memory_usage") == []
    (worker,) = statistics[1].pop("memory_usage")
    assert worker["type"] == "CPU" and worker["byte_size"] > 0
    assert statistics[1] == statistics[0]
