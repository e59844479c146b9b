"""Addresses of the form unix:PATH."""

import json
import shutil
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc

from harness import models, wire
from harness.credentials import Identity
from harness.server import run


@pytest.fixture
def folder():
    """pytest's folders are too long for a socket's address."""
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


def start(serve, folder, *flags):
    addresses = [f"--http-address=unix:{folder}/http", f"--grpc-address=unix://{folder}/grpc"]
    server = serve(models.copier(), flags=[*addresses, *flags], services=["metrics"])
    assert f"Started HTTPService at unix:{folder}/http" in server.log
    return server


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_both_protocols_are_served_and_the_files_go(serve, folder):
    server = start(serve, folder)
    assert mode(folder / "http") == mode(folder / "grpc") == 0o600
    values = np.arange(300_000, dtype=np.int32)
    tensor = tritonclient.grpc.InferInput("INPUT0", values.shape, "INT32").set_data_from_numpy(
        values
    )
    with tritonclient.grpc.InferenceServerClient(f"unix:{folder}/grpc") as client:
        assert np.array_equal(client.infer("copier", [tensor]).as_numpy("OUTPUT0"), values)
    request = json.dumps(wire.inputs(INPUT0=values[:3]))
    for protocol in ("http", "grpc"):
        where = ["-i", protocol, "-u", f"unix:{folder / protocol}"]
        done = run("whelk", "infer", "copier", "-", *where, input=request)
        assert json.loads(done.stdout)["outputs"][0]["data"] == [0, 1, 2], done.stderr
    assert server.metric("nv_inference_request_success") == 3
    server.stop()
    assert list(folder.iterdir()) == []
    assert "is the server running" in run("whelk", "status", f"unix:{folder}/http").stderr


def test_tls_and_a_mode_apply(serve, folder, tmp_path):
    identity = Identity.make(tmp_path, "server", hosts="DNS:localhost")
    start(serve, folder, "--unix-socket-mode=660", *identity.flags)
    assert mode(folder / "http") == 0o660
    assert (
        "copier"
        in run("whelk", "status", f"unix:{folder}/http", f"--tls-ca={identity.cert}").stdout
    )
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    curl = ["curl", "-sSf", "--cacert", identity.cert, "--unix-socket", folder / "http"]
    assert b"extensions" in subprocess.check_output([*curl, "https://localhost/v2"])


def test_only_a_dead_servers_file_is_replaced(serve, folder):
    def refusal(*flags):
        flags = [f"--grpc-address=unix:{folder}/grpc", f"--http-address=unix:{folder}/http", *flags]
        return serve.failing(models.copier(), flags=flags).last_line

    (folder / "http").write_text("notes")
    assert "that file is not a socket" in refusal()
    assert [file.read_text() for file in folder.iterdir()] == ["notes"]
    (folder / "http").unlink()
    assert "a running program has this socket" in refusal(f"--http-address=unix:{folder}/grpc")
    assert "1 to 107 bytes" in refusal(f"--http-address=unix:{folder}/{'x' * 100}")
    assert "No such file" in refusal(f"--http-address=unix:{folder}/none/http")
    assert "expected an octal mode" in refusal("--unix-socket-mode=rw")
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(folder / "http"))  # as a server that is loading its models
        assert "a running program has this socket" in refusal()

    server = start(serve, folder)
    assert "a running program has this socket" in refusal()
    assert "copier" in run("whelk", "status", f"unix:{folder}/http").stdout
    (folder / "http").unlink()
    (folder / "http").write_text("a successor's")
    server.stop()
    assert [file.name for file in folder.iterdir()] == ["http"]
