"""API keys and certificates, made as a test runs."""

import shutil
import signal
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from . import environment
from .waiting import wait_until


def key(name):
    return f"sesame-{name}".ljust(24, "0")


def write_keys(path, **grants):
    """Each keyword names a key, and its value is the rest of the key's line."""
    lines = ["whelk-api-keys 1", *(f"{key(name)} {grant}" for name, grant in grants.items()), ""]
    path.write_text("\n".join(lines))
    path.chmod(0o600)
    return path


def bearer(name):
    """Headers for HTTP; its items() are metadata for gRPC."""
    return {"authorization": f"Bearer {key(name)}"} if name else {}


def hang_up(server):
    """Sends SIGHUP, and returns what the server logs until it has dealt with that."""
    start = len(server.log)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "SIGHUP is handled" in server.log[start:], "the reload")
    return server.log[start:]


def openssl_program():
    bundled = environment.ROOT / ".deps" / "conda" / "bin" / "openssl"
    program = bundled if bundled.exists() else shutil.which("openssl")
    if not program:
        pytest.skip("there is no openssl command to make certificates with")
    return program


def openssl(*arguments):
    done = subprocess.run(
        [openssl_program(), *map(str, arguments)], capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr


@dataclass
class Identity:
    cert: Path
    key: Path

    @classmethod
    def make(cls, folder, name, signer=None, hosts=None):
        """An authority, unless it has `hosts`. A signer's own certificate follows as the chain."""
        made = cls(folder / f"{name}.pem", folder / f"{name}.key")
        words = ["req", "-x509", "-config", "/dev/null", "-noenc", "-days", 3]
        words += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
        words += ["-keyout", made.key, "-out", made.cert, "-addext"]
        if hosts:
            words += [f"subjectAltName={hosts}"]
        else:
            words += ["basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=keyCertSign"]
        openssl(*words, *(["-CA", signer.cert, "-CAkey", signer.key] if signer else []))
        if signer:
            made.cert.write_text(made.cert.read_text() + signer.cert.read_text())
        return made

    @property
    def flags(self):
        """The same for the server and for whelk's clients."""
        return [f"--tls-cert={self.cert}", f"--tls-key={self.key}"]

    def trusting(self, client=None):
        """A client's context that trusts this authority alone."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.cert)
        if client:
            context.load_cert_chain(client.cert, client.key)
        return context
