"""A small S3 on loopback, with STS and a container's agent. It checks signatures, pages, and fails
on request. test_s3_live.py holds its check of signatures to botocore's.

Every process gets `Store.variables`, so that nothing can go to AWS itself.
"""

import calendar
import contextlib
import ctypes.util
import email.utils
import hashlib
import hmac
import http.server
import json
import os
import re
import ssl
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, quote_plus, unquote
from xml.sax.saxutils import escape

from scripts.peers.triton import LOOPBACK

from .environment import ROOT
from .waiting import PATIENCE_S

BUCKET = "bucket"
KEY_ID = "tester"
LONG_AGO_S = 86400
# For a system that has none: conda's cmake brings one.
SPARE_CURL = None if ctypes.util.find_library("curl") else ROOT / ".deps/conda/lib/libcurl.so.4"


def secret_of(key_id):
    return f"sesame/{key_id}+"


def iso(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


def signature(secret, scope, method, target, headers, payload_hash):
    """`headers` are the signed ones. The path and the query are put into canonical form anew."""
    path, _, query = target.partition("?")
    pairs = sorted(
        (quote(name, safe=""), quote(value, safe=""))
        for name, value in parse_qsl(query, keep_blank_values=True)
    )
    lines = [method, quote(unquote(path)), "&".join(map("=".join, pairs))]
    lines += [f"{name}:{headers[name].strip()}" for name in sorted(headers)]
    lines += ["", ";".join(sorted(headers)), payload_hash]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in [
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}",
    ]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def files_of(model):
    config = {} if model.config is None else {"config.pbtxt": model.config}
    return {
        f"{model.name}/{name}": content.encode() if isinstance(content, str) else content
        for name, content in (config | model.files).items()
    }


def sealed_variables(endpoint, home):
    """Nothing of the user's own AWS settings, and no way to a host other than `endpoint`."""
    theirs = dict.fromkeys(n for n in os.environ if n.startswith(("AWS_", "TRITON_", "WHELK_S3")))
    (home / "downloads").mkdir(exist_ok=True)
    return theirs | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",  # for botocore
        "AWS_CONFIG_FILE": str(home / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(home / "credentials"),
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": secret_of(KEY_ID),
        "TRITON_AWS_MOUNT_DIRECTORY": str(home / "downloads"),
        "WHELK_S3_TIMEOUT_SECS": str(PATIENCE_S),  # a loaded machine is not a silent store
        "no_proxy": "*",
        "WHELK_CURL_LIBRARY": os.environ.get("WHELK_CURL_LIBRARY") or SPARE_CURL,
    }


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None  # bytes of the body, after which the connection closes


def refusal(status, code, more="", headers=None):
    body = f"<Error><Code>{code}</Code><Message>No.</Message>{more}</Error>"
    return Answer(status, body.encode(), headers or {})


@dataclass
class Request:
    kind: str  # "list", "uploads", "get", "sts" or "agent"
    key: str  # or the prefix
    fields: dict
    headers: dict
    key_id: str | None = None
    region: str | None = None


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        store = self.server.store
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = store.answer(self.command, self.path, headers, body)
        self.send_response_only(answer.status)
        self.send_header("Date", email.utils.formatdate(store.now(), usegmt=True))
        for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer.body[: answer.cut_after])
        self.close_connection = answer.cut_after is not None

    def do_POST(self):
        self.do_GET()

    def handle(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()


class Store:
    """`meddle(request, answer)` may return an Answer to take the place of the right one."""

    def __init__(self, home, identity=None):
        self.home = home
        self.objects = {}  # key: (content, time); replaced whole, as requests read it meanwhile
        self.uploads = {}  # key: the time at which a multipart upload began
        self.requests = []
        self.meddle = None
        self.page_size = 3
        self.region = None  # any
        self.clock_lead_s = 0
        self.is_public = False
        self.tokens = {}  # key id: its session token
        self.expired = set()
        self.lifetime_s = 3600
        self.released = threading.Event()
        self._server = http.server.ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self._server.store = self
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.cert, identity.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.address = f"{LOOPBACK}:{self._server.server_port}"
        self.endpoint = f"http{'s' * bool(identity)}://{self.address}"
        self.url = f"s3://{BUCKET}/models"
        self.variables = sealed_variables(self.endpoint, home) | {"AWS_MAX_ATTEMPTS": "2"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    # For tests

    def now(self):
        return time.time() + self.clock_lead_s

    def put(self, *models, files=None, age_s=LONG_AGO_S):
        """All appear at once."""
        new = {key: data for model in models for key, data in files_of(model).items()}
        stamp = self.now() - age_s
        self.objects = self.objects | {
            f"models/{key}": (data, stamp) for key, data in (new | (files or {})).items()
        }

    def delete(self, prefix):
        self.objects = {
            key: value
            for key, value in self.objects.items()
            if not key.startswith(f"models/{prefix}")
        }

    def count(self, kind):
        return sum(request.kind == kind for request in self.requests)

    def fetched(self):
        """The keys asked for since the last call, but for configs."""
        requests, self.requests = self.requests, []
        keys = (r.key.removeprefix("models/") for r in requests if r.kind == "get")
        return sorted(key for key in keys if not key.endswith(".pbtxt"))

    def on_disk(self):
        """The keys that have a local file. Files may go meanwhile."""
        return {
            str(Path(*Path(folder).relative_to(self.home).parts[2:], name))
            for folder, _, names in os.walk(self.home / "downloads")
            for name in names
        }

    def hang(self, _request, _answer):
        """A meddler."""
        self.released.wait()

    # The service

    def answer(self, method, target, headers, body):
        path, _, query = target.partition("?")
        fields = dict(parse_qsl(body.decode() or query, keep_blank_values=True))
        bucket, _, key = unquote(path)[1:].partition("/")
        kind = "get" if key else "uploads" if "uploads" in fields else "list"
        kind = "sts" if method == "POST" else "agent" if bucket == "agent" else kind
        request = Request(kind, key or fields.get("prefix", ""), fields, headers)
        answer = None
        if kind != "agent" and "WebIdentityToken" not in fields:
            answer = self._refuse(request, method, target, body)
        if not answer and kind not in ("sts", "agent") and bucket != BUCKET:
            answer = refusal(404, "NoSuchBucket")
        answer = answer or getattr(self, f"_{kind}")(request)
        self.requests.append(request)
        meddle = self.meddle
        return (meddle and meddle(request, answer)) or answer

    def _refuse(self, request, method, target, body):
        headers = request.headers
        pattern = r"AWS4-HMAC-SHA256 Credential=(.+?)/(.+), ?SignedHeaders=(.+), ?Signature=(.+)"
        match = re.fullmatch(pattern, headers.get("authorization", ""))
        if not match:
            return None if self.is_public else refusal(403, "AccessDenied")
        request.key_id, scope, names, given = match.groups()
        day, request.region, service, _ = scope.split("/")
        if self.region not in (None, request.region):
            return refusal(301, "PermanentRedirect", "", {"x-amz-bucket-region": self.region})
        signed_s = calendar.timegm(time.strptime(headers["x-amz-date"], "%Y%m%dT%H%M%SZ"))
        if abs(signed_s - self.now()) > 900:
            return refusal(403, "RequestTimeTooSkewed")
        signed = {name: headers[name] for name in names.split(";")}
        needed = {"host", *(name for name in headers if name.startswith("x-amz-"))}
        payload = hashlib.sha256(body).hexdigest()
        right = signature(secret_of(request.key_id), scope, method, target, signed, payload)
        if (
            given != right
            or not needed <= set(signed)
            or (day, service) != (headers["x-amz-date"][:8], "sts" if body else "s3")
        ):
            return refusal(403, "SignatureDoesNotMatch", f"<Seen>{escape(str(headers))}</Seen>")
        if headers.get("x-amz-security-token") != self.tokens.get(request.key_id):
            return refusal(400, "InvalidToken")
        return refusal(400, "ExpiredToken") if request.key_id in self.expired else None

    def _list(self, request):
        objects = self.objects
        after = bytes.fromhex(request.fields.get("continuation-token", "").strip("+/=")).decode()
        keys = sorted(key for key in objects if key.startswith(request.key) and key > after)
        page, rest = keys[: self.page_size], keys[self.page_size :]
        parts = [f"<IsTruncated>{str(bool(rest)).lower()}</IsTruncated>"]
        parts += [
            f"<Contents><Key>{quote_plus(key, safe='/')}</Key>"
            f"<LastModified>{iso(objects[key][1])}</LastModified>"
            f"<ETag>&quot;{hashlib.md5(objects[key][0]).hexdigest()}&#34;</ETag>"
            f"<Size>{len(objects[key][0])}</Size></Contents>"
            for key in page
        ]
        if rest:
            token = f"+/{page[-1].encode().hex()}=="
            parts.append(f"<NextContinuationToken>{token}</NextContinuationToken>")
        text = f"<KeyCount>{len(page)}</KeyCount>{''.join(parts)}<EncodingType>url</EncodingType>"
        return Answer(body=f'<ListBucketResult xmlns="s3">{text}</ListBucketResult>'.encode())

    def _uploads(self, request):
        text = "".join(
            f"<Upload><Key>models/{escape(key)}</Key><UploadId>1</UploadId>"
            f"<Initiated>{iso(began_s)}</Initiated></Upload>"
            for key, began_s in dict(self.uploads).items()
            if f"models/{key}".startswith(request.key)
        )
        root = "ListMultipartUploadsResult"
        return Answer(body=f"<{root}><UploadIdMarker/>{text}</{root}>".encode())

    def _get(self, request):
        content, _ = self.objects.get(request.key, (None, 0))
        if content is None:
            return refusal(404, "NoSuchKey")
        headers = {"ETag": f'"{hashlib.md5(content).hexdigest()}"'}
        if request.headers.get("if-match") not in (None, headers["ETag"]):
            return refusal(412, "PreconditionFailed")
        if "range" not in request.headers:
            return Answer(200, content, headers)
        start = int(re.fullmatch(r"bytes=(\d+)-", request.headers["range"])[1])
        headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return Answer(206, content[start:], headers)

    def _issue(self, key_id):
        self.tokens[key_id] = f"sesame-session/{key_id}+="
        return {
            "AccessKeyId": key_id,
            "SecretAccessKey": secret_of(key_id),
            "SessionToken": self.tokens[key_id],
            "Expiration": iso(self.now() + self.lifetime_s),
        }

    def _sts(self, request):
        """The key's id says which role it is for, and what proved the right to that."""
        proof = request.key_id or request.fields["WebIdentityToken"].removeprefix("sesame+")
        role = request.fields["RoleArn"].rpartition("/")[2]
        issued = self._issue(f"{role}-by-{proof}")
        text = "".join(f"<{name}>{value}</{name}>" for name, value in issued.items())
        name = request.fields["Action"]
        text = f"<{name}Result><Credentials>{text}</Credentials></{name}Result>"
        return Answer(body=f"<{name}Response>{text}</{name}Response>".encode())

    def _agent(self, request):
        issued = self._issue(f"pod-by-{request.headers['authorization'].removeprefix('sesame+')}")
        issued["Token"] = issued.pop("SessionToken")
        return Answer(body=json.dumps(issued).encode())
