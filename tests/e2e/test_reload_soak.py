"""Reloads and unloads under steady load on HTTP and gRPC. Run with -s to see the figures."""

import contextlib
import itertools
import json
import os
import re
import statistics
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import clients, environment
from harness.live import Live, adder, adder_file, chain
from harness.waiting import PATIENCE_S, wait_until

ONE_INSTANCE = "instance_group { count: 1 }"
UPLOADED = {"backend": "onnxruntime", "max_batch_size": 0, "instance_group": [{"count": 1}]}
ABSENT = re.compile("Request for unknown model: 'blinking'")
SCALE = 'model_repository_agents { agents { name: "scale" } }'


class Caller(threading.Thread):
    """Calls each model in turn. "steady" adds more after each reload, and "twice" runs it twice."""

    def __init__(self, server, kind, progress):
        super().__init__(daemon=True)
        self.server, self.kind, self.progress = server, kind, progress
        self.counts = Counter()
        self.failure = None
        self.stopping = False

    def run(self):
        try:
            with clients.connect(self.server, self.kind) as client:
                for number in itertools.takewhile(lambda _: not self.stopping, itertools.count()):
                    self.check(client, ("steady", "twice", "blinking")[number % 3], number)
        except Exception as error:
            self.failure = error

    def check(self, client, model, number):
        loaded = self.progress.loaded
        try:
            result = client.infer(model, {"INPUT0": np.array([number], np.int32)})
        except InferenceServerException as error:
            if not ABSENT.search(str(error)):
                raise
            self.counts["refused"] += 1
            return
        added = result.as_numpy("OUTPUT0")[0] - number
        if model == "blinking":
            assert added == -1
        else:
            times = 2 if model == "twice" else 1
            assert loaded * times <= added <= self.progress.begun * times, (model, loaded, added)
        self.counts["answered"] += 1


class Rounds:
    """Each round reloads "steady" in one of four ways, and unloads and loads "blinking"."""

    def __init__(self, live):
        self.live = live
        self.begun = self.loaded = 0  # what "steady" adds lies between these

    def run(self, number):
        live = self.live
        client = (live.server.http, live.server.grpc)[number // 4 % 2]
        self.begun = number
        content = adder_file(number)
        if number % 4 == 0:
            files = {"file:1/model.onnx": content}
            client.load_model("steady", config=json.dumps(UPLOADED), files=files)
        else:
            live.write("steady/1/model.onnx", content)
            client.load_model("steady")
        self.loaded = number
        if number % 4 == 1:
            config = adder("steady", config=f"instance_group {{ count: {1 + number % 3} }}").config
            live.write("steady/config.pbtxt", config)
            client.load_model("steady")
        elif number % 4 == 2:
            files = {"file:1/model.onnx": b"torn"}
            with pytest.raises(InferenceServerException, match="load failed for model 'steady'"):
                client.load_model("steady", config=json.dumps(UPLOADED), files=files)
        client.unload_model("blinking")
        client.load_model("blinking")


@contextlib.contextmanager
def steady_load(server, progress):
    callers = [Caller(server, kind, progress) for kind in ("http", "grpc", "grpc_stream")]
    for caller in callers:
        caller.start()
    try:
        yield callers
    finally:
        for caller in callers:
            caller.stopping = True
        for caller in callers:
            caller.join(PATIENCE_S)
    assert not any(caller.is_alive() for caller in callers), "a request hangs"
    assert [caller.failure for caller in callers] == [None] * len(callers)


def wait_for_each(callers):
    """So that no round passes without load, however the machine shares its time."""
    before = [caller.counts.total() for caller in callers]
    wait_until(
        lambda: all(
            caller.failure or caller.counts.total() > count
            for caller, count in zip(callers, before, strict=True)
        ),
        "an answer for each caller",
    )
    assert [caller.failure for caller in callers] == [None] * len(callers)


def usage(live):
    process = Path(f"/proc/{live.server.process.pid}")
    pages = int((process / "statm").read_text().split()[1])
    return {
        "heap KiB": int(re.search(r"holds (\d+) bytes", live.refusal("scale"))[1]) // 1024,
        "resident KiB": pages * os.sysconf("SC_PAGE_SIZE") // 1024,
        "threads": len(list((process / "task").iterdir())),
        "files": len(list((process / "fd").iterdir())),
    }


def soak(serve, tmp_path, count):
    """Returns what the server used after each round."""
    initial = [adder("steady", 0), chain("twice", "steady", "steady")]
    initial += [adder("blinking", -1, config=ONE_INSTANCE), adder("scale", 0, config=SCALE)]
    flags = ["--load-model=twice", "--load-model=blinking"]
    flags.append(f"--repoagent-directory={environment.BUILD / 'test-agents'}")
    # ASan sets freed memory aside up to this limit, which would otherwise pass for growth.
    asan = ":".join(filter(None, ["quarantine_size_mb=16", os.environ.get("ASAN_OPTIONS")]))
    live = Live.start(serve, tmp_path, *initial, flags=flags, variables={"ASAN_OPTIONS": asan})
    rounds, samples = Rounds(live), []
    with steady_load(live.server, rounds) as callers:
        for number in range(1, count + 1):
            rounds.run(number)
            live.server.metric_families()
            assert live.is_ready
            wait_for_each(callers)
            samples.append(usage(live))
    print({caller.kind: dict(caller.counts) for caller in callers})
    live.unload("steady")
    wait_until(lambda: not any(live.temporary.iterdir()), "the uploaded folders to go")
    return samples


def test_some_reloads_under_load(serve, tmp_path):
    samples = soak(serve, tmp_path, 16)
    # If replaced models stayed, each round would add two threads or more.
    assert min(sample["threads"] for sample in samples[-4:]) < samples[0]["threads"] + 8


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_thousand_reloads_under_load(serve, tmp_path):
    samples = soak(serve, tmp_path, 1000)
    medians = {
        key: [
            statistics.median(s[key] for s in samples[at : at + 200]) for at in range(0, 1000, 200)
        ]
        for key in samples[0]
    }
    print(f"sanitizers: {environment.SANITIZE or 'none'}; medians of each 200 rounds: {medians}")
    # The first 200 rounds fill pools and caches. One model that stayed would add a thread.
    growth = {key: values[-1] - values[1] for key, values in medians.items()}
    assert growth["threads"] <= 2
    assert growth["files"] <= 2
    # glibc counts the blocks in its threads' caches as in use. The sanitizers count exactly.
    assert growth["heap KiB"] <= (128 if environment.SANITIZE else 512)
    # A sanitizer's shadow memory and records are resident too, and wander by several MiB.
    if not environment.SANITIZE:
        assert growth["resident KiB"] <= 0.02 * medians["resident KiB"][1]
