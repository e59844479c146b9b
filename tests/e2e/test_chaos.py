"""Callers on both protocols cancel, time out and leave, while models reload and workers are killed,
until SIGTERM comes in the midst of it all. Run with -s to see the figures.

WHELK_CHAOS_SEED repeats the choices of a run, though not its timing. WHELK_CHAOS_SECONDS is the
length of the slow test.

A request is accepted once the server has given it to its model. The server's own record of that is
a trace with REQUEST_START; one model is left untraced, and its statistics are held to the same.
"""

import itertools
import json
import os
import random
import re
import signal
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness import chaos, ensembles, environment, models, pymodels, sequences
from harness.live import Live, adder
from harness.models import Tensor
from harness.waiting import wait_until

CALLERS = 4
VISITS_PER_ROUND = 12
KILL_PAUSE_S = 12  # a worker that is killed sooner restarts ever more slowly
PORTS = [Tensor("INPUT0", "INT32", (chaos.WIDTH,))], [Tensor("OUTPUT0", "INT32", (chaos.WIDTH,))]
BATCHING = "dynamic_batching { max_queue_delay_microseconds: 1000 } instance_group { count: 2 }"
TIMEOUTS = """dynamic_batching { default_queue_policy {
  default_timeout_microseconds: 3600000000 allow_timeout_override: true } }"""
SCALE = 'model_repository_agents { agents { name: "scale" } }'

PYTHON = """
    def execute(self, requests):
        time.sleep(0.002)
        return [answer(OUTPUT0=given(request, "INPUT0") + 5) for request in requests]
"""
TELLER = """
    def execute(self, requests):
        for request in requests:
            sender = request.get_response_sender()
            for row in given(request, "INPUT0"):
                time.sleep(0.001)
                sender.send(answer(OUTPUT0=row[None] + 9))
            sender.send(flags=FINAL)
"""


def onnx(name):
    weights = {"amount": np.int32([chaos.ADDS[name]])}
    nodes = [models.node("Add", "INPUT0 amount", "OUTPUT0")]
    return models.onnx_model(
        name, nodes, *PORTS, weights=weights, max_batch_size=8, config=BATCHING
    )


def python(name, body, config):
    return pymodels.model(name, body, inputs=PORTS[0], outputs=PORTS[1], batch=8, config=config)


def served():
    delay = pymodels.parameter("execute_delay_ms", 4)
    steps = ensembles.copy("reloaded", "INPUT0", "t"), ensembles.copy("python", "t", "OUTPUT0")
    return [
        *map(onnx, ("batched", "reloaded", "blinking")),
        models.copier("slow", dims=(chaos.WIDTH,), max_batch_size=4, config=delay + TIMEOUTS),
        python("python", PYTHON, "dynamic_batching {}"),
        python("teller", TELLER, pymodels.DECOUPLED),
        ensembles.ensemble("chain", *PORTS, *steps),
        sequences.summer("summer", max_batch_size=2),
    ]


def excuses(request):
    """The errors that the chaos explains."""
    runs_python = request.model in ("python", "chain", "teller")
    reasons = [
        ("unloaded", "unknown model:? 'blinking'", request.model == "blinking"),
        ("worker killed", "is not healthy.* signal 9", runs_python),
        ("timed out", "Request timeout expired", request.may_time_out),
        ("past its deadline", "DEADLINE_EXCEEDED", not request.stays),
        ("sequence cancelled", f"{sequences.NO_START}|(?i:cancel)", request.expected is None),
        ("refused at the end", "shutting down", request.saw_signal),
    ]
    return [(word, text) for word, text, applies in reasons if applies]


def judge(request):
    """From the caller's side. Returns a word for how it ended."""
    assert len(request.endings) <= 1, request
    if request.expected is not None:
        whole = request.endings == [None]
        assert request.numbers == request.expected[: None if whole else len(request.numbers)], (
            request
        )
    if not request.endings:
        assert not request.stays or request.saw_signal, request
        return "not taken" if request.stays else "left"
    if request.endings == [None]:
        return "answered"
    found = [word for word, text in excuses(request) if re.search(text, request.endings[0])]
    assert found, request
    return found[0]


def accepted_in(path):
    """Yields the id and the counts of events of each request that the traces show as accepted."""
    with path.open() as file:
        for line in filter(None, (line.strip("[], \n") for line in file)):
            fragments = json.loads(f"[{line}]")
            own = [each for each in fragments if each["id"] == fragments[0]["id"]]  # no steps
            names = (stamp["name"] for each in own for stamp in each.get("timestamps", ()))
            events = Counter(re.sub("^(HTTP|GRPC)_", "", name) for name in names)
            if events["REQUEST_START"]:
                yield next(each["request_id"] for each in own if "model_name" in each), events


class Run:
    def __init__(self, serve, folder):
        self.seed = int(os.environ.get("WHELK_CHAOS_SEED") or random.SystemRandom().getrandbits(32))
        print(f"WHELK_CHAOS_SEED={self.seed}")
        self.random = random.Random(self.seed)
        self.traces = folder / "traces.json"
        flags = [f"--load-model={model.name}" for model in served()]
        flags += [f"--trace-file={self.traces}", "--trace-level=TIMESTAMPS", "--trace-rate=1"]
        flags.append(f"--repoagent-directory={environment.BUILD / 'test-agents'}")
        # ASan sets freed memory aside up to this limit, which would otherwise pass for growth.
        asan = ":".join(filter(None, ["quarantine_size_mb=16", os.environ.get("ASAN_OPTIONS")]))
        initial = *served(), adder("scale", 0, config=SCALE)
        self.live = Live.start(
            serve, folder, *initial, flags=flags, variables={"ASAN_OPTIONS": asan}
        )
        self.server = self.live.server
        untraced = self.server.post("/v2/models/batched/trace/setting", {"trace_level": ["OFF"]})
        assert untraced.status == 200
        self.signalled = threading.Event()
        self.callers = [
            chaos.Caller(self.server, self.seed, n, self.signalled) for n in range(CALLERS)
        ]
        self.upsets = Counter()
        self._killed_at = dict.fromkeys(("python", "teller"), -KILL_PAUSE_S)
        self._at_rest = self.server.usage()

    @property
    def requests(self):
        return itertools.chain.from_iterable(caller.requests for caller in self.callers)

    def reload(self, name, file):
        self.live.write(f"{name}/1/{file}", (self.live.repository / name / "1" / file).read_bytes())
        self.live.load(name)
        self.upsets[f"reloads of {name}"] += 1

    def kill_worker(self, name):
        if time.monotonic() < self._killed_at[name] + KILL_PAUSE_S:
            return
        for child in self.server.children():
            if Path(f"/proc/{child}/cmdline").read_bytes().split(b"\0").count(name.encode()):
                os.kill(child, signal.SIGKILL)
                self._killed_at[name] = time.monotonic()
                self.upsets[f"kills of {name}"] += 1

    def upset(self, number):
        steps = [
            lambda: self.reload("reloaded", "model.onnx"),
            lambda: self.reload("slow", ".keep"),
            lambda: self.live.unload("blinking"),
            lambda: self.kill_worker(("python", "teller")[number % 2]),
            self.server.metric_families,
        ]
        self.random.shuffle(steps)
        for step in steps:
            time.sleep(self.random.uniform(0, 0.03))
            step()
        if number % 20 == 19:
            self.reload("python", "model.py")
        self.live.load("blinking")

    def terminate(self, _):
        time.sleep(self.random.uniform(0.01, 0.08))
        self.signalled.set()
        self.server.process.send_signal(signal.SIGTERM)

    def round(self, number, meanwhile):
        """The callers go on for as long as `meanwhile` takes, and a visit more."""
        done = threading.Event()

        def call(caller):
            for visits in itertools.count(1):
                is_last = done.is_set() and visits >= VISITS_PER_ROUND
                caller.act()
                if is_last:
                    return
                time.sleep(0.03 * (visits >= VISITS_PER_ROUND))

        with ThreadPoolExecutor(CALLERS) as pool:
            calling = [pool.submit(call, caller) for caller in self.callers]
            try:
                meanwhile(number)
            finally:
                done.set()
            for each in calling:
                each.result()

    def rest(self):
        """With no caller left, queues empty and sockets close. Returns the usage."""
        wait_until(lambda: self.live.is_ready, "the workers to restart")
        self.server.wait_for_metric(0, "nv_inference_pending_request_count")
        # A worker's lines for its questions, each with a thread, open on first use.
        wait_until(
            lambda: self.server.usage()["files"] <= self._at_rest["files"] + 4, "files to close"
        )
        heap = int(re.search(r"holds (\d+) bytes", self.live.refusal("scale"))[1])
        return self.server.usage() | {"heap KiB": heap // 1024}

    def check_statistics(self):
        """Of the untraced model. Whether a request was accepted is open only if its caller left."""
        own = [request for request in self.requests if request.model == "batched"]
        answered = sum(request.endings == [None] for request in own)
        counts = self.server.statistics("batched")["inference_stats"]
        assert answered <= counts["success"]["count"]
        assert counts["success"]["count"] + counts["fail"]["count"] <= len(own)
        assert self.server.statistics("batched")["execution_count"] < counts["success"]["count"]

    def check_traces(self):
        unseen = {request.id: request for request in self.requests if request.model != "batched"}
        count = len(unseen)
        for request_id, events in accepted_in(self.traces):
            assert request_id in unseen, f"{request_id} was accepted twice, or never sent"
            request = unseen.pop(request_id)
            assert events["REQUEST_START"] == events["REQUEST_END"] == 1, (request, events)
            assert request.endings or not request.stays, (request, events)
            if request.model != "teller":
                # The scheduler's refusal is a reply, but no response.
                assert (request.endings == [None]) <= events["INFER_RESPONSE_COMPLETE"] <= 1, (
                    request,
                    events,
                )
                assert len(request.endings) * request.stays <= events["SEND_START"] <= 1, (
                    request,
                    events,
                )
        assert [request for request in unseen.values() if request.endings == [None]] == []
        return count - len(unseen)

    def finish(self):
        self.check_statistics()
        self.round(0, self.terminate)
        assert self.server.wait().status == 0
        endings = Counter(map(judge, self.requests))
        print(f"{endings.total()} requests: {dict(endings)}; {dict(self.upsets)}")
        print(f"accepted, by the traces: {self.check_traces()}")
        assert {request.model for request in self.requests if request.endings == [None]} == {
            model.name for model in served()
        }
        assert self.upsets["kills of python"] and self.upsets["kills of teller"]
        return endings


def test_a_little_chaos(serve, tmp_path):
    run = Run(serve, tmp_path)
    for number in range(2):
        run.round(number, run.upset)
        run.rest()
    run.finish()


@pytest.mark.slow
@pytest.mark.timeout(0)
def test_ten_minutes_of_chaos(serve, tmp_path):
    run, samples = Run(serve, tmp_path), []
    end = time.monotonic() + float(os.environ.get("WHELK_CHAOS_SECONDS", "600"))
    while time.monotonic() < end or len(samples) < 25:
        began = time.process_time()
        run.round(len(samples), run.upset)
        samples.append(run.rest())
        time.sleep(2 * (time.process_time() - began))
    assert {"unloaded", "timed out", "past its deadline", "left"} <= set(run.finish())

    fifth = len(samples) // 5
    medians = {
        key: [statistics.median(s[key] for s in samples[n * fifth :][:fifth]) for n in range(5)]
        for key in samples[0]
    }
    print(f"{len(samples)} rounds; medians of each fifth: {medians}")
    growth = {
        key: values[-1] - values[1] for key, values in medians.items()
    }  # the first fills pools
    assert growth["threads"] <= 2
    assert growth["files"] <= 2
    assert growth["heap KiB"] <= 512
    if not environment.SANITIZE:  # whose own records are resident too
        assert growth["resident KiB"] <= 0.03 * medians["resident KiB"][1]
