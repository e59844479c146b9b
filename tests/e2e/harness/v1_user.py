"""A user of NVIDIA's v1 client, run by that client's own Python: v1_user.py http|grpc HOST:PORT."""

import os
import queue
import sys
import urllib.request

import numpy as np
from google.protobuf import json_format, text_format
from tensorrtserver import api, shared_memory
from tensorrtserver.api import server_status_pb2

PROTOCOL = api.ProtocolType.from_str(sys.argv[1])
URL = sys.argv[2]
RAW = api.InferContext.ResultFormat.RAW
CLASS = api.InferContext.ResultFormat.CLASS
ROWS = [np.arange(16, dtype=np.int32) * (row + 1) for row in range(3)]
ONES = [np.ones(16, np.int32)] * 3
STREAMING = [False, True] if sys.argv[1] == "grpc" else [False]


def context(model, **options):
    return api.InferContext(URL, PROTOCOL, model, **options)


def status(model=None):
    return api.ServerStatusContext(URL, PROTOCOL, model).get_server_status()


def refusal(action):
    try:
        action()
    except api.InferenceServerException as error:
        return error
    raise AssertionError("it was not refused")


def health_and_status():
    health = api.ServerHealthContext(URL, PROTOCOL)
    assert health.is_live()
    assert health.is_ready()
    assert status().ready_state == server_status_pb2.SERVER_READY
    assert status("add_sub").model_status["add_sub"].config.platform == "onnxruntime_onnx"
    error = refusal(lambda: status("absent"))
    assert error.message() == "no status available for unknown model 'absent'"
    assert error.server_id() == "inference:0"


def text_and_json_are_what_protobuf_prints():
    def fetch(form):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://{URL}/api/status/summer?format={form}").read().decode()

    if sys.argv[1] == "http":
        text = fetch("text")
        parsed = text_format.Parse(text, server_status_pb2.ServerStatus())
        assert text_format.MessageToString(parsed) == text
        from_json = json_format.Parse(fetch("json"), server_status_pb2.ServerStatus())
        configs = [
            each.model_status["summer"].config for each in (parsed, from_json, status("summer"))
        ]
        assert len({config.SerializeToString() for config in configs}) == 1


def raw_outputs():
    for streaming in STREAMING:
        infer = context("add_sub", streaming=streaming)
        result = infer.run({"INPUT0": ROWS, "INPUT1": ONES}, {"OUTPUT0": RAW, "OUTPUT1": RAW}, 3)
        assert np.array_equal(result["OUTPUT0"], np.add(ROWS, 1))
        assert np.array_equal(result["OUTPUT1"], np.subtract(ROWS, 1))
        assert infer.get_last_request_model_version() == 1
    assert 3 in status("add_sub").model_status["add_sub"].version_status[1].infer_stats


def strings():
    words = [np.array(["a", "", "é"], object), np.array(["long" * 1000, "b", "c"], object)]
    result = context("identity_bytes").run({"INPUT0": words}, {"OUTPUT0": RAW}, 2)["OUTPUT0"]
    assert [[word.decode() for word in row] for row in result] == [list(row) for row in words]


def classes():
    scores = [np.float32([0.5, 0, 0.75]), np.float32([0, 2, 1])]
    result = context("classifier").run({"INPUT0": scores}, {"OUTPUT0": (CLASS, 2)}, 2)["OUTPUT0"]
    assert result == [[(2, 0.75, "c"), (0, 0.5, "a")], [(1, 2.0, "b"), (2, 1.0, "c")]], result
    # More than the header NV-InferResponse holds.
    scores = [np.arange(1000, dtype=np.float32)] * 8
    result = context("wide").run({"INPUT0": scores}, {"OUTPUT0": (CLASS, 1000)}, 8)["OUTPUT0"]
    assert result[7][::999] == [(999, 999.0, "999"), (0, 0.0, "0")]


def sequences():
    for streaming in STREAMING:
        infer, done = context("summer", correlation_id=40, streaming=streaming), queue.SimpleQueue()

        def finished(_, request_id, done=done):
            done.put(request_id)

        ids = []
        for value, flags in [(1, 1), (2, 0), (3, 0), (4, 2)]:
            infer.async_run(finished, {"x": [np.int32([value])]}, {"y": RAW}, 1, flags)
            if not streaming:
                ids.append(done.get(timeout=60))
        ids += [done.get(timeout=60) for _ in range(4 - len(ids))]
        assert [infer.get_async_run_results(each)["y"][0][0] for each in ids] == [1, 3, 6, 10]
        error = refusal(lambda infer=infer: infer.run({"x": [np.int32([1])]}, {"y": RAW}))
        assert "START flag" in error.message()


def in_shared_memory():
    control = api.SharedMemoryControlContext(URL, PROTOCOL)
    names = ("first", "sum")
    first, total = regions = [
        shared_memory.create_shared_memory_region(name, f"/whelk-test-{os.getpid()}-{name}", 192)
        for name in names
    ]
    try:
        shared_memory.set_shared_memory_region(first, ROWS)
        for region in regions:
            control.register(region)
        listed = control.get_shared_memory_status().shared_memory_region
        assert [(each.name, each.byte_size) for each in listed] == [(name, 192) for name in names]
        result = context("add_sub").run(
            {"INPUT0": first, "INPUT1": ONES}, {"OUTPUT0": (RAW, total), "OUTPUT1": RAW}, 3
        )
        assert np.array_equal(result["OUTPUT0"], np.add(ROWS, 1))
        assert np.array_equal(result["OUTPUT1"], np.subtract(ROWS, 1))
        control.unregister(first)
        assert len(control.get_shared_memory_status().shared_memory_region) == 1
        control.unregister_all()
        assert not control.get_shared_memory_status().shared_memory_region
    finally:
        for region in regions:
            shared_memory.destroy_shared_memory_region(region)


def model_control():
    index = api.ModelRepositoryContext(URL, PROTOCOL).get_model_repository_index()
    assert "add_sub" in [model.name for model in index.models]
    control, infer = api.ModelControlContext(URL, PROTOCOL), context("add_sub")

    def add():
        return infer.run({"INPUT0": ROWS, "INPUT1": ONES}, {"OUTPUT0": RAW}, 3)["OUTPUT0"]

    control.unload("add_sub")
    assert refusal(add).message().startswith("Inference request for unknown model 'add_sub'")
    assert (
        status("add_sub").model_status["add_sub"].version_status[1].ready_state
        != server_status_pb2.MODEL_READY
    )
    control.load("add_sub")
    assert np.array_equal(add(), np.add(ROWS, 1))
    assert "absent" in refusal(lambda: control.load("absent")).message()


for step in (
    health_and_status,
    raw_outputs,
    strings,
    classes,
    sequences,
    text_and_json_are_what_protobuf_prints,
    in_shared_memory,
    model_control,
):
    step()
    print(step.__name__)
