"""The lives of backends and instances: loading side by side, and regrouping while they serve."""

import concurrent.futures
import itertools
import os
import shutil

import pytest

from harness import models, repeat, wire
from harness.spy import Spy, library
from harness.waiting import wait_until

EXPLICIT = "--model-control-mode=explicit"
WARM = """model_warmup { name: "w" batch_size: 1
    inputs { key: "INPUT0" value { data_type: TYPE_INT32 dims: 1 zero_data: true } } }"""


def group(count, name="g", more=""):
    return f'instance_group {{ name: "{name}" count: {count} {more} }}\n'


class Site:
    """A server in explicit mode, with spy models that it has not loaded."""

    def __init__(self, serve, folder):
        self._serve = serve
        self.spy = Spy(folder)
        self.repository = folder / "repository"
        self.server = None

    def start(self, *served, flags=(), **variables):
        models.repository(self.repository, *served)
        flags = [EXPLICIT, f"--model-repository={self.repository}", *flags]
        self.server = self._serve(flags=flags, variables=self.spy.variables | variables)
        return self.server, self.spy

    def begin_load(self, name):
        connection = self.server.connect()
        connection.send("POST", f"/v2/repository/models/{name}/load", {})
        return connection

    def load(self, model):
        """Writes the model's config alone, and loads it."""
        (self.repository / model.name / "config.pbtxt").write_text(model.config)
        return self.server.post(f"/v2/repository/models/{model.name}/load", {})

    def regroup(self, config):
        return self.load(self.spy.model("m", config))

    def names(self, stage):
        return self.spy.names(self.server, stage)

    def counts(self):
        return [each["count"] for each in self.server.http.get_model_config("m")["instance_group"]]


@pytest.fixture
def site(serve, tmp_path):
    return Site(serve, tmp_path)


@pytest.mark.parametrize("by_backend", [True, False], ids=["attribute", "variable"])
def test_instances_load_and_warm_up_in_parallel(site, by_backend):
    forced = None if by_backend else 1
    server, spy = site.start(
        Spy.model("m", group(3) + WARM), TRITON_PARALLEL_INSTANCE_LOADING=forced
    )
    if by_backend:
        spy.mark("parallel", "open", "spy")
    names = ["g_0", "g_1", "g_2"]
    with spy.holding("execute", *names):
        with spy.holding("start", *names):
            loading = site.begin_load("m")
            spy.wait_for(server, "start", *names)
        spy.wait_for(server, "execute", *names)
        assert not server.http.is_model_ready("m")
    assert loading.receive().status == 200


@pytest.mark.parametrize(("parallel", "started"), [(False, 2), (True, 3)])
def test_a_failed_instance_fails_the_load_and_all_are_finalized(site, parallel, started):
    _, spy = site.start(Spy.model("m"))
    if parallel:
        spy.mark("parallel", "open", "spy")
    spy.mark("fail", "start", "g_1")
    assert "the spy failed" in site.regroup(group(3)).error
    assert (
        sorted(site.names("start")) == sorted(site.names("stop")) == ["g_0", "g_1", "g_2"][:started]
    )


def test_an_instance_initializes_under_its_host_policy(site):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("one core cannot be told from all")
    server, spy = site.start(Spy.model("m"), flags=[f"--host-policy=p,cpu-cores={min(cores)}"])
    assert site.regroup(group(1, "tied", 'host_policy: "p"') + group(1, "free")).status == 200
    assert [each["cores"] for each in spy.events(server, "start")] == [1, len(cores)]


def test_a_backend_opens_once_and_holds_up_only_its_own_models(site, tmp_path):
    installed = tmp_path / "backends" / "slow"
    installed.mkdir(parents=True)
    shutil.copy(library("spy"), installed / "libtriton_slow.so")
    twins = [Spy.model(name, backend="slow") for name in "ab"]
    for model in twins:
        del model.files["libtriton_slow.so"]
    server, spy = site.start(
        *twins, Spy.model("other"), flags=[f"--backend-directory={installed.parent}"]
    )
    with spy.holding("open", "slow"):
        loads = [site.begin_load(name) for name in "ab"]
        spy.wait_for(server, "open", "slow")
        server.http.load_model("other")
        assert site.names("load") == ["other"]
    assert [load.receive().status for load in loads] == [200, 200]
    for name in "ab":
        server.http.unload_model(name)
    spy.wait_for(server, "unload", "a", "b")
    server.http.load_model("a")
    assert site.names("open") == ["slow", "spy"]
    server.stop()
    assert sorted(site.names("close")) == ["slow", "spy"]


def test_a_model_s_own_backend_goes_with_it_and_is_closed_before_it_opens_again(site):
    server, spy = site.start(Spy.model("m"), flags=["--load-model=m"])
    with spy.holding("close", "spy"):
        server.http.unload_model("m")
        spy.wait_for(server, "close", "spy")
        loading = site.begin_load("m")
        wait_until(lambda: server.log.count("loading: m:1") == 2, "the second load")
        assert site.names("open") == ["spy"]
    assert loading.receive().status == 200
    assert site.names("open") == ["spy", "spy"]


def test_a_reload_says_that_it_keeps_a_backend_whose_file_has_changed(site):
    server, _ = site.start(Spy.model("m"), flags=["--load-model=m"])
    os.utime(site.repository / "m" / "libtriton_spy.so", (1, 1))
    server.http.load_model("m")
    assert "unload its models first to use the new one" in server.log


def test_a_backend_that_is_half_copied_fails_the_load_and_not_the_server(site):
    model, whole = Spy.model("m"), library("spy").read_bytes()
    model.files["libtriton_spy.so"] = whole[:4000]
    site.start(model)
    assert "libtriton_spy.so is cut short: it has 4000 bytes" in site.load(model).error
    (site.repository / "m" / "libtriton_spy.so").write_bytes(whole)
    assert site.load(model).status == 200


@pytest.mark.parametrize(("stage", "name"), [("unload", "stuck"), ("stop", "stuck_0")])
def test_a_model_that_is_slow_to_finalize_holds_up_no_other(site, stage, name):
    server, spy = site.start(Spy.model("stuck"), Spy.model("m"), flags=["--load-model=*"])
    with spy.holding(stage, name):
        server.http.unload_model("stuck")
        spy.wait_for(server, stage, name)
        server.http.unload_model("m")
        server.wait_for_log("successfully unloaded 'm'")
        assert "successfully unloaded 'stuck'" not in server.log


def test_regrouping_keeps_the_model_and_the_instances_that_match(site):
    server, spy = site.start(Spy.model("m", group(1) + WARM), flags=["--load-model=m"])
    assert spy.send(server, "m").receive().status == 200
    assert site.regroup(group(3) + WARM).status == 200
    assert site.names("start") == ["g_0", "g_1", "g_2"]
    assert site.names("execute") == ["g_0", "g_0", "g_1", "g_2"]
    assert site.counts() == [3]

    assert (
        site.regroup(group(2, "renamed") + group(1, "idle", "passive: true") + WARM).status == 200
    )
    assert site.names("start")[3:] == ["idle_0"]
    assert site.names("stop") == ["g_2"]
    assert site.regroup(group(1) + WARM).status == 200
    assert sorted(site.names("stop")) == ["g_1", "g_2", "idle_0"]
    assert site.counts() == [1]
    assert site.names("load") == ["m"]
    assert server.statistics("m")["inference_count"] == 1


def test_a_new_instance_takes_what_waits_and_a_busy_one_finishes_before_it_goes(site):
    server, spy = site.start(Spy.model("m", group(1)), flags=["--load-model=m"])
    with spy.holding("execute", "g_0"):
        running = spy.send(server, "m", 1)
        spy.wait_for(server, "execute", "g_0")
        waiting = spy.send(server, "m", 2)
        server.wait_for_pending("m", 1)
        assert site.regroup(group(1, "new", "kind: KIND_MODEL")).status == 200
        assert waiting.receive().outputs() == {"OUTPUT0": [2]}
        assert site.names("stop") == []
    assert running.receive().outputs() == {"OUTPUT0": [1]}
    spy.wait_for(server, "stop", "g_0")
    assert site.names("load") == ["m"]


@pytest.mark.parametrize("stage", ["start", "execute"])
def test_after_a_failed_regrouping_the_model_is_as_it_was(site, stage):
    server, spy = site.start(Spy.model("m", group(1) + WARM), flags=["--load-model=m"])
    spy.mark("fail", stage, "g_2")
    assert "the spy failed" in site.regroup(group(3) + WARM).error
    assert sorted(site.names("stop")) == ["g_1", "g_2"]
    assert "passive" in site.regroup(group(1, more="passive: true") + WARM).error
    assert site.counts() == [1]
    assert spy.send(server, "m").receive().status == 200
    assert site.names("execute")[-1] == "g_0"


def test_a_stream_outlives_the_instance_count_that_it_began_under(site):
    server, _ = site.start(repeat.model(instances=2), flags=["--load-model=repeat"])
    messages = [repeat.message([1, 2], [0, repeat.FOREVER_MS], request_id=name) for name in "ab"]
    replies = server.stub.ModelStreamInfer(iter(messages))
    assert [repeat.value(next(replies)) for _ in messages] == [1, 1]
    assert site.load(repeat.model(instances=1)).status == 200
    replies.cancel()
    assert [repeat.wait_for_cancel(server, name) for name in "ab"] == [1, 1]


@pytest.mark.parametrize("flags", [[], ["--rate-limit=execution_count"]], ids=["free", "limited"])
def test_regrouping_under_load_drops_no_request(site, flags):
    def model(count):
        limit = f'rate_limiter {{ resources {{ name: "R" count: {1 + count % 2} }} }}'
        return models.add_sub("m", config=group(count, more=limit) + "dynamic_batching {}")

    server, _ = site.start(model(1), flags=["--load-model=m", *flags])
    going = True

    def caller():
        with wire.Connection(server.http_port) as connection:
            while going:
                reply = connection.request("POST", "/v2/models/m/infer", wire.add_sub_request())
                assert reply.status == 200
                assert connection.request("GET", "/v2/models/m/config").status == 200

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(caller) for _ in range(4)]
        try:
            for count in itertools.islice(itertools.cycle([3, 1, 4, 2]), 40):
                assert site.load(model(count)).status == 200
        finally:
            going = False
        for each in callers:
            each.result()
    assert site.counts() == [2]
    assert "successfully unloaded" not in server.log
