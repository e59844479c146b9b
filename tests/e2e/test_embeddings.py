"""examples/embeddings. The tests with the real model are slow, for its download."""

import contextlib
import functools
import importlib
import json
import os
import queue
import re
import shutil
import signal
import socket
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from examples.embeddings import repository, search
from examples.quickstart import hub
from harness import clients, environment
from harness.waiting import PATIENCE_S
from scripts import pypi
from scripts.peers.triton import LOOPBACK, free_ports

pytestmark = pytest.mark.timeout(600)
slow = pytest.mark.slow

PROGRAMS = ("whelk", "triton")
TOLERANCE = 2e-5
MAX_TOKENS = 256
LONG = " ".join(f"Shell number {number} lay on the beach." for number in range(100))
TEXTS = {
    "plain": "A whelk is a sea snail.",
    "empty": "",
    "spaces": " \t\n",
    "accents": "Grüße aus Köln, señor",
    "other scripts": "海のカタツムリ морская улитка 🐚",
    "NUL": "before\0after\0",
    "the padding's own name": "a [PAD] b [SEP]",
    "a full width": "snail " * 14,
    "one token more": "snail " * 15,
    "at the limit": "snail " * 253 + "moon",
    "one over the limit": "snail " * 254 + "moon",
    "past the graph's limit": LONG,
    "megabytes": LONG * 1000,
}


def column(*texts):
    encoded = [text.encode() if isinstance(text, str) else text for text in texts]
    return {"text": np.array(encoded, dtype=object).reshape(-1, 1)}


def infer(server, model, arrays, kind="grpc"):
    with clients.connect(server, kind) as client:
        return client.infer(model, arrays)


def embed(server, *texts, kind="grpc"):
    return infer(server, "embed", column(*texts), kind).as_numpy("embedding")


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE)


# Without the hub or the tokenizers package


def test_pooling_leaves_the_padding_out(serve):
    only_pooling = ["--model-control-mode=explicit", "--load-model=pooling"]
    server = serve(flags=[f"--model-repository={repository.MODELS}", *only_pooling])
    vectors = np.random.default_rng(0).normal(size=(3, 5, 384)).astype(np.float32)
    mask = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 0, 0, 0, 0]], np.int64)
    found = infer(server, "pooling", {"token_vectors": vectors, "attention_mask": mask})
    means = [vectors[0].mean(axis=0), vectors[1, :2].mean(axis=0)]
    expected = [*(mean / np.linalg.norm(mean) for mean in means), np.zeros(384)]
    assert_close(found.as_numpy("embedding"), expected)

    with pytest.raises(InferenceServerException, match=r"INVALID_ARG.*\(3, 1\), expected \(3, 5\)"):
        infer(server, "pooling", {"token_vectors": vectors, "attention_mask": mask[:, :1]})


def test_a_failed_download_is_explained_and_leaves_no_model(tmp_path):
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        endpoint = f"http://{LOOPBACK}:{closed.getsockname()[1]}"
        done = subprocess.run(
            [sys.executable, "-m", "examples.embeddings", f"--cache={tmp_path}"],
            cwd=environment.ROOT,
            env=os.environ | {"HF_ENDPOINT": endpoint},
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 1
    assert re.match(f"error: cannot fetch {repository.MINILM}: {endpoint}: .*refused", done.stderr)
    assert not [*tmp_path.rglob("tokenizer.json"), *tmp_path.rglob(".recipe")]


def test_the_served_copy_follows_an_edit(monkeypatch, tmp_path):
    monkeypatch.setattr(repository, "MODELS", shutil.copytree(repository.MODELS, tmp_path / "mine"))
    for file in repository.FILES.values():
        download = tmp_path / "downloads" / repository.REVISION / file.name
        download.parent.mkdir(parents=True, exist_ok=True)
        download.write_text(file.name)
    repository.prepare(tmp_path)
    (repository.MODELS / "pooling/1/model.py").write_text("edited")
    served = repository.prepare(tmp_path)
    assert (served / "pooling/1/model.py").read_text() == "edited"
    assert (served / "minilm/1/model.onnx").read_text() == "onnx/model.onnx"


# With the real model


@pytest.fixture(scope="module")
def models():
    try:
        return repository.prepare()
    except hub.HubError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")


def packages_of(home):
    return next(Path(home).glob("lib/python*/site-packages"))


@pytest.fixture(scope="module")
def home():
    """The example's Python environment."""
    return pypi.environment("embeddings").parent.parent


@pytest.fixture(scope="module")
def direct(models, home):
    """One text's vector, from the tokenizer and the engine, with no padding and no server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages_of(home))
        tokenizers = importlib.import_module("tokenizers")
    settings = json.loads((models / "tokenizer/1/tokenizer.json").read_bytes())
    whole = json.dumps(settings | {"padding": None, "truncation": None})
    tokenizer = tokenizers.Tokenizer.from_str(whole)
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    session = onnxruntime.InferenceSession(models / "minilm/1/model.onnx")

    @functools.cache
    def vector(text):
        *words, separator = tokenizer.encode(text).ids
        ids = np.array([[*words[: MAX_TOKENS - 1], separator]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    return vector


@pytest.fixture(scope="module", params=PROGRAMS)
def start(request, models, home, tmp_path_factory):
    """Starts each server with `tokenizers` in its Python."""
    program = request.param
    if program == "triton":
        # It ignores PYTHONPATH and needs NumPy 1: a twin of its environment gets the one package.
        environment.triton_command()  # skips if there is no Triton
        twin = tmp_path_factory.mktemp("triton")
        venv.create(twin, symlinks=True)
        theirs = packages_of(os.environ["WHELK_TRITON_ENV"]).resolve().iterdir()
        for package in (*theirs, packages_of(home) / "tokenizers"):
            (packages_of(twin) / package.name).symlink_to(package)
        models = shutil.copytree(models, twin / "models")  # it writes __pycache__ there

    def start_with(launcher, **variables):
        with pytest.MonkeyPatch.context() as patch:
            if program == "triton":
                patch.setenv("WHELK_TRITON_ENV", str(twin))
            else:
                variables["VIRTUAL_ENV"] = home
            flags = [f"--model-repository={models}"]
            return launcher(flags=flags, program=program, variables=variables)

    return start_with


@pytest.fixture(scope="module")
def server(start, serve_module):
    return start(serve_module)


@slow
@pytest.mark.parametrize("name", TEXTS)
def test_a_text_matches_the_engine(server, direct, name):
    assert_close(embed(server, TEXTS[name]), [direct(TEXTS[name])])


@slow
@pytest.mark.parametrize("kind", ["http", "grpc"])
def test_texts_of_all_lengths_in_one_request_match_the_engine(server, direct, kind):
    assert_close(embed(server, *TEXTS.values(), kind=kind), [*map(direct, TEXTS.values())])


@slow
@pytest.mark.parametrize(("tokens", "width"), [(2, 16), (16, 16), (17, 32), (600, MAX_TOKENS)])
def test_widths_are_rounded_up(server, tokens, width):
    mask = infer(server, "tokenizer", column("snail " * (tokens - 2))).as_numpy("attention_mask")
    assert mask.tolist() == [[int(place < tokens) for place in range(width)]]


@slow
def test_concurrent_requests_are_batched_and_a_bad_one_fails_alone(start, serve, direct):
    good = [[" ".join(LONG.split()[:words])] for words in (*range(12), 20, 21, 700, 3, 90)]
    good.append([TEXTS["accents"], "", TEXTS["one token more"]])
    requests = [good[0], ["fine", b"caf\xe9 au lait"], *good[1:]]
    # Each step's first batch waits for all the good requests, so the bad one has company.
    server = start(serve, TRITONSERVER_DELAY_SCHEDULER=len(good))
    replies = [queue.SimpleQueue() for _ in requests]
    client = clients.Client(tritonclient.grpc, None)
    for texts, reply in zip(requests, replies):
        server.grpc.async_infer(
            "embed",
            client.inputs(column(*texts)),
            lambda result, error, reply=reply: reply.put(error or result),
        )
    results = [reply.get(timeout=PATIENCE_S) for reply in replies]

    error = results.pop(1)
    assert error.status() == "StatusCode.INVALID_ARGUMENT"
    assert "text 1 is not UTF-8: invalid continuation byte at byte 3" in error.message()
    for texts, result in zip(good, results):
        assert not isinstance(result, Exception), result
        assert_close(result.as_numpy("embedding"), [*map(direct, texts)])
    rows = sum(map(len, good))
    for model, most in {"tokenizer": 2, "minilm": len(good) - 4, "pooling": 1}.items():
        counts = server.wait_for_statistics(model, lambda now: now["inference_count"] >= rows)
        assert counts["execution_count"] <= most, model


@slow
def test_invalid_text_is_a_bad_request_over_http(server):
    with pytest.raises(InferenceServerException, match=r"\[400\].*text 0 is not UTF-8"):
        embed(server, b"\xff", kind="http")


@slow
def test_a_request_without_texts_is_refused(server):
    text = {"name": "text", "datatype": "BYTES", "shape": [0, 1], "data": []}
    reply = server.infer("embed", {"inputs": [text]})
    assert reply.status == 400, reply
    # Triton refuses it before the first step.
    cause = "expected at least one text" if server.is_whelk else "string elements for inference"
    assert cause in reply.json()["error"]


@slow
def test_similar_sentences_rank_above_unrelated_ones(server):
    pairs = [
        ("The cat sleeps on the sofa.", "A kitten naps on a couch."),
        ("How do I reset my password?", "I forgot my login and cannot sign in."),
        ("Shares fell sharply today.", "The stock market had a bad afternoon."),
    ]
    left, right = (embed(server, *side) for side in zip(*pairs))
    scores = left @ right.T
    assert scores.diagonal().min() > scores[~np.eye(3, dtype=bool)].max() + 0.2


@slow
def test_search_keeps_the_order_of_more_texts_than_a_request_holds(server, direct):
    texts = [" ".join(LONG.split()[: number * 7 % 40]) for number in range(40)]
    assert_close(search.embed(server.http, texts), [*map(direct, texts)])


@contextlib.contextmanager
def serving(command):
    """Runs a shell's command until it says that it serves. Gives the process and its output."""
    with subprocess.Popen(
        ["env", "--default-signal=INT", "sh", "-c", f"exec {command}"],
        cwd=environment.ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = ""
            while "Ctrl-C stops it" not in output:
                line = process.stdout.readline()
                assert line, output
                output += line
            yield process, output
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@slow
def test_the_readme(direct):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    readme = (repository.HERE / "README.md").read_text(encoding="utf-8")
    make, curl, program, ask = re.findall(r"^```\w+\n(.*?)\n^```", readme, re.M | re.S)
    with serving(f"{make} ARGS=--port={free_ports().http}") as (process, output):
        port = re.search(r"Serving HTTP on port (\d+)", output)[1]

        def output_of(*command):
            words = [str(word).replace(":8000", f":{port}") for word in command]
            return subprocess.check_output(words, cwd=environment.ROOT, text=True)

        def vectors_from(command):
            (tensor,) = json.loads(output_of("sh", "-c", command))["outputs"]
            return np.reshape(tensor["data"], tensor["shape"])

        assert "Knead the dough" in re.search(r"^ 0\.\d\d .*", output, re.M)[0]
        assert_close(vectors_from(re.search(r"^ +curl .*", output, re.M)[0]), [direct("Hello")])
        assert_close(vectors_from(curl), [direct(TEXTS["plain"]), direct("Grüße aus Köln")])
        near, far = map(float, output_of(pypi.environment("embeddings"), "-c", program).split())
        assert near > far + 0.3
        assert "Whelks are sea snails" in output_of("sh", "-c", ask).splitlines()[0]

        os.killpg(process.pid, signal.SIGINT)
        assert "Stopped" in process.stdout.read()
