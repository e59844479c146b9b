"""Runs NVIDIA's perf_analyzer for a fixed number of requests, against a whelk of its own.

It starts its workers, then drops the replies that have come so far, and then reads the statistics
and waits for the whole count. After one early reply it would wait forever. So the server holds its
first batch until the statistics have been read and one more request, of one row, has come.
"""

import subprocess

from . import environment, models, wire
from .waiting import PATIENCE_S, wait_until

MODEL = "add_sub"


def run(serve, folder, *flags, concurrency=1):
    """Returns the server and what perf_analyzer printed. It runs in `folder`, and must succeed."""
    command = environment.perf_analyzer_command(folder / "libraries")
    server = serve(
        models.add_sub(MODEL, config="dynamic_batching {}"),
        flags=["--access-log=-"],
        variables={"TRITONSERVER_DELAY_SCHEDULER": concurrency + 1},
    )
    command += ["-m", MODEL, f"--concurrency-range={concurrency}", *map(str, flags)]
    command += ["-u", server.grpc_url if "grpc" in flags else server.http_url]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, cwd=folder, **pipes) as process:
        try:
            wait_until(
                lambda: _was_asked_for_statistics(server) or process.poll() is not None,
                "perf_analyzer to read the statistics",
            )
            releaser = server.connect()
            releaser.send("POST", f"/v2/models/{MODEL}/infer", wire.add_sub_request(1))
            out, err = process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    assert process.returncode == 0, out + err
    assert releaser.receive().status == 200
    return server, out


def _was_asked_for_statistics(server):
    log = server.log
    return f"/{MODEL}/stats" in log or "/ModelStatistics" in log
