"""The steps of Merlin's MovieLens notebook, and examples/movielens, whose real ratings are slow."""

import importlib
import json
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
import tritonclient.grpc

from examples.movielens import export, network, workflow
from harness import clients, environment, workflows
from scripts import pypi
from scripts.peers.triton import free_ports

REAL = workflows.DATA / "movielens"
REAL_SIZES = (301, 201)  # its vocabularies, with the row for unknown ids
EXAMPLE = export.CONFIGS.parent
INDEX = b'[{"name":"movielens"},{"name":"movielens_ens"},{"name":"movielens_nvt"}]'


def random_network(key_count):
    random = np.random.default_rng(0)
    model = network.untrained(key_count, random)
    for values in (model.table, *(layer.bias for layer in model.layers)):
        values[...] = random.normal(0, 0.5, values.shape)
    return model


def forward(model, users, films):
    x = np.hstack([model.table[users], model.table[films]]).astype(np.float64)
    (w1, b1), (w2, b2), (w3, b3) = model.layers
    logits = np.maximum(np.maximum(x @ w1 + b1, 0) @ w2 + b2, 0) @ w3 + b3
    return 1 / (1 + np.exp(-logits[:, 0]))


def flags_for(models):
    return [f"--model-repository={models}", f"--backend-config=hugectr,ps={models}/ps.json"]


def test_the_notebooks_steps_on_what_nvtabular_exported(serve, tmp_path, capsys):
    with pytest.warns(DeprecationWarning, match="tritonhttpclient"):
        tritonhttpclient = importlib.import_module("tritonhttpclient")

    models = shutil.copytree(REAL / "models", tmp_path / "models")
    (models / "movielens_ens" / "1").mkdir(exist_ok=True)  # git keeps no empty folder
    model = random_network(sum(REAL_SIZES))
    export.write_network(models, model, np.array([0, REAL_SIZES[0]]))
    flags = [*flags_for(models), "--model-control-mode=explicit", *workflows.flags()]
    server = serve(program="tritonserver", flags=flags)

    def assert_printed_reply(content_type, length):
        status, headers = re.search(r"status=(\d+) headers=(.*)>", capsys.readouterr().out).groups()
        assert status == "200"
        found = json.loads(headers.replace("'", '"').lower())
        assert found == {"content-type": content_type, "content-length": str(length)}

    url = f"localhost:{server.http_port}"
    with tritonhttpclient.InferenceServerClient(url=url, verbose=True) as client:
        assert client.is_server_live()
        assert_printed_reply("text/plain", 0)
        assert client.get_model_repository_index() == json.loads(INDEX)
        assert_printed_reply("application/json", len(INDEX))
        assert server.post("/v2/repository/index").body == INDEX
        for name in ("movielens_nvt", "movielens", "movielens_ens"):
            client.load_model(model_name=name)
            assert_printed_reply("application/json", 0)

    recorded = json.loads((REAL / "expected.json").read_text())
    inputs = []
    for name in ("userId", "movieId"):
        inputs.append(tritonclient.grpc.InferInput(name, [64, 1], "INT64"))
        inputs[-1].set_data_from_numpy(np.array(recorded["inputs"][name]["values"])[:, None])
    outputs = [tritonclient.grpc.InferRequestedOutput("OUTPUT0")]
    reply = server.grpc.infer("movielens_ens", inputs, request_id="1", outputs=outputs)
    assert reply.get_response().id == "1"
    users, films = (np.int64(recorded["outputs"][name]["values"]) for name in ("userId", "movieId"))
    scores, expected = reply.as_numpy("OUTPUT0"), forward(model, users, films + REAL_SIZES[0])
    assert scores.shape == (64,)
    assert expected.std() > 0.05
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)


def test_the_examples_export_numbers_ids_by_falling_count(serve, tmp_path):
    fitted = workflow.fit({"userId": np.array([5, 9, 9, 2**40]), "movieId": np.array([7, 7, 3, 7])})
    model = random_network(4 + 3)
    export.write(tmp_path / "models", fitted, model)
    server = serve(flags=[*flags_for(tmp_path / "models"), *workflows.flags()])
    ids = {"userId": np.array([9, 5, 2**40, 0, 2**41]), "movieId": np.array([3, 7, 8, 7, 0])}
    users, films = [1, 2, 3, 0, 0], [6, 5, 4, 5, 4]
    assert workflow.keys(fitted, ids).T.tolist() == [users, films]
    for kind in ("http", "grpc"):
        with clients.connect(server, kind) as client:
            reply = client.infer("movielens_ens", {name: ids[name][:, None] for name in ids})
        expected = forward(model, users, films)
        np.testing.assert_allclose(reply.as_numpy("OUTPUT0"), expected, rtol=0, atol=1e-5)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_readme():
    readme = (EXAMPLE / "README.md").read_text()
    make, ask = re.findall(r"^```sh\n(.*?)\n^```", readme, re.M | re.S)
    with subprocess.Popen(
        ["env", "--default-signal=INT", *make.split(), f"ARGS=--port={free_ports().http}"],
        cwd=environment.ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = ""
            while not (serving := re.search(r"gRPC on (\d+)\. Ctrl-C", output)):
                line = process.stdout.readline()
                assert line, output
                output += line
            ask = ask.replace(":8001", f":{serving[1]}").split()
            other = subprocess.check_output(ask, cwd=environment.ROOT, text=True)
        finally:
            os.killpg(process.pid, signal.SIGINT)
        assert "Stopped" in process.stdout.read()
    first, second = (re.findall(r"^  0\.\d{3}  (.+)", text, re.M) for text in (output, other))
    assert len(first) == len(second) == 10
    assert first != second
    assert float(re.search(r"^AUC on 20,001 .*: (.*)", output, re.M)[1]) >= 0.70


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_our_notebook(serve):
    subprocess.run(["make", "movielens", "ARGS=--no-serve"], cwd=environment.ROOT, check=True)
    cells = json.loads((EXAMPLE / "steps.ipynb").read_text())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    introduction = "".join(cells[0]["source"])
    folder = environment.ROOT / re.search(r"DIR=(\S+)", introduction)[1]
    flags = [flag.replace("$DIR", str(folder)) for flag in re.findall(r" (--\S+)", introduction)]
    python = pypi.environment("movielens")
    server = serve(
        program="tritonserver", flags=flags, variables={"VIRTUAL_ENV": python.parents[1]}
    )
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    ports = {"8000": server.http_port, "8001": server.grpc_port}
    code = re.sub(r"(?<=localhost:)\d+", lambda port: str(ports[port[0]]), code)
    output = subprocess.check_output([python, "-c", code], cwd=EXAMPLE, text=True)
    means = dict(re.findall(r"^(True|False) +(0\.\d+)", output, re.M))
    assert float(means["True"]) > float(means["False"]) + 0.1
