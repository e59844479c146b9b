"""Starts MLServer from its own environment, tuned for one core."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench.models import Model
from bench.rig import Rig, Server
from scripts import process, pypi
from scripts.peers.triton import LOOPBACK, free_ports

SETTINGS = {
    "host": LOOPBACK,
    "debug": False,  # it would log each request
    "metrics_endpoint": None,
    "gzip_enabled": False,
    "parallel_workers": 0,  # on one core a worker only adds a trip between processes
    "grpc_max_message_length": 1 << 26,
}
BATCH_WAIT_S = 0.002


def served_as(model: Model, batching: bool = False) -> Model:
    """A request without an id would get a random one in its reply."""
    return model._replace(name=f"{model.name}_batching" if batching else model.name, request_id="1")


@contextlib.contextmanager
def serving(rig: Rig, model: Model, batch: int = 1) -> Iterator[Server]:
    """With a `batch` above 1 it has the model twice, with and without adaptive batching."""
    folder, ports = rig.folder(), free_ports()
    settings = {**SETTINGS, "http_port": ports.http, "grpc_port": ports.grpc}
    settings |= {"metrics_dir": str(rig.folder()), "environments_dir": str(rig.folder())}
    (folder / "settings.json").write_text(json.dumps(settings))
    shutil.copy(Path(__file__).with_name("mlserver_runtime.py"), folder)
    copies: dict[str, dict[str, float]] = {served_as(model).name: {}}
    if batch > 1:
        name = served_as(model, batching=True).name
        copies[name] = {"max_batch_size": batch, "max_batch_time": BATCH_WAIT_S}
    for name, batching in copies.items():
        (folder / name).mkdir()
        config = {"name": name, "implementation": "mlserver_runtime.Onnx", **batching}
        config["parameters"] = {"uri": str(model.file)}
        (folder / name / "model-settings.json").write_text(json.dumps(config))

    program = pypi.environment("mlserver").with_name("mlserver")
    # Its packages are compiled on the first start, as they are by an ordinary install.
    command = ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPATH={folder}", str(program)]
    first, *others = (f"/v2/models/{name}/ready" for name in copies)
    with rig.serve([*command, "start", folder], ports, first) as server:
        for path in others:
            process.wait_until_served(server.process, ports.http, path)
        yield server
