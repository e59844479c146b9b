"""SeaweedFS from conda-forge, on loopback and with authentication on. botocore uploads to it."""

import atexit
import contextlib
import json
import socket
import subprocess
import tempfile

import pytest

from scripts import libraries, pypi
from scripts.peers.triton import LOOPBACK

from . import s3
from .server import is_listening
from .waiting import PATIENCE_S, wait_until

CLIENT = """
import json, sys, botocore.config, botocore.session
config = botocore.config.Config(
    s3={"addressing_style": "path"}, request_checksum_calculation="when_required"
)
client = botocore.session.get_session().create_client("s3", config=config)
for name, arguments in json.load(sys.stdin):
    if "Body" in arguments:
        arguments["Body"] = bytes.fromhex(arguments["Body"])
    print(json.dumps(getattr(client, name)(Bucket="bucket", **arguments), default=str))
"""


def botocore_calls(variables, *calls):
    """Each call is a method's name and its arguments. Returns their answers."""
    done = subprocess.run(
        [pypi.environment("botocore"), "-I", "-c", CLIENT],
        input=json.dumps(calls, default=bytes.hex),
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE_S,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def conda_program(package, version, name):
    prefix = libraries.extra(package, f"{package}={version}", only=package)
    if not prefix:
        pytest.skip(f"{package} is not to be had from conda-forge")
    return prefix / "bin" / name


def unused_ports(count):
    """They stay bound, but not listened on, until this process ends. So a server may take them,
    and the kernel gives them to nobody else while that starts or restarts."""
    holders = [socket.socket() for _ in range(count)]
    for holder in holders:
        atexit.register(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
    return [holder.getsockname()[1] for holder in holders]


class Seaweed:
    def __init__(self, home):
        self.home = home
        self.process = None
        parts = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        self._ports = dict(zip(parts, unused_ports(len(parts)), strict=True))
        address = f"{LOOPBACK}:{self._ports['s3.port']}"
        self.url = f"s3://{address}/{s3.BUCKET}/models"
        self.variables = s3.sealed_variables(f"http://{address}", home)
        self._sockets = tempfile.TemporaryDirectory()  # a Unix socket's path must be short
        keys = [{"accessKey": s3.KEY_ID, "secretKey": s3.secret_of(s3.KEY_ID)}]
        identity = {"name": "tester", "credentials": keys, "actions": ["Admin"]}
        (home / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        flags = self._ports | {
            "dir": self.home,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
            "volume.minFreeSpace": "10MiB",
            "filer.localSocket": f"{self._sockets.name}/filer",
            "s3": "true",
            "s3.config": self.home / "s3.json",
            "s3.localSocket": f"{self._sockets.name}/s3",
            "s3.port.iceberg": 0,
        }
        command = [conda_program("seaweedfs", "4.18", "weed"), "server"]
        command += [f"-{name}={value}" for name, value in flags.items()]
        with (self.home / "weed.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.home, stdout=log, stderr=log, env={})
        wait_until(
            lambda: self.process.poll() is not None or is_listening(self._ports["s3.port"]),
            "SeaweedFS",
        )
        assert self.process.poll() is None, (self.home / "weed.log").read_text()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def call(self, name, **arguments):
        return botocore_calls(self.variables, (name, arguments))[0]

    def put(self, files):
        calls = [("put_object", {"Key": f"models/{k}", "Body": data}) for k, data in files.items()]
        botocore_calls(self.variables, *calls)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.push(self)
            self.start()
            self.call("create_bucket")
            stack.pop_all()
        return self

    def __exit__(self, *_):
        self.kill()
        self._sockets.cleanup()
