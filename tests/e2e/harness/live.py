"""A server whose repository a test changes while it runs.

live = Live.start(serve, tmp_path)
live.put(adder("m", 1))
live.load("m")
assert live.ask("m") == 1
"""

import base64
import itertools
import json
import re
import shutil

import numpy as np

from . import ensembles, environment, models, wire
from .waiting import wait_until

ZERO = wire.inputs(INPUT0=np.zeros(1, np.int32))
WARM_UP = """model_warmup { name: "once" batch_size: 1
  inputs { key: "INPUT0" value { data_type: TYPE_INT32 dims: 1 zero_data: true } } }"""


def adder_file(amount):
    """The ONNX file of a model whose OUTPUT0 is INPUT0, INT32 [1], plus the amount."""
    return models.versioned(versions=[amount]).files[f"{amount}/model.onnx"]


def adder(name, *amounts, config=""):
    """Its versions count from 1, and each adds its amount."""
    files = {f"{at}/model.onnx": adder_file(amount) for at, amount in enumerate(amounts, 1)}
    return models.Model(name, models.versioned(versions=[1], config=config).config, files)


def chain(name, *members, version=-1, config=""):
    """An ensemble that looks like an adder, and runs the members one after the other."""
    tensors = ["INPUT0", *(f"t{at}" for at in range(1, len(members))), "OUTPUT0"]
    steps = [
        ensembles.step(member, f"INPUT0={taken}", f"OUTPUT0={given}", version)
        for member, (taken, given) in zip(members, itertools.pairwise(tensors), strict=True)
    ]
    ports = ([models.Tensor(tensor, "INT32", (1,))] for tensor in ("INPUT0", "OUTPUT0"))
    return ensembles.ensemble(name, *ports, *steps, max_batch_size=0, config=config)


class Live:
    def __init__(self, server, folder):
        self.server = server
        self.repository = folder / "models"
        self.temporary = folder / "temporary"  # the server's TMPDIR
        self._staging = folder / "staging"

    @classmethod
    def start(cls, serve, folder, *initial, mode="explicit", flags=(), **options):
        live = cls(None, folder)
        models.repository(live.repository, *initial)
        live.temporary.mkdir()
        flags = [f"--model-repository={live.repository}", f"--model-control-mode={mode}", *flags]
        if (options.get("program") or environment.DEFAULT_PROGRAM) == "whelk":
            flags.append("--allow-model-upload=true")
        variables = {"TMPDIR": live.temporary} | options.pop("variables", {})
        live.server = serve(flags=flags, variables=variables, **options)
        return live

    # The repository

    def put(self, *new, repository=None):
        """Each model appears whole, in place of any of its name."""
        for model in new:
            folder = model.write(self._staging)
            shutil.rmtree((repository or self.repository) / model.name, ignore_errors=True)
            folder.rename((repository or self.repository) / model.name)

    def write(self, path, content):
        """Replaces one file in one step."""
        self._staging.mkdir(exist_ok=True)
        staged = self._staging / "file"
        staged.write_bytes(content.encode() if isinstance(content, str) else content)
        (self.repository / path).parent.mkdir(exist_ok=True)
        staged.replace(self.repository / path)

    def remove(self, path):
        self._staging.mkdir(exist_ok=True)
        shutil.rmtree((self.repository / path).rename(self._staging / "removed"))

    # Calls

    def begin(self, action, name, **parameters):
        """Returns the Connection on which the reply to a load or an unload will come."""
        connection = self.server.connect()
        body = {"parameters": parameters}
        connection.send("POST", f"/v2/repository/models/{name}/{action}", body)
        return connection

    def try_load(self, name, config=None, files=None):
        parameters = {} if config is None else {"config": json.dumps(config)}
        for path, content in (files or {}).items():
            parameters[f"file:{path}"] = base64.b64encode(content).decode()
        return self.server.post(f"/v2/repository/models/{name}/load", {"parameters": parameters})

    def load(self, name, config=None, files=None):
        reply = self.try_load(name, config, files)
        assert reply.status == 200, reply.body

    def refusal(self, name, config=None, files=None):
        """The message of a load that must fail as the caller's mistake."""
        reply = self.try_load(name, config, files)
        assert reply.status == 400, reply.body
        return reply.error

    def unload(self, name, **parameters):
        reply = self.server.post(f"/v2/repository/models/{name}/unload", {"parameters": parameters})
        assert reply.status == 200, reply.body

    def ask(self, model):
        """What an adder adds, or None if it is not served."""
        reply = self.server.infer(model, ZERO)
        if reply.status in (404, 503):
            return None
        return reply.outputs()["OUTPUT0"][0]

    def wait_for_answer(self, model, amount):
        wait_until(lambda: self.ask(model) == amount, f"{model} to answer {amount}")

    # What the server says

    def index(self, name):
        rows = self.server.post("/v2/repository/index").json()
        return [row for row in rows if row.pop("name") == name]

    def states(self, name):
        """By version: the reason if there is one, or else the state."""
        return {row.get("version"): row.get("reason", row.get("state")) for row in self.index(name)}

    def wait_for_states(self, name, states):
        wait_until(lambda: self.states(name) == states, f"{name} to be {states}")

    def status(self, name):
        rows = self.server.get("/whelk/v1/status").json()["models"]
        return [row for row in rows if row["name"] == name]

    def loads(self, name):
        """The versions that have begun to load, in order."""
        return [int(found) for found in re.findall(rf"loading: {name}:(\d+)", self.server.log)]

    @property
    def is_ready(self):
        return self.server.get("/v2/health/ready").status == 200
