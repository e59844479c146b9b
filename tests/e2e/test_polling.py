"""The poll mode, and models of one name in several repositories."""

import pytest

from harness import models
from harness.live import WARM_UP, ZERO, Live, adder, adder_file, chain
from harness.waiting import wait_until

EACH_SECOND = "--repository-poll-secs=1"
DUPLICATE = {None: "model appears in two or more repositories"}


def test_the_server_follows_its_repositories(gate, serve, tmp_path):
    """Many changes share each poll, since a poll takes a second to come."""
    second = models.repository(tmp_path / "second", adder("mounted", 1))
    initial = [adder(name, 1) for name in ("same", "grown", "gone", "copied", "twice", "old")]
    flags = [EACH_SECOND, f"--model-repository={second}"]
    live = Live.start(serve, tmp_path, *initial, chain("e", "old"), mode="poll", flags=flags)

    live.put(gate.model("a_slow_one", WARM_UP))
    warm_up = gate.next()
    live.put(adder("new", 5), chain("early", "late"))
    live.write("grown/2/model.onnx", adder_file(2))
    live.write("copied/2/model.onnx", adder_file(2)[:20])
    live.write("misplaced.onnx", b"")
    live.remove("gone")
    live.put(adder("twice", 2), repository=second)
    for name, amount in {"new": 5, "grown": 2, "gone": None, "twice": None}.items():
        live.wait_for_answer(name, amount)
    live.server.wait_for_log("failed to load 'copied' version 2")
    live.server.wait_for_log("failed to load 'early' version 1")
    assert live.ask("copied") == 1
    assert live.states("twice") == DUPLICATE
    live.wait_for_states("gone", {})
    warm_up.answer()

    live.write("copied/2/model.onnx", adder_file(2))
    live.put(adder("late", 6))
    live.write("e/config.pbtxt", chain("e", "late").config)
    live.remove("old")
    live.remove("twice")
    for name, amount in {"copied": 2, "early": 6, "e": 6, "old": None, "twice": 2}.items():
        live.wait_for_answer(name, amount)
    wait_until(lambda: live.is_ready, "the slow model")

    second.rename(tmp_path / "unmounted")
    live.remove("new")
    live.wait_for_answer("new", None)
    live.server.wait_for_log("failed to poll model repository")
    assert live.ask("mounted") == 1
    assert live.loads("same") == live.loads("a_slow_one") == [1]
    assert live.server.log.count("misplaced.onnx' is ignored") == 1


def test_a_duplicate_is_not_loaded_and_takes_nothing_away(serve, tmp_path):
    second = models.repository(tmp_path / "second", adder("never", 2))
    flags = [f"--model-repository={second}", f"--model-repository={second}/", "--load-model=m"]
    live = Live.start(serve, tmp_path, adder("m", 1), adder("never", 1), flags=flags)
    assert live.states("never") == DUPLICATE
    live.put(adder("m", 2), repository=second)
    message = live.refusal("m")
    assert f"'{live.repository}/m' and '{second}/m'" in message
    assert live.ask("m") == 1
    live.remove("m")
    live.load("m")
    assert live.ask("m") == 2


@pytest.mark.parametrize("mode", ["poll", "explicit"])
def test_an_ensemble_looks_in_its_own_namespace_first(serve, tmp_path, mode):
    second = models.repository(tmp_path / "second", adder("part", 2), chain("theirs", "part"))
    flags = ["--model-namespacing=true", f"--model-repository={second}"]
    flags += [EACH_SECOND] if mode == "poll" else ["--load-model=theirs", "--load-model=ours"]
    live = Live.start(serve, tmp_path, chain("ours", "part"), mode=mode, flags=flags)
    assert [live.ask(name) for name in ("ours", "theirs", "part")] == [2, 2, 2]

    live.put(adder("part", 1))
    if mode == "explicit":
        live.load("ours")
    live.wait_for_answer("ours", 1)
    assert live.ask("theirs") == 2
    reply = live.server.infer("part", ZERO)
    assert reply.status == 400
    assert "ambiguity" in reply.error
    assert [row["namespace"] for row in live.status("part")] == [str(live.repository), str(second)]

    if mode == "explicit":
        live.unload("part")
        assert [live.ask(name) for name in ("ours", "theirs", "part")] == [None] * 3


def test_names_that_cross_between_namespaces_make_no_circle(serve, tmp_path):
    second = models.repository(tmp_path / "second", adder("a", 2), chain("b", "a"))
    initial = [adder("b", 1), chain("a", "b"), chain("ours", "a")]
    flags = ["--model-namespacing=true", f"--model-repository={second}", "--load-model=*"]
    live = Live.start(serve, tmp_path, *initial, flags=flags)
    assert live.ask("ours") == 1
    live.put(adder("b", 3))
    live.load("b")
    assert live.ask("ours") == 3
