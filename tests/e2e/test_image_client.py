"""image_client against whelk, real Triton, and servers that misbehave."""

import contextlib
import http.server
import io
import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from PIL import Image, ImageOps
from tritonclient.grpc import service_pb2, service_pb2_grpc

from harness import environment
from harness.models import DTYPES, Tensor, node, onnx_model
from harness.pictures import BAD_FILES, HEIGHT, VARIANTS, WIDTH, exif, saved, scene
from harness.server import run
from harness.waiting import PATIENCE_S

COLOURS = {"red": (200, 20, 10), "green": (20, 180, 10), "blue": (10, 20, 160)}
MODES = {
    "http": [],
    "http-async": ["-a"],
    "grpc": ["-i", "gRPC"],
    "grpc-async": ["-i", "grpc", "-a"],
    "grpc-streaming": ["-i", "grpc", "--streaming"],
}
TYPES = ("FP16", "FP64", "UINT8", "INT16", "INT32", "INT64")


def means(name, dims=(3, HEIGHT, WIDTH), *, layout="", datatype="FP32", labels=COLOURS, **options):
    """Scores each channel by its mean, so the top class of a red picture is "red"."""
    options.setdefault("max_batch_size", 4)
    channels_last = dims[-1] == 3
    keep = options.pop("keepdims", 0)
    channels = dims[-1] if channels_last else dims[-3]
    scores = (*dims[:-3], channels, *[1, 1] * keep)
    axes = [-3, -2] if channels_last else [-2, -1]
    model = onnx_model(
        name,
        [
            node("Cast", "pixels", "floats", to=1),
            node("ReduceMean", "floats", "scores", axes=axes, keepdims=keep),
        ],
        [Tensor("pixels", datatype, dims, layout and f"format: FORMAT_{layout}")],
        [Tensor("scores", "FP32", scores, 'label_filename: "labels.txt"' if labels else "")],
        **options,
    )
    model.files["labels.txt"] = "".join(f"{label}\n" for label in labels)
    return model


def all_models():
    return [
        means("nchw", layout="NCHW"),
        means("nhwc", (HEIGHT, WIDTH, 3), layout="NHWC"),
        means("deduced", (HEIGHT, WIDTH, 3)),
        means("unbatched", layout="NCHW", max_batch_size=0),
        means("leading_one", (1, 3, HEIGHT, WIDTH), max_batch_size=0),
        means("column", keepdims=1),
        means("grey", (1, HEIGHT, WIDTH)),
        means("any_size", (3, -1, -1)),
        means("five_channels", (5, HEIGHT, WIDTH)),
        means("unlabelled", labels=()),
        means("odd labels", labels=("a:b: c", "\x1b[2Jé", "crlf\r")),
        means("versions", versions=(1, 2), config="version_policy { all {} }"),
        *(means(datatype, datatype=datatype) for datatype in TYPES),
    ]


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(*all_models())


@pytest.fixture(scope="module", params=["whelk", "triton"])
def either(request, serve_module):
    if request.param == "whelk":
        return request.getfixturevalue("server")
    return serve_module(*all_models(), program="triton")


@pytest.fixture
def photos(tmp_path):
    """A folder of plain pictures, which sort as blue, green, red."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for name, colour in COLOURS.items():
        Image.new("RGB", (70, 50), colour).save(folder / f"{name}.png")
    return folder


def classify(server, model, *arguments, mode="http"):
    url = server.grpc_url if mode.startswith("grpc") else server.http_url
    return run("image_client", "-u", url, *MODES[mode], "-m", model, *arguments)


def lines(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def refusal(result):
    """The one line of a run that did nothing."""
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line


def image_lines(folder, name):
    index = list(COLOURS).index(name)
    return [f"Image '{folder}/{name}.png':", f"    {index} ({name}) = {max(COLOURS[name])}"]


# Protocols and models


@pytest.mark.parametrize("mode", MODES)
def test_folder_is_sorted_and_the_last_batch_wraps(either, photos, mode):
    assert lines(classify(either, "nchw", "-b", "2", photos, mode=mode)) == [
        "Request 0, batch size 2",
        *image_lines(photos, "blue"),
        *image_lines(photos, "green"),
        "Request 1, batch size 2",
        *image_lines(photos, "red"),
        *image_lines(photos, "blue"),
    ]


@pytest.mark.parametrize("mode", MODES)
def test_many_large_requests_are_printed_in_order(either, tmp_path, mode):
    folder = tmp_path / "many"
    folder.mkdir()
    for number in range(30):
        Image.new("RGB", (5, 5), (number + 1, 0, 0)).save(folder / f"{number:02}.png")
    printed = lines(classify(either, "any_size", "--size=300x200", folder, mode=mode))
    assert printed[0::3] == [f"Request {number}, batch size 1" for number in range(30)]
    assert printed[2::3] == [f"    0 (red) = {number + 1}" for number in range(30)]


def test_few_images_repeat_to_fill_a_batch(either, photos):
    names = ["blue", "green", "red", "blue"]
    printed = lines(classify(either, "nchw", "-b4", photos))
    assert printed[1:] == [line for name in names for line in image_lines(photos, name)]
    printed = lines(classify(either, "nchw", "-b4", photos / "red.png"))
    assert printed == ["Request 0, batch size 4", *image_lines(photos, "red") * 4]


@pytest.mark.parametrize("mode", ["http", "grpc"])
@pytest.mark.parametrize("model", ["nhwc", "deduced", "unbatched", "leading_one", "column", "FP16"])
def test_shapes_of_model(either, photos, model, mode):
    printed = lines(classify(either, model, "-c", "9", photos / "red.png", mode=mode))
    assert printed[2:] == ["    0 (red) = 200", "    1 (green) = 20", "    2 (blue) = 10"]


def test_labels_keep_their_colons_and_lose_their_power(either, photos):
    printed = lines(classify(either, "odd labels", "-c3", photos / "red.png", mode="grpc"))
    assert printed[2:] == ["    0 (a:b: c) = 200", r"    1 (\x1b[2Jé) = 20", "    2 (crlf) = 10"]


def test_model_name_is_escaped_in_a_url(server, photos):
    assert lines(classify(server, "odd labels", photos / "red.png"))[2] == "    0 (a:b: c) = 200"


@pytest.mark.parametrize(
    ("model", "style", "line"),
    [
        ("unlabelled", "1.12", "    0 () = 200"),
        ("unlabelled", "current", "    200.000000 (0)"),
        ("nchw", "current", "    200.000000 (0) = red"),
    ],
)
def test_styles(either, photos, model, style, line):
    assert lines(classify(either, model, "--output-style", style, photos / "red.png"))[2] == line


def test_long_names_and_several_paths(server, photos):
    flags = ["--model-name=versions", "--model-version", "1", "--batch-size=2", "--classes=1"]
    flags += ["--scaling=NONE", "--protocol=grpc", "--async", f"--url={server.grpc_url}"]
    result = run("whelk", "image_client", photos / "red.png", *flags, "--", photos / "blue.png")
    assert lines(result)[1:] == image_lines(photos, "red") + image_lines(photos, "blue")


def test_verbose_leaves_the_results_alone(server, photos):
    result = classify(server, "deduced", "-av", photos)
    assert result.stdout.splitlines() == lines(classify(server, "deduced", photos))
    assert f"input 'pixels' is FP32 [1,{HEIGHT},{WIDTH},3], NHWC" in result.stderr


def test_a_bare_onnx_file_needs_no_config(serve, tmp_path, photos):
    path = tmp_path / "bare.onnx"
    path.write_bytes(means("bare").onnx)
    server = serve(flags=[path], program="whelk")
    assert lines(classify(server, "bare", photos / "green.png"))[2] == "    1 () = 180"


# Pixels, as -p shows them, against Pillow


def as_pillow_sees(content, mode="RGB"):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert(mode).resize((WIDTH, HEIGHT), Image.BILINEAR), np.float64)


@pytest.fixture
def tensor_of(server, tmp_path):
    def dump(content, model="nhwc", *flags, dtype=np.float32):
        path = tmp_path / "picture.dat"
        path.write_bytes(content)
        lines(classify(server, model, *flags, "-p", tmp_path / "tensor", path))
        values = np.fromfile(tmp_path / "tensor", dtype)
        if model == "nhwc":
            return values.reshape(HEIGHT, WIDTH, 3)
        return values.reshape(-1, HEIGHT, WIDTH).transpose(1, 2, 0).squeeze()

    return dump


@pytest.mark.parametrize("variant", VARIANTS)
def test_pixels_are_pillows(tensor_of, variant):
    content = VARIANTS[variant]()
    np.testing.assert_allclose(tensor_of(content), as_pillow_sees(content), atol=1)
    # A JPEG's own luma is read, which Pillow recomputes from clipped colours.
    difference = abs(tensor_of(content, "grey") - as_pillow_sees(content, "L"))
    assert difference.mean() < 0.5 if variant.startswith("jpeg") else difference.max() <= 1


def test_16_bit_grey_is_scaled_not_clipped(tensor_of):
    grey = np.asarray(scene().convert("L"))
    content = saved(Image.fromarray(grey.astype(np.uint16) * 257), "PNG")
    np.testing.assert_array_equal(tensor_of(content, "grey"), grey)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("kind", "order"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")])
def test_pictures_are_turned_upright(tensor_of, kind, order, orientation):
    content = saved(scene(61, 43), kind, exif=exif(orientation, order))
    np.testing.assert_allclose(tensor_of(content, "nchw"), as_pillow_sees(content), atol=1)


@pytest.mark.parametrize("size", [(201, 139), (411, 403), (1603, 1201)])
@pytest.mark.parametrize("orientation", [1, 7])
def test_shrinking_in_the_decoder_keeps_the_picture(tensor_of, size, orientation):
    content = saved(scene(*size), "JPEG", quality=92, exif=exif(orientation))
    difference = abs(tensor_of(content) - as_pillow_sees(content))
    assert difference.mean() < 0.75
    assert difference.max() <= 5


@pytest.mark.parametrize(
    ("scaling", "formula"),
    [
        ("NONE", lambda x: x),
        ("INCEPTION", lambda x: x / 127.5 - 1),
        ("vgg", lambda x: x - (123, 117, 104)),
        ("ONE255", lambda x: x / 255),
        ("IMAGENET", lambda x: (x / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)),
    ],
)
def test_scalings(tensor_of, scaling, formula):
    tensor = tensor_of(saved(scene(), "PNG"), "nchw", "-s", scaling)
    np.testing.assert_allclose(tensor, formula(np.asarray(scene(), np.float64)), atol=1e-6)


@pytest.mark.parametrize("datatype", TYPES)
def test_data_types(tensor_of, datatype):
    pixels = np.asarray(scene(), np.float64)
    scaling, expected = {
        "F": ("INCEPTION", pixels / 127.5 - 1),
        "I": ("VGG", pixels - (123, 117, 104)),
        "U": ("NONE", pixels),
    }[datatype[0]]
    tensor = tensor_of(saved(scene(), "PNG"), datatype, "-s", scaling, dtype=DTYPES[datatype])
    np.testing.assert_array_equal(tensor, expected.astype(DTYPES[datatype]))


# Files and folders


def test_other_things_in_a_folder_are_skipped_with_a_note(server, photos):
    expected = lines(classify(server, "nchw", photos))
    (photos / "._red.png").write_bytes(b"\0\5\26\7")
    (photos / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
    (photos / "notes.txt").write_text("BMW, parked outside")
    (photos / "older.jpg").mkdir()
    os.mkfifo(photos / "pipe.png")
    result = classify(server, "nchw", f"{photos}/")
    assert (result.returncode, result.stdout.splitlines()) == (0, expected)
    assert result.stderr.splitlines() == [
        f"note: skipping '{photos}/._red.png': it is hidden",
        f"note: skipping '{photos}/Thumbs.db': it is not an image",
        f"note: skipping '{photos}/notes.txt': it is not an image",
        f"note: skipping '{photos}/older.jpg': it is a folder",
        f"note: skipping '{photos}/pipe.png': it is not a regular file",
    ]


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_image_is_named_and_the_others_run(server, photos, name):
    expected = lines(classify(server, "nchw", "-b2", photos))
    make, cause = BAD_FILES[name]
    (photos / name).write_bytes(make())
    result = classify(server, "nchw", "-b2", photos)
    assert (result.returncode, result.stdout.splitlines()) == (1, expected)
    named, summary = result.stderr.splitlines()
    assert named.startswith(f"error: unable to decode image '{photos / name}': ")
    assert cause in named
    assert "1 of the files could not be classified" in summary


def test_a_missing_file_and_an_empty_folder(server, tmp_path):
    assert "nowhere.jpg" in refusal(classify(server, "nchw", tmp_path / "nowhere.jpg"))
    assert "there is no JPEG or PNG image in" in refusal(classify(server, "nchw", tmp_path))


def test_file_names_stay_text(server, photos):
    name = os.fsdecode(b"a\nb\x1b[0m\xff\xc2\x9b\xe2\x80\xae%s \xe8\xb2\x9d.png")
    path = (photos / "red.png").rename(photos / name)
    shown = r"a\x0ab\x1b[0m\xff\xc2\x9b\xe2\x80\xae%s 貝.png"
    assert lines(classify(server, "nchw", path))[1] == f"Image '{photos}/{shown}':"


def test_a_full_disk_is_an_error(server, photos):
    command = [environment.program("image_client"), "-u", server.http_url, "-m", "nchw", photos]
    with open("/dev/full", "wb") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 1
    assert b"cannot write the results: No space left" in result.stderr
    assert "cannot write '/dev/full'" in refusal(classify(server, "nchw", "-p/dev/full", photos))


@pytest.mark.skipif(bool(environment.SANITIZE), reason="sanitizers hold on to freed memory")
def test_memory_does_not_grow_with_the_folder(server, tmp_path):
    content = saved(scene(), "JPEG")
    for number in range(150):
        (tmp_path / f"{number}.jpg").write_bytes(content)
    # The tensors come to 450 MB. The limit leaves room for the stacks and eight requests.
    command = ["sh", "-c", 'ulimit -d 100000 && exec "$@"', "sh"]
    command += [environment.program("image_client"), "-u", server.http_url, "-a", "-m", "any_size"]
    command += ["--size=500x500", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert len(lines(result)) == 150 * 3


# Mistakes


@pytest.mark.parametrize("mode", ["http", "grpc"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet"], "Request for unknown model: 'resnet' is not found"),
        (["versions", "-x", "3"], "'versions' version 3 is not found"),
        (["nchw", "-b", "5"], "expecting batch size <= 4, its max_batch_size; got -b 5"),
        (["unbatched", "-b", "2"], "does not support batching"),
        (["any_size"], "it takes any width; choose one, as with --size 224x224"),
        (["nchw", "--size=9x9"], f"its width is {WIDTH}, but --size gives 9"),
        (["five_channels"], f"is FP32 [-1,5,{HEIGHT},{WIDTH}]: expecting 1 or 3 channels"),
        (["UINT8", "-s", "INCEPTION"], "which UINT8 cannot hold"),
    ],
)
def test_models_that_do_not_suit(either, photos, mode, arguments, message):
    assert message in refusal(classify(either, *arguments, photos, mode=mode))


def test_the_other_protocols_port(either, photos):
    line = refusal(run("image_client", "-m", "nchw", "-u", either.grpc_url, photos))
    assert "gRPC" in line
    assert "HTTP port" in line
    line = refusal(run("image_client", "-m", "nchw", "-igrpc", "-u", either.http_url, photos))
    assert "does not answer in gRPC" in line


@pytest.fixture
def idle_socket():
    """Bound, so that nobody else can listen there."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


def url_of(bound):
    return f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Connection refused; is the server running"),
        (["-m", ""], "-m flag must be specified"),
        (["-b", "0"], "--batch-size: expected 1 to"),
        (["-c", "two"], "got 'two'"),
        (["-s", "CAFFE"], "expected one of NONE, INCEPTION, VGG"),
        (["-i", "ftp"], "expected http|grpc"),
        (["--streaming"], "add -i grpc"),
        (["--clases=2"], "did you mean '--classes'?"),
        (["-z"], "unrecognized option '-z'"),
        (["-c"], "option '-c' requires an argument"),
        (["--size=224"], "such as 224x224"),
        (["-H", "token"], "expected NAME:VALUE"),
        (["-H", "a b:c"], "not a valid header name"),
        (["-H", "a:b\r\nc:d"], "has a control character"),
        (["-H", "Content-Length:1"], "the client's own"),
        (["-u", "127.0.0.1:99999"], "expected a URL such as localhost:8000"),
        (["-i", "grpc", "-u", ""], "expected a URL such as localhost:8001"),
    ],
)
def test_command_line_mistakes(idle_socket, arguments, message):
    result = run("image_client", "-u", url_of(idle_socket), "-m", "m", "a.jpg", *arguments)
    assert message in refusal(result)


def test_help_lists_the_flags():
    printed = "\n".join(lines(run("image_client", "-h")))
    for flag in ("-m  --model-name=NAME", "--streaming", "-p  --dump=FILE"):
        assert flag in printed


# Other servers


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_silent_server_times_out(idle_socket, protocol):
    idle_socket.listen()
    url = url_of(idle_socket)
    result = run("image_client", "-m", "m", "-i", protocol, "-u", url, "--timeout=1", "a.jpg")
    assert f"no reply from {url} within the time-out of 1 s" in refusal(result)


@contextlib.contextmanager
def proxy(server, on_infer):
    """Serves under /prefix, in one-byte chunks, on a new connection each time."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            seen.append(self.headers)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            key = "Inference-Header-Content-Length"
            headers = {key: self.headers[key]} if body else None
            reply = server.request(self.command, self.path.removeprefix("/prefix"), body, headers)
            self.close_connection = True
            if body and on_infer:
                self.wfile.write(on_infer)
                return
            self.send_response(reply.status)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            if body:
                self.send_header(key.lower(), reply.headers[key])
            self.end_headers()
            self.wfile.write(b"".join(b"1\r\n%c\r\n" % byte for byte in reply.body) + b"0\r\n\r\n")

        do_GET = do_POST = forward

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        thread = threading.Thread(target=listener.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"http://{url_of(listener.socket)}/prefix/", seen
        finally:
            listener.shutdown()
            thread.join()


def test_through_a_proxy_with_headers(server, photos):
    with proxy(server, None) as (url, seen):
        headers = ["-H", "Authorization: Bearer a:b", "-H", "Host:models.example"]
        result = run("image_client", "-m", "nchw", "-a", "-u", url, *headers, photos)
    assert lines(result) == lines(classify(server, "nchw", photos))
    assert [(sent["Authorization"], sent.get_all("Host")) for sent in seen] == [
        ("Bearer a:b", ["models.example"])
    ] * 5


def reply_with(output, binary=b""):
    header = json.dumps({"outputs": [{"name": "scores", "shape": [1, 1], **output}]}).encode()
    head = b"HTTP/1.1 200 OK\r\nInference-Header-Content-Length: %d\r\n\r\n" % len(header)
    return head + header + binary


def sized(datatype, size):
    return {"datatype": datatype, "parameters": {"binary_data_size": size}}


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\n<h1>\ndown", r"HTTP status 502: <h1>\x0adown"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", "ended before the reply did"),
        (reply_with(sized("BYTES", 9), b"\0" * 4), "goes beyond the body"),
        (reply_with(sized("BYTES", 4), b"\1\0\0\0"), "is BYTES [1,1] but has 4 bytes"),
        (reply_with(sized("BYTES", 5), b"\1\0\0\0x"), "expected a class as VALUE:INDEX:LABEL"),
        (reply_with(sized("FP32", 4), b"\0" * 4), "classification extension"),
        (reply_with({"datatype": "FP32", "data": [1]}), "came as JSON"),
    ],
)
def test_broken_replies(server, photos, reply, message):
    with proxy(server, reply) as (url, _):
        result = run("image_client", "-m", "nchw", "-a", "-u", url, photos)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("mode", "abort"), [("grpc-async", True), ("grpc-streaming", True), ("grpc-streaming", False)]
)
def test_grpc_metadata_and_a_failing_inference(server, photos, mode, abort):
    tokens = []

    class Failing(service_pb2_grpc.GRPCInferenceServiceServicer):
        def ModelMetadata(self, request, _):
            return server.stub.ModelMetadata(request)

        def ModelConfig(self, request, _):
            return server.stub.ModelConfig(request)

        def ModelInfer(self, _, context):
            tokens.append(dict(context.invocation_metadata())["x-token"])
            if abort:
                context.abort(grpc.StatusCode.INTERNAL, "100% brûlé")

        def ModelStreamInfer(self, requests, context):
            for request in requests:
                self.ModelInfer(request, context)
                yield service_pb2.ModelStreamInferResponse(error_message="100% brûlé")

    with ThreadPoolExecutor(4) as pool:
        mock = grpc.server(pool)
        service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(Failing(), mock)
        url = f"127.0.0.1:{mock.add_insecure_port('127.0.0.1:0')}"
        mock.start()
        try:
            result = run("image_client", *MODES[mode], "-mnchw", "-u", url, "-HX-Token:7", photos)
        finally:
            mock.stop(0).wait(PATIENCE_S)
    assert refusal(result).endswith(f"request 0, which starts with '{photos}/blue.png': 100% brûlé")
    assert set(tokens) == {"7"}
