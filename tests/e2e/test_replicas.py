"""Three replicas behind Traefik with deploy/proxy's config, and their models in SeaweedFS. No
client tries a request twice, and neither does the proxy."""

import collections
import contextlib
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from harness import environment, models, s3, wire
from harness.seaweed import Seaweed, conda_program, unused_ports
from harness.server import is_listening
from harness.waiting import PATIENCE_S, wait_until
from scripts.peers.triton import LOOPBACK

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CALLERS_EACH = 4
MOST_REQUESTS = 500_000  # of one caller
PAUSE_S = 0.002


@contextlib.contextmanager
def http_caller(port):
    with wire.Connection(port) as connection:

        def ask(value):
            reply = connection.request(
                "POST", "/v2/models/m/infer", wire.inputs(INPUT0=np.int32([value]))
            )
            assert reply.status == 200, reply
            return int(reply.json()["model_version"]), reply.outputs()["OUTPUT0"][0]

        yield ask


@contextlib.contextmanager
def grpc_caller(port):
    options = [("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"{LOOPBACK}:{port}", options) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)

        def ask(value):
            request = service_pb2.ModelInferRequest(model_name="m")
            request.inputs.add(name="INPUT0", datatype="INT32", shape=[1])
            request.raw_input_contents.append(np.int32([value]).tobytes())
            reply = stub.ModelInfer(request, timeout=PATIENCE_S)
            return int(reply.model_version), np.frombuffer(reply.raw_output_contents[0], np.int32)[
                0
            ]

        yield ask


class Load:
    """Checks every answer. Leaving it raises the first failure."""

    def __init__(self, http_port, grpc_port):
        self._ended = threading.Event()
        self._pool = ThreadPoolExecutor(2 * CALLERS_EACH)
        kinds = [(http_caller, http_port), (grpc_caller, grpc_port)] * CALLERS_EACH
        self.counts = [collections.Counter({1: 0, 2: 0, 3: 0}) for _ in kinds]  # by version
        self._callers = [
            self._pool.submit(self._call, number, *kind) for number, kind in enumerate(kinds)
        ]

    def _call(self, number, caller, port):
        with caller(port) as ask:
            for value in range(number * MOST_REQUESTS, (number + 1) * MOST_REQUESTS):
                version, output = ask(value)
                assert output == value + version
                self.counts[number][version] += 1
                if self._ended.wait(PAUSE_S):
                    return

    def goes_on(self, version):
        """Waits until each caller has had 30 more answers from this version."""
        goals = [count[version] + 30 for count in self.counts]

        def is_there():
            for caller in self._callers:
                assert not caller.done(), caller.exception()
            return all(
                count[version] >= goal for count, goal in zip(self.counts, goals, strict=True)
            )

        wait_until(is_there, f"answers from version {version}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._pool.shutdown()
        for caller in self._callers:
            caller.result()


@contextlib.contextmanager
def traefik(folder, addresses):
    """`addresses` maps the example's, each with the character before it, to ports."""
    for file in (environment.ROOT / "deploy" / "proxy").glob("*.yml"):
        text = file.read_text()
        for address, port in addresses.items():
            text = text.replace(address, f"{address[0]}{LOOPBACK}:{port}")
        assert "//whelk-" not in text
        assert '":800' not in text
        (folder / file.name).write_text(text)
    command = [conda_program("traefik", "3.7", "traefik"), "--configFile=traefik.yml"]
    with (folder / "traefik.log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env={})
    try:
        yield
    finally:
        process.kill()
        process.wait()


def test_restarts_new_versions_and_outages_lose_no_request(serve, tmp_path):
    http_port, grpc_port, *rest = unused_ports(8)
    ports = list(zip(rest[:3], rest[3:], strict=True))
    addresses = {'":8000': http_port, '":8001': grpc_port}
    for number, (http, rpc) in enumerate(ports, 1):
        addresses |= {f"/whelk-{number}:8000": http, f"/whelk-{number}:8001": rpc}

    def start(number):
        flags = [f"--model-repository={weed.url}", "--drain-delay-secs=5"]
        flags += ["--model-control-mode=poll", "--repository-poll-secs=1"]
        flags += [f"--http-port={ports[number][0]}", f"--grpc-port={ports[number][1]}"]
        return serve(
            flags=flags,
            variables=weed.variables | {"WHELK_S3_TIMEOUT_SECS": 5, "AWS_MAX_ATTEMPTS": 2},
        )

    def publish(version):
        weed.put(s3.files_of(models.versioned("m", [version])))

    def await_use(version):
        for replica in replicas:
            replica.wait_for_log(f"loading: m:{version}")
            wait_until(
                lambda r=replica: r.get(f"/v2/models/m/versions/{version}/ready").status == 200,
                "the version",
            )
            wait_until(
                lambda r=replica: r.metric("nv_inference_request_success", version=str(version)),
                "its use",
            )
        load.goes_on(version)

    def await_failed_polls():
        for replica, seen in [(replica, len(replica.log)) for replica in replicas]:
            wait_until(lambda r=replica, s=seen: "failed to poll" in r.log[s:], "a failed poll")

    with contextlib.ExitStack() as stack:
        weed = stack.enter_context(Seaweed(tmp_path))
        publish(1)
        replicas = [start(number) for number in range(3)]
        stack.enter_context(traefik(tmp_path, addresses))
        wait_until(
            lambda: (
                is_listening(http_port)
                and wire.request(http_port, "GET", "/v2/health/ready").status == 200
            ),
            "Traefik",
        )
        began_s = time.monotonic()
        with Load(http_port, grpc_port) as load:
            await_use(1)
            for number in range(3):
                replicas[number].stop()
                replicas[number] = start(number)
                await_use(1)

            publish(2)
            await_use(2)

            for fall_silent, recover in (
                (
                    lambda: weed.process.send_signal(signal.SIGSTOP),
                    lambda: weed.process.send_signal(signal.SIGCONT),
                ),
                (weed.kill, weed.start),
            ):
                fall_silent()
                await_failed_polls()
                load.goes_on(2)
                assert all(replica.get("/v2/health/ready").status == 200 for replica in replicas)
                recover()

            publish(3)
            await_use(3)
        totals = [sum(sum(count.values()) for count in load.counts[first::2]) for first in (0, 1)]
        print(
            f"{totals[0]} HTTP and {totals[1]} gRPC answers in {time.monotonic() - began_s:.0f} s"
        )
        for replica in replicas:
            replica.process.terminate()
        assert [replica.wait().status for replica in replicas] == [0, 0, 0]
    assert not list((tmp_path / "downloads").iterdir())
