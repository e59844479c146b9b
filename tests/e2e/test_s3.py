"""Repositories in S3, against the small one of harness/s3.py."""

import hashlib
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import ensembles, environment, models, s3, wire
from harness.models import Model, Tensor
from harness.server import check_sanitizers, run
from harness.waiting import PATIENCE_S, wait_until

EXPLICIT = "--model-control-mode=explicit"
ON_DEMAND = "--model-control-mode=on-demand"
POLL = ("--model-control-mode=poll", "--repository-poll-secs=1")
CONTENT = bytes(range(256)) * 400
DATA = "m/1/data"


@pytest.fixture
def store(tmp_path):
    with s3.Store(tmp_path) as started:
        started.put(files={"": b""})
        yield started


@pytest.fixture
def start(serve, store):
    def with_flags(*flags, url=None, variables=None, how=serve, **options):
        flags = [f"--model-repository={url or store.url}", *flags]
        return how(flags=flags, variables=store.variables | (variables or {}), **options)

    return with_flags


def copier(name="m", config="", **files):
    model = models.copier(name, dims=(1,), config=config)
    model.files = files or {"1/data": CONTENT}
    return model


def pair(name, *members):
    x, y = Tensor("x", "INT32", (1,)), Tensor("y", "INT32", (1,))
    steps = [ensembles.copy(members[0], "x", "t"), ensembles.copy(members[1], "t", "y")]
    return ensembles.ensemble(name, [x], [y], *steps, max_batch_size=0)


def answer(server, name="m"):
    return server.infer(name, wire.inputs(INPUT0=np.int32([7]))).outputs()["OUTPUT0"][0]


def load(server, name="m", **parameters):
    return server.post(f"/v2/repository/models/{name}/load", {"parameters": parameters})


def index(server):
    rows = server.post("/v2/repository/index").json()
    return {(row["name"], row.get("version")): row.get("state") for row in rows}


def local(store, key):
    (path,) = store.home.glob(f"downloads/*/{key}")
    return path.read_bytes()


def once(kind, change):
    """A meddler for the first request of this kind that is not about a config."""
    done = []

    def meddle(request, right):
        if request.kind != kind or request.key.endswith(".pbtxt") or done:
            return None
        done.append(True)
        return change(right)

    return meddle


# What is fetched


def test_a_repository_is_served_and_leaves_nothing(start, store):
    odd = ["1/a b+c%20&<é>=?#.bin", "1/deep/er/雪~*'(", "1/.hidden"]
    store.put(
        models.versioned("v"),
        copier(**{name: name.encode() for name in odd}),
        copier("m-2 +é", **{"1": b"", "1/empty": b""}),
        pair("e", "m", "m-2 +é"),
        files={"notes/plan.txt": b"-", "README": b"-", "../up/1/x": b"-", "v/3/": b""},
    )
    server = start()
    assert answer(server, "v") == 10
    assert server.infer("e", wire.inputs(x=np.int32([4]))).outputs() == {"y": [4]}
    assert {name for name, _ in index(server)} == {"v", "m", "m-2 +é", "e"}
    assert store.fetched() == sorted([*(f"m/{name}" for name in odd), "v/3/model.onnx"])
    assert local(store, "m/1/a b*") == odd[0].encode()
    assert "'s3://bucket/models/notes' is ignored" in server.log
    server.stop()
    assert not list((store.home / "downloads").iterdir())


@pytest.mark.parametrize("form", ["{}/bucket/models", "http://{}//bucket//models//", "{}/bucket"])
def test_an_endpoint_in_the_path_wins(start, store, form):
    store.put(copier())
    if form.endswith("bucket"):
        store.objects = {k.removeprefix("models/"): v for k, v in store.objects.items() if v[0]}
    elsewhere = {"AWS_ENDPOINT_URL": f"{store.endpoint}/wrong"}
    assert answer(start(url=f"s3://{form.format(store.address)}", variables=elsewhere)) == 7


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://bucket/model", "'s3://bucket/model': no object has a key that starts so"),
        ("s3://other/models", "'s3://other/models': HTTP 404 NoSuchBucket"),
        ("s3://no bucket", "No bucket name found"),
    ],
)
def test_a_wrong_path_stops_the_start(serve, start, url, message):
    assert message in start(url=url, how=serve.failing).last_line


def test_no_child_would_inherit_the_connection_to_the_store(start, store):
    store.put(copier())
    server = start()
    server.wait_until_idle()
    process, port = Path(f"/proc/{server.process.pid}"), int(store.address.partition(":")[2])
    rows = [line.split() for line in (process / "net/tcp").read_text().splitlines()[1:]]
    to_store = {f"socket:[{row[9]}]" for row in rows if row[2].endswith(f":{port:04X}")}
    files = [file.name for file in (process / "fd").iterdir() if str(file.readlink()) in to_store]
    assert files
    for name in files:
        flags = re.search(r"flags:\s+(\d+)", (process / "fdinfo" / name).read_text())[1]
        assert int(flags, 8) & os.O_CLOEXEC


def test_an_empty_bucket_is_an_empty_repository(start, store):
    store.objects = {}
    server = start(EXPLICIT, url="s3://bucket")
    assert index(server) == {}
    store.objects = {key: (data, 0) for key, data in s3.files_of(copier()).items()}
    assert load(server).status == 200


def test_polling_fetches_and_loads_only_what_changed(start, store):
    latest_two = "version_policy { latest { num_versions: 2 } }"
    store.put(copier(config=latest_two, **{"1/a": b"1", "shared": b"s"}), copier("n"), copier("o"))
    server = start(*POLL)
    store.fetched()
    store.objects = {k: v for k, v in store.objects.items() if "/o/" not in k} | {
        "models/m/2/a": (b"2", 0)
    }
    wait_until(lambda: index(server).get(("m", "2")) == "READY", "the new version")
    wait_until(lambda: not any(key.startswith("o/") for key in store.on_disk()), "o to go")
    assert store.fetched() == ["m/2/a"]
    assert sorted(re.findall(r"loading: (\w+:\d)", server.log)) == ["m:1", "m:2", "n:1", "o:1"]
    assert server.get("/v2/models/o/ready").status != 200


def test_explicit_loads(start, store):
    store.put(copier("a"), copier("b"), copier("unused"), pair("e", "a", "b"))
    server = start(EXPLICIT, "--model-namespacing=true")
    assert store.fetched() == []
    assert load(server, "e").status == 200
    assert store.fetched() == ["a/1/data", "b/1/data"]
    assert {row["namespace"] for row in server.get("/whelk/v1/status").json()["models"]} == {
        store.url
    }
    assert "not found in any model repository" in load(server, "m").error

    store.put(copier(**{"1/a": b"1", "2/a": b"2"}))
    wait_until(lambda: ("m", None) in index(server), "m in the index")
    assert (load(server).status, store.fetched()) == (200, ["m/2/a"])
    assert (load(server).status, store.fetched()) == (200, [])
    config = server.get("/v2/models/m/config").json() | {"version_policy": {"all": {}}}
    assert load(server, config=wire.encode(config).decode()).status == 200
    assert (answer(server, "m/versions/1"), store.fetched()) == (7, ["m/1/a"])

    assert server.post("/v2/repository/models/m/unload").status == 200
    wait_until(lambda: not any(key.startswith("m/") for key in store.on_disk()), "its files to go")


def test_a_named_config_and_an_agent(start, store):
    digest = hashlib.md5(b"old").hexdigest()
    agent = f'{{ name: "checksum" parameters {{ key: "MD5:1/a" value: "{digest}" }} }}'
    checked = copier(config=f"model_repository_agents {{ agents {agent} }}")
    store.put(
        Model("m", "nonsense", {"1/a": b"old", "2/a": b"new", "configs/x.pbtxt": checked.config})
    )
    assert answer(start("--model-config-name=x"), "m/versions/2") == 7


def test_on_demand_keeps_only_the_loaded_on_disk(start, store):
    store.page_size = 1000
    ballast = {"1/data": bytes(3 << 20)}
    store.put(*(copier(f"m{i}", **{"1/data": b"-"}) for i in range(1500)))
    store.put(*(copier(name, **ballast) for name in "abc"))
    server = start(ON_DEMAND, "--model-memory-limit=8M")
    assert server.get("/v2/models/m1499/ready").status == 200
    assert server.get("/v2/models/m1499/versions/2/ready").status != 200
    assert store.fetched() == []
    for name in "abc":
        assert answer(server, name) == 7
    assert store.fetched() == ["a/1/data", "b/1/data", "c/1/data"]
    wait_until(lambda: "a/1/data" not in store.on_disk(), "the evicted model's files to go")
    store.put(copier("late"))
    wait_until(lambda: server.get("/v2/models/late/ready").status == 200, "the new model")
    assert answer(server, "late") == 7


def test_check_fetches_what_it_checks_once_and_says_the_stores_paths(store):
    store.put(copier(), copier("unchosen"), Model("typo", "\nmax_batch: 1", {"1/": b""}))
    store.put(Model("torn", None, {"1/model.onnx": b"torn"}))
    merged = environment.variables() | store.variables
    given = {name: str(value) for name, value in merged.items() if value is not None}
    chosen = [f"--load-model={name}" for name in ("m", "typo", "torn")]
    result = run("whelk", "check", store.url, EXPLICIT, *chosen, env=given)
    assert result.returncode == 1
    assert "s3://bucket/models/typo/config.pbtxt:2:1" in result.stdout
    assert "s3://bucket/models/torn/1/model.onnx" in result.stdout
    assert str(store.home) not in result.stdout
    assert store.fetched() == [DATA, "torn/1/model.onnx"]
    assert not store.on_disk()


def test_an_embedding_program_registers_one(store):
    store.put(copier())
    merged = environment.variables() | store.variables
    done = subprocess.run(
        [environment.BUILD / "test-s3" / "registrar", store.home / "downloads", store.url],
        env={name: str(value) for name, value in merged.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
    )
    check_sanitizers(done.stderr)
    assert done.returncode == 0, done.stderr
    assert store.fetched() == [DATA]
    assert not store.on_disk()


# Downloads that go wrong


@pytest.fixture(scope="module")
def shared(serve_module, tmp_path_factory):
    with s3.Store(tmp_path_factory.mktemp("store")) as store:
        store.put(files={"": b""})
        yield (
            store,
            serve_module(flags=[f"--model-store={store.url}", EXPLICIT], variables=store.variables),
        )


@pytest.fixture
def idle(shared):
    """A store with a model, and a server that has not loaded it."""
    store, server = shared
    store.put(copier())
    store.fetched()
    yield shared
    store.meddle = None
    store.uploads = {}
    store.delete("m/")
    assert server.post("/v2/repository/models/m/unload").status == 200
    wait_until(lambda: not list((store.home / "downloads").iterdir()), "the files to go")


@pytest.mark.parametrize("kind", ["list", "get"])
@pytest.mark.parametrize(
    "fault",
    [lambda _: s3.refusal(503, "SlowDown"), lambda a: s3.Answer(200, a.body, a.headers, 9)],
    ids=["busy", "cut"],
)
def test_a_passing_fault_is_tried_again(idle, kind, fault):
    store, server = idle
    store.meddle = once(kind, fault)
    assert load(server).status == 200
    assert local(store, DATA) == CONTENT


def test_half_a_listing_with_a_good_status_is_tried_again(idle):
    store, server = idle
    store.meddle = once("list", lambda right: s3.Answer(body=right.body[:-30]))
    assert load(server).status == 200


def test_a_key_that_is_listed_twice_counts_once(idle):
    store, server = idle
    assert (load(server).status, store.fetched()) == (200, [DATA])
    store.put(files={"m/1/more": b"more"})
    entry = re.compile(b"<Contents>.*?</Contents>")
    store.meddle = lambda r, a: (
        s3.Answer(body=entry.sub(rb"\g<0>\g<0>", a.body)) if r.kind == "list" else None
    )
    assert (load(server).status, store.fetched()) == (200, ["m/1/more"])


def test_a_file_in_use_is_never_written_to(idle):
    store, server = idle
    assert load(server).status == 200
    store.put(files={f"{DATA}\0twin": CONTENT})  # a second key for the same file
    assert "File exists" in load(server).error
    assert local(store, DATA) == CONTENT


@pytest.mark.parametrize("heeds_range", [True, False])
def test_a_download_goes_on_where_it_broke(idle, heeds_range):
    store, server = idle
    cuts = [30000, 60000, 90000] if not heeds_range else [30000] * 3

    def cut(request, right):
        if not request.key.endswith(DATA):
            return None
        right = right if heeds_range else s3.Answer(200, CONTENT, {"ETag": right.headers["ETag"]})
        right.cut_after = cuts.pop(0) if cuts else None
        return right

    store.meddle = cut
    assert load(server).status == 200
    assert local(store, DATA) == CONTENT
    ranges = [r.headers.get("range") for r in store.requests if r.key.endswith(DATA)]
    assert ranges == [None, "bytes=30000-", "bytes=60000-", "bytes=90000-"]


@pytest.mark.parametrize("when", ["part way", "just after", "unheeded if-match"])
def test_an_object_that_changes_is_never_mixed(idle, when):
    store, server = idle
    new = CONTENT[::-1]

    def replace(right):
        store.put(files={DATA: new, "m/1/more": b"more"})
        if when == "unheeded if-match":
            return s3.Answer(200, new, {"ETag": '"other"'})
        return s3.Answer(200, right.body, right.headers, 5000 if when == "part way" else None)

    store.meddle = once("get", replace)
    assert load(server).status == 200
    assert (local(store, DATA), local(store, "m/1/more")) == (new, b"more")


@pytest.mark.parametrize(
    ("body", "message"),
    [(CONTENT[:-5], "5 bytes shorter"), (CONTENT + b"-", "longer")],
    ids=["short", "long"],
)
def test_a_body_of_another_size_is_never_loaded(idle, body, message):
    store, server = idle
    store.meddle = lambda r, a: s3.Answer(200, body, a.headers) if r.key.endswith(DATA) else None
    assert f"'s3://bucket/models/{DATA}': it is {message} than it was listed" in load(server).error


@pytest.mark.parametrize("key", ["m/../../out", "m/1/../../../out", "m//out", "m/./out"])
def test_a_key_cannot_leave_the_folder(idle, key):
    store, server = idle
    store.put(files={key: b"-"})
    assert f"cannot download 's3://bucket/models/{key}': a key with" in load(server).error
    assert not list(store.home.rglob("out"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<html>Sign in</html>", "not a whole listing"),
        ("<ListBucketResult><Contents><Key>models/m/1", "not a whole listing"),
        ("<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "cut short"),
    ],
)
def test_a_strange_listing_is_not_an_empty_one(idle, body, message):
    store, server = idle
    assert load(server).status == 200
    store.meddle = lambda *_: s3.Answer(body=body.encode())
    assert message in load(server).error
    assert answer(server) == 7


def test_a_loads_error_has_the_stores_path(idle):
    store, server = idle
    store.put(files={"m/config.pbtxt": b'backend: "onnxruntime"'})
    error = load(server).error
    assert "s3://bucket/models/m/1" in error
    assert str(store.home) not in error


def test_files_that_go_on_arriving_are_waited_for(idle):
    store, server = idle
    store.put(copier(), age_s=-3600)  # so they are young, however long this test takes
    store.page_size = 1000
    listings = []

    def upload(request, _):
        listings.append(request.kind == "list")
        if sum(listings) == 3:
            store.put(files={"m/1/last": b"last"}, age_s=0)

    store.meddle = upload
    assert load(server).status == 200
    assert local(store, "m/1/last") == b"last"
    assert store.fetched() == [DATA, "m/1/last"]


def test_a_multipart_upload_is_waited_for(idle):
    store, server = idle
    store.put(copier(), age_s=10)
    now = store.now()
    # Only the first matters: the others are of no version yet, abandoned, and overtaken.
    store.uploads = {"m/1/big": now - 5, "m/2/big": now, "m/1/lost": now - 9999, DATA: now - 20}

    def finish(_):
        store.put(files={"m/1/big": b"big"}, age_s=4)
        del store.uploads["m/1/big"]

    store.meddle = lambda r, a: (
        finish(a) if r.kind == "uploads" and store.count("uploads") == 2 else None
    )
    assert load(server).status == 200
    assert local(store, "m/1/big") == b"big"
    assert "'s3://bucket/models/m/1/big' is still being uploaded: waiting" in server.log


def test_no_room_leaves_the_old_version_serving(start, store):
    store.put(copier())
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1000; exec "$@"', "-"]
    server = start(EXPLICIT, "--load-model=m", wrapper=limited)
    store.put(files={"m/2/data": bytes(2 << 20)})
    assert "File too large. TRITON_AWS_MOUNT_DIRECTORY chooses" in load(server).error
    assert answer(server) == 7
    assert store.on_disk() == {"m/config.pbtxt", DATA}


# Outages


def test_an_outage_unloads_nothing(start, store):
    store.put(copier())
    server = start(*POLL)
    store.meddle = lambda *_: s3.refusal(500, "InternalError")
    server.wait_for_log("failed to poll.*'s3://bucket/models': HTTP 500 InternalError.*tried 2")
    assert (answer(server), index(server)) == (7, {("m", "1"): "READY"})
    assert server.get("/v2/health/ready").status == 200
    store.put(files={"m/2/data": b"2"})
    store.meddle = None
    wait_until(lambda: index(server).get(("m", "2")) == "READY", "the new version")
    assert "'s3://bucket/models' answers again" in server.log


def test_a_long_listing_ends_an_outage(start, store):
    store.put(copier(**{f"1/{name}": b"-" for name in "abc"}))
    server = start(EXPLICIT)
    store.meddle = lambda *_: s3.refusal(503, "SlowDown")
    assert "SlowDown" in load(server).error

    def delay(request, _):
        if "continuation-token" in request.fields and "answers again" not in server.log:
            store.released.wait(3.1)  # more than a store that was down gets for its first answer

    store.meddle = delay
    wait_until(lambda: load(server).status == 200, "the load")


def test_a_silent_store_holds_up_no_probe_and_no_exit(start, store):
    store.put(copier(), copier("cold"))
    server = start(ON_DEMAND, variables={"WHELK_S3_TIMEOUT_SECS": 3600})
    assert answer(server) == 7
    store.fetched()
    store.meddle = store.hang
    waiting = server.connect()
    waiting.send("POST", "/v2/models/cold/infer", wire.inputs(INPUT0=np.int32([7])))
    wait_until(lambda: store.requests, "its listing")
    for path in ("health/live", "health/ready", "models/m/ready", "models/cold/ready"):
        assert server.get(f"/v2/{path}").status == 200
    assert index(server) == {("cold", None): None, ("m", "1"): "READY"}
    assert server.get("/v2/models/unknown/ready").status != 200
    assert answer(server) == 7
    server.process.send_signal(signal.SIGTERM)
    assert waiting.receive().status != 200
    assert server.wait().status == 0
    assert not store.on_disk()


@pytest.mark.parametrize("kind", ["list", "get"])
def test_a_signal_ends_a_start_that_waits_for_the_store(serve, start, store, kind):
    store.put(copier())
    store.meddle = lambda r, a: store.hang(r, a) if r.kind == kind else None
    server = start(how=serve.spawn, variables={"WHELK_S3_TIMEOUT_SECS": 3600})
    wait_until(lambda: store.count(kind), "its request")
    server.stop()
    assert not store.on_disk()


def test_silence_times_out(serve, start, store):
    store.meddle = store.hang
    ended = start(how=serve.failing, variables={"WHELK_S3_TIMEOUT_SECS": 1, "AWS_MAX_ATTEMPTS": 1})
    assert re.search("nothing was heard for 1 s|timed out|Timeout", ended.last_line)
