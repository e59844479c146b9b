"""TLS and mutual TLS, with NVIDIA's clients, curl, Python's ssl and whelk's own commands."""

import contextlib
import json
import shutil
import socket
import ssl
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import gevent.ssl
import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from PIL import Image

from harness import environment, models, rpc, wire
from harness.credentials import Identity, hang_up, key, openssl, openssl_program, write_keys
from harness.server import run
from harness.waiting import PATIENCE_S, wait_until
from scripts.peers.triton import LOOPBACK

HOSTS = f"DNS:localhost,IP:{LOOPBACK}"
LIVE = b"GET /v2/health/live HTTP/1.1\r\nHost: a\r\n\r\n"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    root = Identity.make(folder, "root")
    middle = Identity.make(folder, "middle", root)
    other_root = Identity.make(folder, "other-root")
    return SimpleNamespace(
        root=root,
        server=Identity.make(folder, "server", middle, HOSTS),
        client=Identity.make(folder, "client", root, "DNS:client"),
        other_root=other_root,
        stranger=Identity.make(folder, "stranger", other_root, HOSTS),
    )


@pytest.fixture(scope="module")
def server(serve_module, pki):
    return serve_module(models.copier(), flags=pki.server.flags)


@pytest.fixture(scope="module")
def strict(serve_module, pki, tmp_path_factory):
    """Asks for a certificate and a key."""
    keys = write_keys(tmp_path_factory.mktemp("keys") / "keys", user="infer,read *")
    means = models.onnx_model(
        "means",
        [models.node("ReduceMean", "pixels", "scores", axes=[-2, -1], keepdims=0)],
        [models.Tensor("pixels", "FP32", (3, 2, 2), "format: FORMAT_NCHW")],
        [models.Tensor("scores", "FP32", (3,))],
    )
    flags = [*pki.server.flags, f"--tls-client-ca={pki.root.cert}", f"--api-keys={keys}"]
    return serve_module(models.copier(dims=(4,)), means, flags=flags)


def connect(port, context, **options):
    connection = wire.Connection(port)
    connection.socket = context.wrap_socket(
        connection.socket, server_hostname="localhost", **options
    )
    return connection


def is_live(port, context):
    with connect(port, context) as connection:
        return connection.request("GET", "/v2/health/live").status == 200


def grpc_is_live(server, root, client=None):
    pair = [path.read_bytes() for path in (client.key, client.cert)] if client else []
    credentials = grpc.ssl_channel_credentials(root.cert.read_bytes(), *pair)
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(server.grpc_url, credentials, options) as channel:
        try:
            return (
                channel.unary_unary("/grpc.health.v1.Health/Check")(b"", PATIENCE_S) == b"\x08\x01"
            )
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.UNAVAILABLE
            return False


def read_to_end(connection):
    return b"".join(iter(lambda: connection.socket.recv(65536), b""))


@pytest.mark.parametrize("api", [tritonclient.http, tritonclient.grpc])
def test_nvidias_clients_at_every_size(server, pki, api):
    if api is tritonclient.grpc:
        client = api.InferenceServerClient(
            server.grpc_url, ssl=True, root_certificates=str(pki.root.cert)
        )
    else:
        client = api.InferenceServerClient(
            server.http_url,
            ssl=True,
            ssl_context_factory=lambda: gevent.ssl.create_default_context(cafile=pki.root.cert),
        )
    with client:
        for count in (1, 4000, 4096, 4097, 70_000, 2_000_000):
            values = np.arange(count, dtype=np.int32)
            tensor = api.InferInput("INPUT0", [count], "INT32").set_data_from_numpy(values)
            assert np.array_equal(client.infer("copier", [tensor]).as_numpy("OUTPUT0"), values)


def test_curl_reads_each_http_port(server, pki):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    urls = [f"https://{server.http_url}/v2", f"https://{LOOPBACK}:{server.metrics_port}/metrics"]
    text = subprocess.check_output(
        ["curl", "-sSf", "--noproxy", "*", "--cacert", pki.root.cert, *urls]
    )
    assert b'"extensions"' in text and b"nv_inference_count" in text


def test_records_that_are_already_read_are_not_forgotten(server, pki):
    """Each write is a record, and all reach the server at once, or else byte by byte."""
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = pki.root.trusting().wrap_bio(incoming, outgoing, server_hostname="localhost")
    connection = server.connect().socket

    def finish(step):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return step()
            connection.sendall(outgoing.read())
            received = connection.recv(65536)
            assert received
            incoming.write(received)

    def expect_replies(count):
        replies = b""
        while replies.count(b"200 OK") < count:
            replies += finish(lambda: tls.read(65536))

    finish(tls.do_handshake)
    tls.write(LIVE)  # in one packet with the handshake's end
    expect_replies(1)
    for size in (1, 400, 2000):
        tls.write(LIVE * size)
        tls.write(LIVE)
        expect_replies(size + 1)
    tls.write(LIVE)
    for byte in outgoing.read():
        connection.sendall(bytes([byte]))
    expect_replies(1)


def test_a_slow_reader_gets_all_and_then_the_notice_of_the_close(server, pki):
    data = np.arange(2_000_000, dtype=np.int32).tobytes()
    request = {
        "inputs": [wire.tensor("INPUT0", "INT32", [len(data) // 4], data)],
        "parameters": {"binary_data_output": True},
    }
    body, headers = wire.binary_body(request)
    with connect(server.http_port, pki.root.trusting(), suppress_ragged_eofs=False) as connection:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        connection.send("POST", "/v2/models/copier/infer", body, headers | {"Connection": "close"})
        assert read_to_end(connection).endswith(data)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_versions_and_protocols(server, pki):
    context = pki.root.trusting()
    context.set_alpn_protocols(["h2", "http/1.1"])
    for version in (ssl.TLSVersion.TLSv1_3, ssl.TLSVersion.TLSv1_2):
        context.maximum_version = version
        for port, protocol in ((server.http_port, "http/1.1"), (server.grpc_port, "h2")):
            with connect(port, context) as connection:
                assert connection.socket.selected_alpn_protocol() == protocol
                assert connection.socket.version() == version.name.replace("_", ".")
    context.set_alpn_protocols(["h2"])
    with pytest.raises(ssl.SSLError, match=r"(?i)no.application.protocol"):
        is_live(server.http_port, context)
    context = pki.root.trusting()
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match=r"(?i)alert.protocol.version"):
        is_live(server.http_port, context)


def test_renegotiation_is_refused(server):
    command = [openssl_program(), "s_client", "-tls1_2", "-connect", server.http_url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as client:
        client.stdin.write(b"R\n")
        client.stdin.flush()
        assert b"no renegotiation" in client.stderr.read()


def test_plain_text_is_told_so(server):
    reply = server.get("/v2")
    assert reply.status == 400 and "this port speaks TLS" in reply.error
    code, text = rpc.failure(server.channel.unary_unary("/grpc.health.v1.Health/Check"), b"")
    assert code == grpc.StatusCode.UNAVAILABLE, text
    sample = ["whelk", "infer", "copier", "--sample", "-u"]
    assert "this port speaks TLS" in run(*sample, server.http_url).stderr
    assert "write grpcs://" in run(*sample, server.grpc_url, "-i", "grpc").stderr
    server.wait_for_log("TLS failed on a connection to .*: the client sent plain text")


def test_a_handshake_that_stalls_is_closed(serve, pki):
    server = serve(models.copier(), flags=[*pki.server.flags, "--tls-handshake-timeout-secs=1"])

    def established():
        """On a loaded machine, a handshake of ours may also take too long."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            connection = undo.enter_context(connect(server.http_port, pki.root.trusting()))
            assert connection.request("GET", "/v2").status == 200
            undo.pop_all()
            return connection
        return None

    with (
        wait_until(established, "a handshake") as idle,
        wire.Connection(server.grpc_port) as partial,
    ):
        partial.socket.sendall(b"\x16\x03\x01\x02\x00\x01")
        assert read_to_end(server.connect()) == read_to_end(partial) == b""
        server.wait_for_log("the handshake did not finish in time")
        assert idle.request("GET", "/v2").status == 200
    with wire.Connection(server.http_port):
        server.stop()


def test_mutual_tls_takes_only_the_authoritys_clients(strict, pki):
    assert grpc_is_live(strict, pki.root, pki.client)
    for client in (None, pki.stranger):
        assert not grpc_is_live(strict, pki.root, client)
        for port in (strict.http_port, strict.metrics_port):
            with pytest.raises(ssl.SSLError, match=r"(?i)certificate.required|unknown.ca"):
                is_live(port, pki.root.trusting(client))
    context, session = pki.root.trusting(pki.client), None
    for resumes in (False, True):
        with connect(strict.http_port, context, session=session) as connection:
            assert connection.request("GET", "/v2/health/live").status == 200
            assert connection.socket.session_reused == resumes
            session = connection.socket.session


def test_a_session_does_not_outlive_its_clients_certificate(strict, pki, tmp_path):
    brief = Identity(tmp_path / "brief.pem", pki.client.key)
    for seconds in (2, 8, 32):  # more, if a loaded machine takes longer than that to connect
        end = int(time.time()) + seconds
        words = ["-not_after", time.strftime("%Y%m%d%H%M%SZ", time.gmtime(end)), "-out", brief.cert]
        openssl(
            "x509", "-in", pki.client.cert, "-CA", pki.root.cert, "-CAkey", pki.root.key, *words
        )
        context = pki.root.trusting(brief)
        with (
            contextlib.suppress(ssl.SSLError, ConnectionError),
            connect(strict.http_port, context) as connection,
        ):
            assert connection.request("GET", "/v2/health/live").status == 200
            session = connection.socket.session
            break
    time.sleep(max(end + 1.1 - time.time(), 0))
    with (
        pytest.raises(ssl.SSLError, match=r"(?i)certificate.expired"),
        connect(strict.http_port, context, session=session) as connection,
    ):
        connection.request("GET", "/v2/health/live")


def test_tritons_flags_secure_the_grpc_port_alone(serve, pki):
    files = [f"--grpc-server-cert={pki.server.cert}", f"--grpc-server-key={pki.server.key}"]
    files.append(f"--grpc-root-cert={pki.root.cert}")
    for flag in (
        "--grpc-use-ssl=true",
        "--grpc-use-ssl-mutual=false",
        "--grpc-use-ssl-mutual=true",
    ):
        server = serve(models.copier(), flags=[flag, *files], program="tritonserver")
        is_mutual = flag.endswith("mutual=true")
        assert server.get("/v2").status == 200
        assert grpc_is_live(server, pki.root, pki.client)
        assert grpc_is_live(server, pki.root) != is_mutual
        assert ("--grpc-root-cert has no effect" in server.log) != is_mutual

    server = serve(models.copier(), flags=files)
    assert server.grpc.is_server_live()
    assert "--grpc-server-key has no effect: it needs --grpc-use-ssl=true" in server.log
    assert "libssl" not in Path(f"/proc/{server.process.pid}/maps").read_text()
    said = run("whelk", "status", f"https://{server.http_url}", f"--tls-ca={pki.root.cert}").stderr
    assert "does not answer in TLS" in said


def test_mistakes_are_named(serve, pki, tmp_path):
    cert, private = pki.server.flags
    locked, edwards = tmp_path / "locked.key", tmp_path / "edwards.key"
    openssl("pkey", "-in", pki.server.key, "-aes128", "-passout", "pass:word", "-out", locked)
    openssl("genpkey", "-algorithm", "ed25519", "-out", edwards)
    for flags, message in [
        ([cert], "--tls-cert needs --tls-key=FILE"),
        ([private], "--tls-key needs --tls-cert=FILE"),
        ([f"--tls-client-ca={pki.root.cert}"], "--tls-client-ca needs --tls-cert=FILE"),
        ([cert, private, "--grpc-use-ssl-mutual=true"], "needs --grpc-root-cert=FILE"),
        ([cert, f"--tls-key={tmp_path}/none"], "No such file"),
        ([cert, f"--tls-key={pki.client.key}"], "is not that of the certificate"),
        ([cert, f"--tls-key={edwards}"], "is not that of the certificate"),
        ([cert, f"--tls-key={locked}"], "has a passphrase"),
        ([cert, f"--tls-key={pki.server.cert}"], "as a private key in PEM form"),
        ([f"--tls-cert={pki.server.key}", private], "as a certificate in PEM form"),
        ([cert, private, f"--tls-client-ca={pki.root.key}"], "as a list of authorities"),
    ]:
        assert message in serve.failing(models.copier(), flags=flags).last_line


def test_sighup_changes_the_certificate_and_keeps_connections(serve, pki, tmp_path):
    files = Identity(tmp_path / "cert", tmp_path / "key")
    shutil.copy(pki.server.cert, files.cert)
    shutil.copy(pki.server.key, files.key)
    server = serve(models.copier(), flags=files.flags)
    with connect(server.http_port, pki.root.trusting()) as old:
        shutil.copy(pki.stranger.cert, files.cert)
        said = hang_up(server)
        assert "keeping the old certificates" in said and "is not that of the certificate" in said
        assert is_live(server.http_port, pki.root.trusting())

        shutil.copy(pki.stranger.key, files.key)
        assert "valid for 2 more days" in hang_up(server)
        assert is_live(server.http_port, pki.other_root.trusting())
        assert grpc_is_live(server, pki.other_root) and not grpc_is_live(server, pki.root)
        assert old.request("GET", "/v2").status == 200


# whelk's own clients


def with_key(name):
    return environment.variables() | {"WHELK_API_KEY": key(name)}


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_our_clients(strict, pki, protocol, tmp_path):
    url = f"{protocol}s://{getattr(strict, f'{protocol}_url')}"
    access = ["-u", url, f"--tls-ca={pki.root.cert}", *pki.client.flags, "-i", protocol]
    request = json.dumps(wire.inputs(INPUT0=np.arange(4, dtype=np.int32)))
    done = run("whelk", "infer", "copier", "-", *access, input=request, env=with_key("user"))
    assert json.loads(done.stdout)["outputs"][0]["data"] == [0, 1, 2, 3], done.stderr
    assert "needs an API key" in run("whelk", "infer", "copier", "--sample", *access).stderr

    (tmp_path / "key").write_text(key("user") + "\n")
    access.append(f"--api-key-file={tmp_path / 'key'}")
    Image.new("RGB", (4, 4), (10, 200, 10)).save(tmp_path / "green.png")
    done = run(
        "image_client", "-m", "means", *access, tmp_path / "green.png", env=with_key("wrong")
    )
    assert "1 () = 200" in done.stdout, done.stderr

    page = tmp_path / "page.html"
    windows = ["-p", "20", "-r", "2000", "-s", "1e9", "--concurrency-range=4", "--max-threads=2"]
    done = run("perf_client", "-m", "copier", *windows, *access, f"--html={page}")
    assert "infer/sec" in done.stdout and "TLS" not in done.stderr, done.stderr
    assert "sesame" not in done.stdout + done.stderr + page.read_text()


def test_our_clients_check_the_server(strict, pki):
    def status(*flags, url=f"https://{strict.http_url}", **variables):
        done = run("whelk", "status", url, *flags, env=with_key("user") | variables)
        return done.stderr if done.returncode else "copier" in done.stdout

    trust, identity = f"--tls-ca={pki.root.cert}", pki.client.flags
    assert status(trust, *identity, url=f"localhost:{strict.http_port}") is True
    assert status(*identity, SSL_CERT_FILE=str(pki.root.cert)) is True
    assert "certificate is not accepted" in status(f"--tls-ca={pki.other_root.cert}", *identity)
    assert "hostname mismatch" in status(trust, *identity, "--tls-server-name=elsewhere")
    assert "IP address mismatch" in status(trust, *identity, "--tls-server-name=127.0.0.2")
    assert "certificate required" in status(trust)
    assert "need each other" in status(trust, identity[0])
    assert "asks for plain text" in status(trust, url=f"http://{strict.http_url}")
    assert "one API key and nothing else" in status(f"--api-key-file={pki.root.cert}")
    assert "give a key with --api-key-file" in status(trust, *identity, WHELK_API_KEY="")


@pytest.mark.parametrize(
    ("scheme", "end", "complaint"),
    [
        ("https", "notice", None),
        ("https", "close", "was cut before the reply was known to be whole"),
        ("https", "reset", "ended before the reply did"),
        ("http", "close", None),
        ("http", "reset", "ended before the reply did"),
    ],
)
def test_a_reply_without_a_length_must_end_well(pki, scheme, end, complaint):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki.server.cert, pki.server.key)

    def answer(listener):
        peer = listener.accept()[0]
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(peer, server_side=True) if scheme == "https" else peer as peer:
            peer.recv(65536)
            peer.sendall(b'HTTP/1.1 400 Bad Request\r\n\r\n{"error":"all of it"}')
            if end == "reset":
                time.sleep(0.1)  # so that the reply is usually read first
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if end == "notice":
                with contextlib.suppress(OSError):
                    peer.unwrap()

    with socket.create_server((LOOPBACK, 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(PATIENCE_S)
        answered = pool.submit(answer, listener)
        url = f"{scheme}://{LOOPBACK}:{listener.getsockname()[1]}"
        variables = environment.variables() | {"SSL_CERT_FILE": str(pki.root.cert)}
        said = run("whelk", "infer", "copier", "--sample", "-u", url, env=variables).stderr
        answered.result()
    was_unread = end == "reset" and "does not answer in HTTP" in said
    assert (complaint or "all of it") in said or was_unread, said
