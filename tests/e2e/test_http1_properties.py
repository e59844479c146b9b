"""Generated and mutated HTTP/1.1 requests: h11 reads the same, and a split changes nothing.

The server here is tests/fuzz/http1_fuzz.c, which echoes what it understood.
"""

import json
import random
import re
from typing import NamedTuple

import h11
import pytest

from harness import replay

GET = b"GET /a HTTP/1.1\r\nHost: h\r\n"
CHUNKED = GET + b"Transfer-Encoding: chunked\r\n\r\n"

# What h11 accepts and whelk refuses, by whelk's words. A proxy may read these another way.
STRICTER = {
    "ends in LF, not CR LF": GET + b"A: b\n\r\n",
    "may not continue on another line": GET + b"A: b\r\n c\r\n\r\n",
    # The same fold, in a header whose first line is judged before its second is seen.
    "expected 'chunked', got ''": GET + b"Transfer-Encoding:\r\n chunked\r\n\r\n0\r\n\r\n",
    "holds the control character": GET + b"A: b\x01\r\n\r\n",
    "Content-Length: expected a number": GET + b"Content-Length: 0, 0\r\n\r\n",
    "both Content-Length and": GET + b"Content-Length: 0\r\n" + CHUNKED[len(GET) :] + b"0\r\n\r\n",
    "HTTP/1.0 has no Transfer-Encoding": CHUNKED.replace(b"1.1", b"1.0") + b"0\r\n\r\n",
    "expected HTTP/1.1 or HTTP/1.0": GET.replace(b"1.1", b"1.2") + b"\r\n",
    "Expect: expected '100-continue'": GET + b"Expect: much\r\n\r\n",
    "expected a chunk's size": CHUNKED + b"0;\x01\r\n\r\n",
    "expected trailers or CR LF": CHUNKED + b"0\r\nA: b\n\n",
}
# What whelk accepts and h11 refuses, by h11's words. None moves the end of a request.
LAXER = {
    "Missing mandatory Host": b"GET /a HTTP/1.1\r\n\r\n",  # simple probes send none
    r"no request line|illegal request line($|: .*b.\\r)": b"\r\n" + GET + b"\r\n",  # RFC 9112, 2.2
    r"illegal request line: .*\\x[89a-f]": GET.replace(b"/a", b"/\xc3\xa9") + b"\r\n",
    r"illegal chunk header: .*[ t];": CHUNKED + b"0 ;a\r\n\r\n",  # RFC 9112, 7.1.1
    "illegal chunk header: .*0{20}": CHUNKED + b"0" * 21 + b"\r\n\r\n",
    "conflicting Content-Length": GET + b"Content-Length: 0\r\nContent-Length: 00\r\n\r\n",
}
FRAGMENTS = [
    *(bytes([byte]) for byte in b"\r\n\0\t\x0b\x7f\xff :;,0a+-?"),
    *(b"\r\n", b"\r\n\r\n", b"\r\n ", b"0\r\n\r\n", b"Content-Length: 1\r\n", b"Host: b\r\n"),
    b"Transfer-Encoding: chunked\r\n",
]


class Request(NamedTuple):
    method: bytes
    target: bytes
    headers: list
    body: bytes


def write_request(chance):
    def pick(*choices):
        return chance.choice(choices)

    def header(name, value):
        name = pick(name, name.lower(), name.upper())
        return name + b":" + pick(b" ", b" ", b"", b"\t ") + value + pick(b"", b"", b" ") + b"\r\n"

    def data(size):
        return bytes(chance.choices(b"abc0\r\n\0\xff", k=size))

    headers, body = [header(b"Host", b"h")], b""
    others = {b"X-A": b"b \tc", b"Empty": b"", b"!#$%'*^`|~": b"\xe9:", b"Expect": b"100-Continue"}
    headers += [header(*each) for each in chance.sample(sorted(others.items()), pick(0, 1, 2))]
    framing = pick("none", "length", "chunks")
    if framing == "length":
        body = data(pick(0, 1, 20))
        headers += [header(b"Content-Length", pick(b"%d", b"0%d") % len(body))]
    if framing == "chunks":
        headers += [header(b"Transfer-Encoding", pick(b"chunked", b"Chunked"))]
        for size in [*chance.choices([1, 10, 27], k=pick(0, 1, 2)), 0]:
            body += pick(b"%x", b"%X", b"00%x") % size + pick(b"", b"", b";a", b';a="b;"') + b"\r\n"
            body += (data(size) or pick(b"", header(b"Trailer", b"v"))) + b"\r\n"
    chance.shuffle(headers)
    line = pick(b"GET", b"POST", b"m-1") + b" " + pick(b"/", b"/a/%20b?c=d?", b"/a/l", b"*")
    return line + b" HTTP/1.1\r\n" + b"".join(headers) + b"\r\n" + body


def write_requests(seed, mutations):
    chance = random.Random(seed)
    data = write_request(chance)
    for _ in range(mutations):
        at = chance.randrange(len(data))
        new = chance.choice([b"", chance.choice(FRAGMENTS), chance.choice(FRAGMENTS)])
        data = data[:at] + new + data[at + chance.choice([0, 1, 1, 2]) :]
    return data + write_request(chance)  # which is found only if the first ends where it should


def tidy(method, target, headers, body):
    """h11 gives a coding in lower case, and equal lengths once."""
    pairs = [(n.lower(), v.lower() if n.lower() == b"transfer-encoding" else v) for n, v in headers]
    return Request(bytes(method), target.removesuffix(b"?"), list(dict.fromkeys(pairs)), body)


def read_by_h11(data):
    """Each Request, and then the words of a refusal, if there is one."""
    found = []
    while data:
        reader = h11.Connection(h11.SERVER)
        reader.receive_data(data)
        events = []
        try:
            while not events or not isinstance(events[-1], h11.EndOfMessage):
                events.append(reader.next_event())
                if events[-1] is h11.NEED_DATA:
                    return found
        except h11.RemoteProtocolError as error:
            return [*found, str(error)]
        head, body = events[0], b"".join(event.data for event in events[1:-1])
        found.append(tidy(head.method, head.target, head.headers.raw_items(), body))
        data = reader.trailing_data[0] if head.http_version == b"1.1" else b""
    return found


def read_echoes(replies):
    """The same, from what whelk answered."""
    found = []
    while replies:
        head, _, replies = replies.partition(b"\r\n\r\n")
        size = int(re.search(rb"Content-Length: (\d+)", head)[1])
        echo, replies = replies[:size], replies[size:]
        if head.split()[1] != b"200":
            return [*found, json.loads(echo)["error"]]
        head, _, body = echo.partition(b"\n\n")
        line, query, *headers = head.split(b"\n")
        method, path = line.split(b" ")
        target = path + query if query != b"?" else path
        found.append(tidy(method, target, [each.split(b":", 1) for each in headers], body))
    return found


def difference(data, replies):
    """None if the two agree, or else the entry of STRICTER or LAXER that says why they do not."""
    for ours, theirs in zip([*read_echoes(replies), ""], [*read_by_h11(data), ""]):
        if isinstance(ours, Request) and isinstance(theirs, Request):
            assert ours == theirs, data
        elif isinstance(ours, Request) or isinstance(theirs, Request):
            listed, words = (LAXER, theirs) if isinstance(ours, Request) else (STRICTER, ours)
            entries = [entry for entry in listed if re.search(entry, words)]
            assert entries, (data, ours, theirs)
            return entries[0]
    return None


def test_valid_requests_read_as_h11_reads_them():
    inputs = [write_requests(seed, 0) for seed in range(200)]
    for data, replies in zip(inputs, replay.shown("http1", inputs)):
        assert [type(each) for each in read_echoes(replies)] == [Request, Request], data
        assert difference(data, replies) is None


@pytest.mark.parametrize("count", [1000, pytest.param(30_000, marks=pytest.mark.slow)])
def test_mutated_requests_differ_only_as_listed(count):
    inputs = [write_requests(seed, 1 + seed % 3) for seed in range(count)]
    differences = list(map(difference, inputs, replay.shown("http1", inputs)))
    assert differences.count(None) > 0.8 * count


def test_each_listed_difference_is_real():
    listed = STRICTER | LAXER
    inputs = list(listed.values())
    assert list(map(difference, inputs, replay.shown("http1", inputs))) == list(listed)


def test_a_split_at_any_byte_changes_nothing():
    inputs = [write_requests(seed, seed % 2) for seed in range(12)]
    assert all(replay.shown("http1", inputs, every_split=True))
