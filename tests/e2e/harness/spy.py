"""The test's side of backends/spy.c, which reports each stage of a backend's life.

    spy = Spy(tmp_path)
    server = serve(spy.model("m"), variables=spy.variables)
    assert spy.names(server, "start") == ["m_0_0"]

The stages are `open` and `close` of a backend, `load` and `unload` of a model, and `start`,
`execute` and `stop` of an instance. A mark for a stage and a name takes effect at once:
  hold       The stage is reported, and then waits until the mark is gone
  slow       It takes a millisecond, so that the model is not cheap
  fail       It ends with the error "the spy failed"
  parallel   For `open`: the backend lets instances load in parallel
  anywhere   For `load`: the model may execute on any thread
"""

import contextlib
import json
import re

from . import environment, wire
from .models import Model, Tensor, config_text
from .waiting import wait_until


def library(name):
    return environment.BUILD / "test-backends" / name / f"libtriton_{name}.so"


class Spy:
    def __init__(self, folder):
        self._folder = folder / "marks"
        self._folder.mkdir()
        self.variables = {"SPY_FOLDER": self._folder}

    @staticmethod
    def model(name, config="", *, backend="spy", max_batch_size=8, inputs=()):
        """A model with INPUT0 and OUTPUT0, INT32 [-1], and its own copy of the backend."""
        inputs = [Tensor("INPUT0", "INT32", (-1,)), *inputs]
        outputs = [Tensor("OUTPUT0", "INT32", (-1,))]
        text = config_text(backend, max_batch_size, inputs, outputs, config)
        return Model(name, text, {"1/.keep": b"", f"libtriton_{backend}.so": library("spy")})

    @staticmethod
    def send(server, model, value=7):
        """Returns the Connection on which the reply will come."""
        connection = server.connect()
        body = {"inputs": [wire.tensor("INPUT0", "INT32", [1, 1], [value])]}
        connection.send("POST", f"/v2/models/{model}/infer", body)
        return connection

    def mark(self, order, stage, name):
        path = self._folder / f"{order}-{stage}-{name}"
        path.touch()
        return path

    @contextlib.contextmanager
    def holding(self, stage, *names):
        with contextlib.ExitStack() as marks:
            for name in names:
                marks.callback(self.mark("hold", stage, name).unlink)
            yield

    @staticmethod
    def parse(log):
        """Each event has stage, name, thread, tid, cores, and for `execute` its requests' inputs.

        An input is its datatype, its shape, and its bytes in hexadecimal.
        """
        return [json.loads(text) for text in re.findall(r"^spy: (.*)\n", log, re.MULTILINE)]

    @classmethod
    def events(cls, server, stage):
        return [event for event in cls.parse(server.log) if event["stage"] == stage]

    @classmethod
    def names(cls, server, stage):
        return [event["name"] for event in cls.events(server, stage)]

    @classmethod
    def wait_for(cls, server, stage, *names):
        wait_until(lambda: set(names) <= set(cls.names(server, stage)), f"{stage} of {names}")
