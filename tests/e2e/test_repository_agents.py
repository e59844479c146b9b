"""Repository agents: what they are told, what they may do, and the one that checks digests."""

import hashlib
import json
import os
import random

import pytest

from harness import environment
from harness.live import Live, adder, adder_file
from harness.waiting import wait_until

WHOLE_LIFE = ["initialize", "load", "load_complete", "unload", "unload_complete", "finalize"]


def agents(*entries):
    """Each entry is a name and a dict of parameters."""
    lines = []
    for name, parameters in entries:
        pairs = (f"key: {json.dumps(k)} value: {json.dumps(str(v))}" for k, v in parameters.items())
        lines += [f'agents {{ name: "{name}"', *(f"parameters {{ {pair} }}" for pair in pairs), "}"]
    return "\n".join(["model_repository_agents {", *lines, "}"])


class Journal:
    def __init__(self, path):
        self.path = path
        path.touch()

    def agent(self, tag, **parameters):
        return "journal", {"journal": self.path, "tag": tag, **parameters}

    @property
    def lines(self):
        return self.path.read_text().splitlines()

    def of(self, tag):
        return [line.split()[1] for line in self.lines if line.split()[0] == tag]

    def wait_for_end(self, tag):
        wait_until(lambda: "finalize" in self.of(tag), f"the end of {tag}")


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


def with_test_agents(serve, folder, program=None, **options):
    build = environment.PLAIN_BUILD if program == "triton" else environment.BUILD
    flags = [f"--repoagent-directory={build / 'test-agents'}"]
    return Live.start(serve, folder, flags=flags, program=program, **options)


@pytest.fixture(scope="module")
def live(serve_module, tmp_path_factory):
    return with_test_agents(serve_module, tmp_path_factory.mktemp("agents"))


@pytest.fixture(scope="module")
def stock(serve_module, tmp_path_factory):
    return Live.start(serve_module, tmp_path_factory.mktemp("stock"))


@pytest.mark.parametrize("program", ["whelk", "triton"])
def test_agents_hear_of_a_models_life_in_order(serve, tmp_path, journal, program):
    live = with_test_agents(serve, tmp_path, program)
    config = agents(journal.agent("a"), journal.agent("b"))
    live.put(adder("m", 1, config=config))
    live.load("m")
    live.unload("m")
    journal.wait_for_end("a")
    journal.wait_for_end("b")
    assert journal.of("a") == journal.of("b") == WHOLE_LIFE
    assert journal.lines[:8] == [
        *("a initialize", "a load", "b initialize", "b load"),
        *("b load_complete", "a load_complete", "a unload", "b unload"),
    ]


def test_an_agent_that_is_slow_to_start_holds_up_only_its_own_models(serve, tmp_path, journal):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    live = with_test_agents(serve, tmp_path, variables={"JOURNAL_PIPE": pipe})
    live.put(*(adder(name, 1, config=agents(journal.agent(name))) for name in "ab"))
    live.put(adder("other", 1, config=agents(("scale", {}))))
    loads = [live.begin("load", name) for name in "ab"]
    with pipe.open("w"):
        assert "repo agent 'scale'" in live.refusal("other")
        assert journal.lines == []
    assert [load.receive().status for load in loads] == [200, 200]


def test_an_agent_may_move_the_model(live, journal):
    model = adder("moved", config=agents(journal.agent("a", unpack="packed")))
    for amount in (4, 5):
        model.files["packed"] = adder_file(amount)
        live.put(model)
        live.load("moved")
        assert live.ask("moved") == amount
    live.unload("moved")
    wait_until(lambda: not any(live.temporary.iterdir()), "the agent's folders to go")
    assert sorted(journal.of("a")) == sorted(WHOLE_LIFE * 2)


def test_an_agent_may_refuse_the_model(live, journal):
    entries = journal.agent("a", unpack="1/model.onnx"), journal.agent("b", refuse="yes")
    live.put(adder("refused", 1, config=agents(*entries, journal.agent("c"))))
    assert "repo agent 'journal': the journal refuses" in live.refusal("refused")
    assert journal.of("a") == journal.of("b") == ["initialize", "load", "load_fail", "finalize"]
    assert journal.of("c") == []
    assert list(live.temporary.iterdir()) == []


def test_a_version_that_stays_is_not_unloaded_for_its_agents(live, journal):
    def config(tag):
        return agents(journal.agent(tag)) + "version_policy { all {} }"

    live.put(adder("kept", 1, config=config("a")))
    live.load("kept")
    live.write("kept/2/model.onnx", b"torn")
    live.refusal("kept")
    assert journal.of("a")[3:] == ["initialize", "load", "load_fail", "finalize"]
    live.write("kept/2/model.onnx", adder_file(2))
    live.load("kept")
    assert live.loads("kept") == [1, 2, 2]
    events = journal.of("a")
    assert events.count("load_complete") == events.count("unload") + 1


@pytest.mark.parametrize(
    ("name", "words"),
    [("absent", "unable to find 'libtritonrepoagent_absent.so'"), ("../x", "a plain name")],
)
def test_an_agent_that_is_not_there(live, name, words):
    live.put(adder("lost", 1, config=agents((name, {}))))
    assert words in live.refusal("lost")


def test_checksums_of_any_length(stock):
    sizes = (0, 1, 55, 56, 63, 64, 65, 119, 120, 65536, 200_001)
    files = {f"data/{size}": random.Random(size).randbytes(size) for size in sizes}
    digests = {f"MD5:{path}": hashlib.md5(content).hexdigest() for path, content in files.items()}
    digests["md5:1/model.onnx"] = hashlib.md5(adder_file(1)).hexdigest().upper()
    model = adder("summed", 1, config=agents(("checksum", digests)))
    model.files |= files
    stock.put(model)
    stock.load("summed")

    stock.write("summed/1/model.onnx", adder_file(2))
    message = stock.refusal("summed")
    assert "Mismatched MD5 hash for file 1/model.onnx" in message
    assert hashlib.md5(adder_file(2)).hexdigest() in message
    assert stock.ask("summed") == 1


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("1/model.onnx", "failed to parse key"),
        ("CRC:1/model.onnx", "Unsupported checksum algorithm: CRC"),
        ("MD5:absent", "No such file"),
        ("MD5:1", "not a plain file"),
        ("MD5:../unsummed/config.pbtxt", "must be a file in the model's folder"),
    ],
)
def test_checksums_that_cannot_be_checked(stock, key, words):
    stock.put(adder("unsummed", 1, config=agents(("checksum", {key: "0"}))))
    assert words in stock.refusal("unsummed")
