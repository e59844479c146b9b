"""After the same traffic, whelk's metrics and statistics are those of real Triton 2.51."""

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from tritonclient.grpc import service_pb2

from harness import oracle, wire

COUNTS = ("request_success", "request_failure", "count", "exec_count", "pending_request_count")
# Always 0: whelk has no pool of pinned memory.
NEEDS_A_GPU = ("nv_pinned_memory_pool_total_bytes", "nv_pinned_memory_pool_used_bytes")


@pytest.fixture(scope="module")
def servers(serve_module):
    pair = oracle.start(serve_module)
    for server in pair:
        for model, rows in [("add_sub", 1), ("add_sub", 3), ("add_sub", 3), ("tuned", 4)]:
            assert server.infer(model, wire.add_sub_request(rows)).status == 200
        assert server.infer("add_sub", wire.add_sub_request(9)).status == 400
        assert server.infer("lookup", wire.inputs(INPUT0=np.array([7]))).status != 200
        # A backend reports its statistics after it has responded.
        server.wait_for_metric(4, "nv_inference_exec_count")
        server.wait_for_metric(1, "nv_inference_request_failure")
    return pair


def families(server):
    return {family.name: family for family in server.metric_families()}


def series(family):
    return {tuple(sample.labels.items()): sample.value for sample in family.samples}


def test_every_family_has_the_same_type_and_series(servers):
    triton, whelk = map(families, servers)
    for name in NEEDS_A_GPU:
        assert series(whelk[name]) == {(): 0}
    for name, family in triton.items():
        assert name in whelk
        assert whelk[name].type == family.type, name
        assert series(whelk[name]).keys() == series(family).keys(), name
    # Triton added the load duration after 2.51.
    added = {name for name in whelk.keys() - triton.keys() if not name.startswith("whelk_")}
    assert added <= {"nv_model_load_duration_secs"}


@pytest.mark.parametrize("name", COUNTS)
def test_counts(servers, name):
    triton, whelk = (series(families(server)[f"nv_inference_{name}"]) for server in servers)
    assert whelk == triton


@pytest.mark.parametrize("path", ["/metrics", "/"])
def test_status_and_content_type(servers, path):
    triton, whelk = (wire.request(server.metrics_port, "GET", path) for server in servers)
    assert (whelk.status, bool(whelk.body)) == (triton.status, bool(triton.body))
    if triton.body:
        assert whelk.headers["Content-Type"] == triton.headers["Content-Type"]


def test_statistics_over_http(servers):
    triton, whelk = (server.get("/v2/models/stats").json() for server in servers)
    assert oracle.without_timing(whelk) == oracle.without_timing(triton)


def test_statistics_over_grpc(servers):
    request = service_pb2.ModelStatisticsRequest()
    triton, whelk = (
        MessageToDict(server.stub.ModelStatistics(request), preserving_proto_field_name=True)
        for server in servers
    )
    assert oracle.without_timing(whelk) == oracle.without_timing(triton)
