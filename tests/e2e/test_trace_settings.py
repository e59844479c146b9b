"""--trace-config and the trace API."""

import pytest
from tritonclient.utils import InferenceServerException

from harness import clients, models, traces
from harness.traces import flags, send

SERVER = "/v2/trace/setting"
MODEL = "/v2/models/a/trace/setting"
CLEAR = dict.fromkeys(["trace_level", "trace_rate", "trace_count", "log_frequency"])


def start(launcher, path, **options):
    settings = flags(f"triton,file={path}", "rate=5", "count=9")
    return launcher(models.copier("a"), models.copier("b"), flags=settings, **options)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("traces") / "t"


@pytest.fixture(scope="module")
def shared(serve_module, path):
    return start(serve_module, path)


@pytest.fixture
def server(shared):
    yield shared
    for where in (MODEL, SERVER):
        assert shared.post(where, CLEAR).status == 200


@pytest.fixture
def initial(path):
    return {
        "trace_level": ["OFF"],
        "trace_rate": "5",
        "trace_count": "9",
        "log_frequency": "0",
        "trace_file": str(path),
        "trace_mode": "triton",
    }


@pytest.mark.parametrize("kind", ["http", "grpc"])
def test_models_inherit_from_the_server_and_it_from_the_flags(server, initial, kind):
    def plain(answer):
        if kind == "http":
            return answer
        return {
            name: setting["value"] if name == "trace_level" else setting["value"][0]
            for name, setting in answer["settings"].items()
        }

    with clients.connect(server, kind) as client:

        def get(model=None):
            return plain(client.ask("get_trace_settings", model))

        def update(model, **settings):
            return plain(client.ask("update_trace_settings", model, settings))

        assert get() == get("a") == initial
        own = {"trace_rate": "12", "log_frequency": "34"}
        assert update("a", **own) == initial | own
        wide = {"trace_level": ["TIMESTAMPS", "TENSORS"], "trace_rate": "56", "trace_count": "-1"}
        assert update(None, **wide) == get("b") == initial | wide
        assert get("a") == initial | wide | own
        assert update("a", trace_rate=None) == initial | wide | {"log_frequency": "34"}
        assert update(None, **CLEAR) == initial
        assert get("a") == initial | {"log_frequency": "34"}

        with pytest.raises(InferenceServerException, match="can not be updated through network"):
            update(None, trace_file="elsewhere")
        with pytest.raises(InferenceServerException, match="Request for unknown model : c"):
            get("c")


def test_a_models_own_settings_pick_its_requests(server, path):
    only_a = {"trace_level": ["TIMESTAMPS"], "trace_rate": 1, "trace_count": -1}
    assert server.post(MODEL, only_a).status == 200
    send(server, "b", *"12345")
    send(server, "a", "a on")
    assert server.post(SERVER, only_a).status == 200
    assert server.post(MODEL, {"trace_level": ["OFF"]}).status == 200
    send(server, "a", "a off")
    send(server, "b", "b on")
    assert traces.wait_for(path, "a on")
    assert traces.wait_for(path, "b on")
    assert [trace.request_id for trace in traces.read(path)] == ["a on", "b on"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"trace_file": None}, 501, "trace file location can not be updated"),
        ({"trace_mode": "opentelemetry"}, 501, "'trace_mode' cannot change"),
        ({"trace_rat": "1"}, 400, "no trace setting 'trace_rat': use trace_rate"),
        ({"trace_level": "TENSORS"}, 400, "must be a list"),
        ({"trace_level": ["ALL"]}, 400, "not 'ALL'"),
        ({"trace_level": ["OFF", "TENSORS"]}, 400, "only one trace level 'OFF'"),
        ({"trace_rate": "-1"}, 400, "Unable to parse 'trace_rate': expected a whole number from 0"),
        ({"trace_rate": "3x"}, 400, "got '3x'"),
        ({"trace_rate": 1.5}, 400, "got '1.5'"),
        ({"trace_count": "-2"}, 400, "from -1 to 2147483647"),
        ({"trace_count": "10000000000"}, 400, "from -1 to 2147483647"),
        ({"trace_rate": "0", "trace_level": ["TENSORS"]}, 400, "sample rate must be non-zero"),
        ("[]", 400, "must be a JSON object"),
        ("{", 400, "failed to parse the request JSON"),
    ],
    ids=str,
)
def test_a_bad_change_is_refused_whole(server, initial, body, status, words):
    if isinstance(body, dict):
        body = {"log_frequency": "7"} | body
    for where in (SERVER, MODEL):
        reply = server.post(where, body)
        assert reply.status == status
        assert words in reply.json()["error"]
        assert server.get(where).json() == initial


def test_a_change_that_would_spoil_a_models_settings_is_refused(server, initial):
    assert server.post(MODEL, {"trace_level": ["TIMESTAMPS"]}).status == 200
    assert "for the model 'a'" in server.post(SERVER, {"trace_rate": "0"}).json()["error"]
    assert server.get(SERVER).json() == initial


def test_the_answers_are_tritons(server, serve, path):
    triton = start(serve, path, program="triton")
    for where, body in [
        (SERVER, {}),
        (MODEL, {"trace_rate": "2", "trace_level": ["TENSORS", "TIMESTAMPS"]}),
        (SERVER, {"trace_count": "3", "log_frequency": "4", "trace_mode": "triton"}),
        (MODEL, {"trace_level": None}),
        (SERVER, {"trace_count": None}),
        (MODEL, {"trace_file": "x"}),
        (MODEL, CLEAR),
    ]:
        ours, theirs = server.post(where, body), triton.post(where, body)
        assert (ours.status, ours.body) == (theirs.status, theirs.body)
        assert server.get(MODEL).body == triton.get(MODEL).body


def test_settings_without_effect_are_reported(serve):
    settings = ["level=TIMESTAMPS", "file=t", "triton,log_frequency=2"]
    server = serve(models.copier("a"), flags=flags(*settings, "opentelemetry,bsp_schedule_delay=1"))
    for words in [
        "--trace-config=file has no effect: there is no such setting; did you mean "
        "--trace-config=triton,file?",
        "did you mean --trace-config=triton,log-frequency?",
        "such as 'bsp_schedule_delay', have no effect without --trace-config=mode=opentelemetry",
        "nothing is traced: there is no --trace-config=triton,file=PATH",
    ]:
        assert words in server.log
    send(server, "a", "untraced")
    assert "trace file name is not given" in server.post(MODEL, {"trace_rate": "1"}).json()["error"]


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--trace-config=level=ALL", "use OFF, TIMESTAMPS or TENSORS"),
        ("--trace-config=mode=zipkin", "use triton or opentelemetry"),
        ("--trace-config=zipkin,url=x", "use triton or opentelemetry"),
        ("--trace-config=rate=often", "rate: expected a whole number from 0"),
        ("--trace-count=-2", "count: expected a whole number from -1"),
        ("--trace-config=opentelemetry,resource=x", "expected KEY=VALUE"),
        ("--trace-config=opentelemetry,bsp_max_queue_size=0", "a whole number from 1"),
    ],
)
def test_a_bad_flag_stops_the_start(serve, flag, words):
    assert words in serve.failing(models.copier("a"), flags=[flag]).log
