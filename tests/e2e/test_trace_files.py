"""Trace files: what is in them, which requests get there, and when the disk fails."""

import csv
import itertools
import json
import os
import re
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import clients, models, repeat, samples, traces, wire
from harness.traces import flags, folder_ids, send

COMPUTE = ["COMPUTE_START", "COMPUTE_INPUT_END", "COMPUTE_OUTPUT_START", "COMPUTE_END"]
REQUEST = ["REQUEST_START", "QUEUE_START", "REQUEST_END"]
FRONT_END = {
    "http": ["HTTP_RECV_START", "HTTP_RECV_END", "HTTP_SEND_START", "HTTP_SEND_END"],
    "grpc": ["GRPC_WAITREAD_START", "GRPC_WAITREAD_END", "GRPC_SEND_START", "GRPC_SEND_END"],
}
SEVEN = {"INPUT0": np.array([7], np.int32)}


def wire_body(request_id, tensor):
    return wire.binary_body(
        {"id": request_id, "inputs": [tensor], "parameters": {"binary_data_output": True}}
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("traces") / "trace.json"


@pytest.fixture(scope="module")
def server(serve_module, path):
    typed = [models.copier(datatype, datatype) for datatype in models.DTYPES]
    settings = flags(f"triton,file={path}", "level=TIMESTAMPS", "level=tensors", "rate=1")
    return serve_module(*traces.served(), *typed, repeat.model(), flags=settings)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def start(serve, out):
    """Starts a server that traces every request to the file t, unless the settings differ."""

    def started(*settings, **options):
        first = [f"triton,file={out / 't'}", "level=TIMESTAMPS", "rate=1"]
        return serve(*traces.served(), flags=flags(*first, *settings), **options)

    return started


@pytest.mark.parametrize("kind", ["http", "grpc", "grpc_stream"])
def test_a_request_has_each_timestamp_once_and_in_order(server, path, kind):
    with clients.connect(server, kind) as client:
        client.infer("a", SEVEN, request_id=kind)
        (trace,) = traces.wait_for(path, kind)
    front = FRONT_END[kind[:4]]
    assert (trace.model_name, trace.model_version, trace.parent_id) == ("a", 1, None)
    assert sorted(trace.events) == sorted([*front, *REQUEST, *COMPUTE, "INFER_RESPONSE_COMPLETE"])
    times = dict(trace.timestamps)
    for order in (
        [*front[:2], *REQUEST[:2], *COMPUTE, "REQUEST_END"],
        ["COMPUTE_START", "INFER_RESPONSE_COMPLETE", *front[2:]],
    ):
        assert [times[name] for name in order] == sorted(times[name] for name in order)


@pytest.mark.parametrize("datatype", models.DTYPES)
def test_tensors_read_back_exactly(server, path, datatype):
    array = samples.extremes(datatype)
    tensor = {"name": "INPUT0", "datatype": datatype, "shape": [len(array)]}
    body, headers = wire_body(datatype, tensor | {"data": samples.raw(array)})
    assert server.infer(datatype, body, headers).status == 200
    (trace,) = traces.wait_for(path, datatype)
    assert [(t["activity"], t["name"], t["dtype"], t["shape"]) for t in trace.tensors] == [
        ("TENSOR_QUEUE_INPUT", "INPUT0", datatype, str(len(array))),
        ("TENSOR_BACKEND_OUTPUT", "OUTPUT0", datatype, str(len(array))),
    ]
    for traced in trace.tensors:
        (words,) = csv.reader([traced["data"]])
        if datatype == "BYTES":
            values = [word.encode() for word in words]
        else:
            values = [float(word) if "F" in datatype else int(word) for word in words]
        assert np.array(values, array.dtype).tolist() == array.tolist()


def test_a_callers_text_stays_text(server, path):
    request_id = '"},{"id":0,"model_name":"forged\\\n\x1b'
    tensor = wire.tensor("INPUT0", "BYTES", [1], wire.prefixed(b'\xff"}]'))
    assert server.infer("BYTES", *wire_body(request_id, tensor)).status == 200
    (trace,) = traces.wait_for(path, request_id)
    assert trace.tensors[0]["data"] == '"\ufffd""}]"'


def test_the_steps_of_ensembles_are_children(server, path):
    send(server, "outer", "nested")
    found = {trace.model_name: trace for trace in traces.wait_for(path, "nested")}
    names = {trace.id: name for name, trace in found.items()}
    parents = {name: names.get(trace.parent_id) for name, trace in found.items()}
    assert parents == {"outer": None, "inner": "outer", "a": "inner", "b": "outer"}
    assert sorted(found["a"].events) == sorted(REQUEST + COMPUTE)
    assert sorted(found["inner"].events) == sorted(REQUEST)
    assert [tensor["data"] for tensor in found["b"].tensors] == ["7", "7"]


def test_a_backends_own_activities_have_their_names(server, path):
    send(server, "custom", "own")
    (trace,) = traces.wait_for(path, "own")
    assert {"CUSTOM_ACTIVITY_START", "CUSTOM_ACTIVITY1_END", "CUSTOM_SINGLE_ACTIVITY"} <= set(
        trace.events
    )


def test_a_decoupled_request_is_one_trace_with_all_its_responses(server, path):
    replies = server.stub.ModelStreamInfer(iter([repeat.message([4, 5, 6], request_id="many")]))
    assert [repeat.value(reply) for reply in replies] == [4, 5, 6]
    (trace,) = traces.wait_for(path, "many")
    assert [tensor["data"] for tensor in trace.tensors if tensor["name"] == "OUT"] == list("456")
    assert trace.events.count("GRPC_SEND_END") == 3


def test_refused_requests_leave_the_file_whole(server, path):
    wrong = {"inputs": [wire.tensor("NOPE", "INT32", [1], [1])]}
    for model, body in [("a", wrong), ("a", {"inputs": []}), ("a", "{"), ("missing", wrong)]:
        assert server.infer(model, body).status in (400, 404)
    send(server, "a", "after")
    assert traces.wait_for(path, "after")


def test_a_tensor_beyond_the_bound_is_left_out_and_logged(server, path):
    size = 60 << 20
    tensor = wire.tensor("INPUT0", "UINT8", [size], bytes(size))
    assert server.infer("UINT8", *wire_body("huge", tensor)).status == 200
    (trace,) = traces.wait_for(path, "huge")
    assert not trace.tensors
    assert "HTTP_SEND_END" in trace.events
    server.wait_for_log("left out of traces: .*64 MiB")


def test_the_files_are_those_that_triton_writes(serve, out):
    def traced(program):
        path = out / program
        settings = flags(f"triton,file={path}", "level=TIMESTAMPS", "level=TENSORS", "rate=1")
        server = serve(*traces.served(), models.add_sub(), flags=settings, program=program)
        for kind in ("http", "grpc"):
            with clients.connect(server, kind) as client:
                for model in ("a", "outer", "custom"):
                    client.infer(model, SEVEN, request_id=kind)
        assert server.infer("add_sub", wire.add_sub_request(2)).status == 200
        server.stop()
        return [
            vars(trace)
            | {"timestamps": sorted(trace.events), "tensors": sorted(map(str, trace.tensors))}
            for trace in traces.read(path)
        ]

    assert traced("tritonserver") == traced("triton")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["level=OFF"], {}),
        (["rate=3"], {"t": "25"}),
        (["triton,log-frequency=3"], {"t.0": "012", "t.1": "345", "t.2": "6"}),
        (["count=2"], {"t.0": "01"}),
        (["count=9"], {"t": "0123456"}),
        (["count=2", "rate=2"], {"t": "13"}),
        (["count=3", "rate=2", "triton,log-frequency=2"], {"t.0": "13", "t.1": "5"}),
    ],
    ids=str,
)
def test_rate_count_and_frequency_choose_requests_and_files(start, out, settings, expected):
    server = start(*settings)
    send(server, "a", *"0123456")
    server.stop()
    # A trace may end after the next request's, so neighbours may change files.
    found = folder_ids(out)
    assert {name: len(ids) for name, ids in found.items()} == {
        name: len(ids) for name, ids in expected.items()
    }
    assert sorted(itertools.chain(*found.values())) == sorted("".join(expected.values()))


def test_the_older_flags_work(serve, out):
    older = ["--trace-level=MIN", "--trace-rate=2", "--trace-count=2", "--trace-log-frequency=1"]
    server = serve(models.copier("a"), flags=[f"--trace-file={out / 't'}", *older])
    send(server, "a", *"012345")
    server.stop()
    assert sorted(folder_ids(out).values()) == [["1"], ["3"]]


def test_a_count_that_is_reached_gives_its_file_at_once(start, out):
    server = start()
    send(server, "a", "before")
    assert server.post("/v2/trace/setting", {"trace_count": "2"}).status == 200
    send(server, "a", "x", "y", "z")
    assert traces.wait_for(out / "t.0", "y")
    assert server.get("/v2/trace/setting").json()["trace_count"] == "0"
    assert server.post("/v2/trace/setting", {"trace_count": "5"}).status == 200
    send(server, "a", "after")
    server.stop()
    assert folder_ids(out) == {"t": ["before", "after"], "t.0": ["x", "y"]}


def test_a_request_keeps_the_settings_that_picked_it(serve, gate, out):
    settings = flags(f"triton,file={out / 't'}", "level=TIMESTAMPS", "rate=1", "count=1")
    server = serve(gate.model("held"), flags=settings)
    connection = gate.send(server, "held", "slow")
    execution = gate.next()
    assert server.post("/v2/trace/setting", {"trace_level": ["OFF"]}).status == 200
    execution.answer()
    assert connection.receive().status == 200
    assert "COMPUTE_END" in traces.wait_for(out / "t.0", "slow")[0].events


def test_tensors_alone_still_name_their_model(start, out):
    server = start()
    assert server.post("/v2/models/b/trace/setting", {"trace_level": ["TENSORS"]}).status == 200
    send(server, "b", "bare")
    (trace,) = traces.wait_for(out / "t", "bare")
    assert (trace.model_name, trace.timestamps, len(trace.tensors)) == ("b", [], 2)


def test_traces_outlast_a_killed_server(start, out):
    server = start()
    send(server, "a", "kept")
    traces.wait_for(out / "t", "kept")
    server.process.kill()
    server.wait()
    assert folder_ids(out) == {"t": ["kept"]}


def test_no_trace_is_lost_while_settings_change_under_load(start, out):
    server = start()
    ids = [[f"{worker}-{number}" for number in range(40)] for worker in range(3)]
    with ThreadPoolExecutor() as pool:
        work = [pool.submit(send, server, "inner", *own) for own in ids]
        for step in itertools.count():
            where = ["/v2", "/v2/models/inner"][step % 2]
            change = {"log_frequency": [None, "3", "0"][step % 3], "trace_count": "1000"}
            assert server.post(f"{where}/trace/setting", change).status == 200
            if all(future.done() for future in work):
                break
    assert [future.result() for future in work] == [None] * 3
    server.stop()
    written = itertools.chain(*folder_ids(out).values())
    assert sorted(written) == sorted(itertools.chain(*ids, *ids))  # the ensemble's and its step's


def test_a_missing_folder_is_logged_once_and_may_appear_later(serve, out):
    path = out / "late" / "t"
    settings = flags(f"triton,file={path}", "level=TIMESTAMPS", "rate=1")
    server = serve(models.copier("a"), flags=settings)
    assert "cannot be written at present: No such file" in server.log
    send(server, "a", *"0123456789")
    server.wait_for_log(r"could not be written: \d+; cannot create .*No such file")
    path.parent.mkdir()
    send(server, "a", "found")
    assert traces.wait_for(path, "found")
    server.stop()
    lost = [int(count) for count in re.findall(r"could not be written: (\d+)", server.log)]
    assert len(lost) <= 2  # at once, and at the end
    assert sum(lost) + len(traces.read(path)) == 11


def test_a_full_disk_leaves_the_file_whole(start, out):
    server = start("level=TENSORS")
    send(server, "a", "fits")
    traces.wait_for(out / "t", "fits")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 16, resource.RLIM_INFINITY))
    assert server.infer("a", traces.message("large", range(20000))).status == 200
    server.wait_for_log("could not be written: 1; cannot write to .*File too large")
    assert folder_ids(out) == {"t": ["fits"]}
    send(server, "a", "fits too")
    server.stop()
    assert folder_ids(out) == {"t": ["fits", "fits too"]}


def test_a_pipe_that_nobody_reads_yet_delays_no_request(start, out):
    os.mkfifo(out / "t")
    server = start()
    send(server, "a", "x", "y")
    with ThreadPoolExecutor() as pool:
        text = pool.submit((out / "t").read_text)
        server.stop()
        assert [f["request_id"] for f in json.loads(text.result()) if "model_name" in f] in (
            ["x", "y"],
            ["y", "x"],
        )


@pytest.mark.slow
def test_a_pipe_that_nobody_ever_reads_does_not_prevent_a_stop(start, out):
    os.mkfifo(out / "t")
    server = start()
    send(server, "a", "x")
    server.stop()
    assert "of waiting for the trace file" in server.log
