"""A Python model that evaluates what each request tells it to, and can be held at any stage.

    puppet = Puppet(tmp_path)
    puppet.server = serve(puppet.model)
    assert puppet.value("1 + 1") == 2
    held = puppet.begin("hold('here')")
    pid = puppet.reached("here")
    puppet.release("here")

An expression sees `request`, `requests`, `self`, and the functions in TOOLS. A number that it gives
is the response, and anything else is returned by execute() as it is.
"""

import contextlib
import os
import re
import shutil
import signal
import uuid
from pathlib import Path

import numpy as np

from . import pymodels, rpc, wire
from .waiting import wait_until

TOOLS = """
import ctypes, multiprocessing, pathlib, resource, subprocess

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def fail():
    raise ValueError("told to fail")


def mark(name):
    draft = pathlib.Path(CUES, f"draft-{os.getpid()}-{threading.get_ident()}")
    draft.write_text(str(os.getpid()))
    draft.rename(f"{CUES}/{name}.reached")


def is_released(name):
    return os.path.exists(f"{CUES}/{name}.released")


def until(condition):
    while not condition():
        time.sleep(0.005)
    return 0


def hold(name):
    mark(name)
    return until(lambda: is_released(name))


async def hold_softly(name):
    mark(name)
    while not is_released(name):
        await asyncio.sleep(0.005)
    return 0


def stick(name):
    "Never returns, and never lets go of the GIL."
    mark(name)
    while True:
        ctypes.PyDLL(None).sleep(3600)


def segfault():
    ctypes.string_at(8)


def send(sender, *numbers, final=False):
    for number in numbers:
        sender.send(answer(OUT=np.int64([number])))
    if final:
        sender.send(flags=FINAL)


def in_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def call_for(model, expression):
    inputs = tensors(IN=np.frombuffer(expression.encode(), np.uint8)[None])
    return pb_utils.InferenceRequest(model_name=model, inputs=inputs, requested_output_names=[])


def cue(stage):
    path = pathlib.Path(CUES, stage)
    return eval(path.read_text()) if path.exists() else True


def evaluate(self, request, requests):
    names = {"self": self, "request": request, "requests": requests}
    return eval(given(request).tobytes().strip(), {**globals(), **names})


def returned(values):
    if all(type(value) is int for value in values):
        return [answer(OUT=np.int64([value])) for value in values]
    return values[0]


cue("import")
"""

STAGES = """
    @staticmethod
    def auto_complete_config(config):
        cue("auto_complete_config")
        return config

    def initialize(self, args):
        self.kept = []
        cue("initialize")

    def is_ready(self):
        return cue("is_ready")

    def finalize(self):
        cue("finalize")
"""

PLAIN = """
    def execute(self, requests):
        return returned([evaluate(self, request, requests) for request in requests])
"""

ASYNC = """
    async def execute(self, requests):
        values = [evaluate(self, request, requests) for request in requests]
        return returned([await v if asyncio.iscoroutine(v) else v for v in values])
"""


def is_running(pid):
    """A zombie is not."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for_end(pid):
    wait_until(lambda: not is_running(pid), f"process {pid} to end")


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_for_end(pid)


def numbers(replies):
    """Of a stream's replies: each one's number, its error, or None for a final flag alone."""

    def number(reply):
        data = rpc.outputs(reply.infer_response).get("OUT")
        return int(np.frombuffer(data, np.int64)[0]) if data else None

    return [reply.error_message or number(reply) for reply in replies]


class Puppet:
    """`functions` is more source for its module. Set `server` before any request."""

    def __init__(self, folder, name="puppet", execute=PLAIN, config="", functions=""):
        self.name = name
        self.server = None
        self._cues = folder / f"{name}-cues"
        self._cues.mkdir()
        self.model = pymodels.model(
            name,
            STAGES + execute,
            inputs=[pymodels.Tensor("IN", "UINT8", (-1,))],
            outputs=[pymodels.Tensor("OUT", "INT64", (-1,))],
            batch=8,
            config=f"{config} optimization {{ priority: PRIORITY_MAX }}",  # so it is not nice
        )
        self.model.files["1/model.py"] += f"\nCUES = {str(self._cues)!r}\n{TOOLS}{functions}"

    def place(self, text='raise ValueError("told to fail")'):
        """How an error names the line that has the text."""
        return f"/{self.name}/1/model.py({pymodels.line_of(self.model, text)})"

    # Cues

    def at(self, stage, expression):
        """Makes each worker evaluate this at that stage. None takes it back."""
        if expression is None:
            (self._cues / stage).unlink()
        else:
            (self._cues / "draft").write_text(expression)
            (self._cues / "draft").rename(self._cues / stage)

    def reached(self, name):
        """Waits for mark(name), and returns the id of the process that made it."""
        path = self._cues / f"{name}.reached"
        wait_until(path.exists, f"{self.name} to reach {name!r}")
        pid = int(path.read_text())
        path.unlink()
        return pid

    def release(self, name):
        (self._cues / f"{name}.released").touch()

    def forget(self):
        """All cues."""
        shutil.rmtree(self._cues)
        self._cues.mkdir()

    # Requests

    def begin(self, expression, **parameters):
        """Returns the Connection on which the reply will come."""
        body = wire.inputs(IN=np.frombuffer(expression.encode(), np.uint8)[None])
        connection = self.server.connect()
        connection.send("POST", f"/v2/models/{self.name}/infer", body | {"parameters": parameters})
        return connection

    def ask(self, expression, **parameters):
        with self.begin(expression, **parameters) as connection:
            return connection.receive()

    def value(self, expression, **parameters):
        return self.ask(expression, **parameters).outputs()["OUT"][0]

    def message(self, expression):
        """A request for gRPC. A stream also reports its final flag."""
        tensor = wire.tensor("IN", "UINT8", [1, len(expression)], expression.encode())
        marks = rpc.parameters(triton_enable_empty_final_response=True)
        return rpc.request(self.name, tensor, parameters=marks)

    def stream(self, expression):
        """The numbers() of all its replies."""
        with rpc.Stream(self.server) as stream:
            stream.send(self.message(expression))
            return numbers(stream.finish())

    # What the server says

    @property
    def is_ready(self):
        return self.server.get(f"/v2/models/{self.name}/ready").status == 200

    def wait_until_ready(self):
        wait_until(lambda: self.is_ready, f"{self.name} to be ready")

    @property
    def counts(self):
        """Its successes and failures, on which statistics and metrics must agree."""

        def agreed():  # a request may be counted between the two readings
            stats = self.server.statistics(self.name)["inference_stats"]
            counts = [stats["success"]["count"], stats["fail"]["count"]]
            metrics = [
                self.server.metric(f"nv_inference_request_{outcome}", model=self.name)
                for outcome in ("success", "failure")
            ]
            return counts if counts == metrics else None

        return np.array(wait_until(agreed, "statistics and metrics to agree"))

    def settled_counts(self, instances=1):
        """The same, with each earlier request in them. One that was answered through its sender
        during execute() is counted only when that returns, so every instance runs another first."""
        names = [f"settle-{uuid.uuid4()}" for _ in range(instances)]
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(rpc.Stream(self.server)) for _ in names]
            for stream, name in zip(streams, names):
                stream.send(self.message(f"hold('{name}') or fail()"))
                self.reached(name)
            for stream, name in zip(streams, names):
                self.release(name)
                stream.finish()
        return self.counts

    def wait_for_counts(self, before, successes, failures):
        wanted = [successes, failures]
        wait_until(lambda: list(self.counts - before) == wanted, f"the counts to grow by {wanted}")

    @property
    def pauses(self):
        """Before each restart that followed a worker's end, in seconds."""
        pattern = rf"'{self.name}_\w+' is not healthy.* Restarting it in ([\d.]+) s"
        return [float(found) for found in re.findall(pattern, self.server.log)]
