"""whelk.pipeline with arrays that are on a GPU."""

import numpy as np
import pytest

from harness import autoencoders, gpu, models, shared
from harness.autoencoders import config
from whelk.pipeline import MultiInferenceMessage, TritonInferenceStage, cuda

pytestmark = pytest.mark.gpu


class OnGpu:
    """All that it has is the interface. Its memory is laid out as the given array's is."""

    def __init__(self, values):
        whole = values if values.base is None else values.base
        self.address = cuda.driver().allocate(0, whole.nbytes)
        cuda.driver().copy(0, self.address, whole.ctypes.data, whole.nbytes)
        start = self.address + values.ctypes.data - whole.ctypes.data
        facts = {"data": (start, True), "stream": 2, "version": 3}
        self.__cuda_array_interface__ = values.__array_interface__ | facts


@pytest.fixture(scope="module")
def server(serve_module):
    copier = models.identity("FP32", (3,), max_batch_size=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHELK_CUDA_LIBRARY", str(gpu.DRIVER))
        yield serve_module(
            autoencoders.model(), copier, flags=[shared.FLAG], variables=gpu.variables()
        )


def regions(server):
    client = server.grpc
    statuses = client.get_cuda_shared_memory_status(), client.get_system_shared_memory_status()
    return [len(status.regions) for status in statuses]


@pytest.mark.parametrize("memory", [False, True], ids=["sent", "shared"])
def test_scores_are_dfencoders(server, memory):
    stage = TritonInferenceStage(config(), "events", server.grpc_url, use_shared_memory=memory)
    events, (worker,) = autoencoders.events(), stage.workers
    inputs = np.ascontiguousarray(worker.autoencoder.input(worker.autoencoder.targets(events)))
    ids = np.arange(len(inputs), dtype=np.uint32)
    with stage:
        message = MultiInferenceMessage.of(events, input=OnGpu(inputs), seq_ids=OnGpu(ids))
        autoencoders.check(worker.columns_of(stage.process(message)))
        on_gpu, on_host = regions(server)
        assert (bool(on_gpu), on_host) == (memory, 0)
    assert regions(server) == [0, 0]


@pytest.mark.parametrize("memory", [False, True], ids=["sent", "shared"])
def test_any_layout_and_a_narrower_type(server, memory):
    grid = np.arange(60, dtype=np.float32).reshape(10, 6).copy()
    views = [grid[:, ::2], grid[::-1, 2::-1], grid[:3].T, grid[:, :3].astype(np.int16)]
    with TritonInferenceStage(config("FIL"), "identity_fp32", server.grpc_url, 0, memory) as stage:
        for view in views:
            message = MultiInferenceMessage.of({"row": range(len(view))}, INPUT0=OnGpu(view))
            assert stage.process(message).probs.tolist() == view.tolist()


@gpu.needs_double
def test_a_gpu_without_ipc_uses_system_memory(server, monkeypatch, caplog):
    monkeypatch.setenv("DOUBLE_INTEGRATED", "1")
    message = MultiInferenceMessage.of({"row": [0]}, INPUT0=OnGpu(np.float32([[1, 2, 3]])))
    with TritonInferenceStage(config("FIL"), "identity_fp32", server.grpc_url, 0, True) as stage:
        assert stage.process(message).probs.tolist() == [[1, 2, 3]]
        assert regions(server) == [0, 1]
    assert "no CUDA IPC" in caplog.text
