"""The image_preprocess backend and ensemble_image_client, in whelk and in real Triton."""

import io
import pickle
import struct
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc
from PIL import Image, ImageOps
from tritonclient.utils import InferenceServerException

from harness.ensembles import ensemble, step
from harness.models import DTYPES, Model, Tensor, config_text, node, onnx_model, repository
from harness.pictures import BAD_FILES, VARIANTS, chunk, exif, png, saved, scene
from harness.server import run
from scripts import pypi

W, H = 37, 22
FILE = Tensor("INPUT", "BYTES", (1,))
V1_NAME = "image_preprocess_nchw_3x224x224_inception"
V1_CONFIG = """
platform: "custom"
default_model_filename: "libimagepreprocess.so"
max_batch_size: 128
input [ { name: "INPUT" data_type: TYPE_STRING dims: [ 1 ] } ]
output [ { name: "OUTPUT" data_type: TYPE_FP32 dims: [ 3, 224, 224 ] } ]
parameters [
  { key: "format" value: { string_value: "NCHW" } },
  { key: "scaling" value: { string_value: "INCEPTION" } }
]
"""
SCALINGS = {
    "NONE": (1, (0, 0, 0), 0),
    "INCEPTION": (128, (1, 1, 1), 1),
    "VGG": (1, (104, 117, 123), 128),
    "ONE255": (255, (0, 0, 0), 0),
}
V1_TYPES = ("UINT8", "INT8", "UINT16", "INT16", "INT32", "FP32", "FP64")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
COLOURS = {"red": (200, 20, 10), "green": (20, 180, 10), "blue": (10, 20, 160)}
SIZES = [(W, H), (2 * W, 2 * H), (1, 1), (5, 3), (300, 7), (2, 77), (211, 333), (640, 481)]


def preprocessor(name, dims=(H, W, 3), datatype="FP32", *, batch=8, file=FILE, more="", **given):
    for key, value in given.items():
        more += f'\nparameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
    text = config_text("image_preprocess", batch, [file], [Tensor("OUTPUT", datatype, dims)], more)
    return Model(name, text, {"1/.keep": b""})


def classifier(name, first_step="planar", batch=2):
    steps = [step(first_step, "INPUT=INPUT", "OUTPUT=x"), step("means", "x=x", "y=OUTPUT")]
    return ensemble(name, [FILE], [Tensor("OUTPUT", "FP32", (3,))], *steps, max_batch_size=batch)


def common_models():
    means = onnx_model(
        "means",
        [node("ReduceMean", "x", "y", axes=[2, 3], keepdims=0)],
        [Tensor("x", "FP32", (3, -1, -1))],
        [Tensor("y", "FP32", (3,), 'label_filename: "labels.txt"')],
        max_batch_size=8,
    )
    means.files["labels.txt"] = "".join(f"{label}\n" for label in COLOURS)
    together = "dynamic_batching { preferred_batch_size: 5 max_queue_delay_microseconds: 60000000 }"
    return [
        means,
        preprocessor("plain"),
        preprocessor("planar", (3, H, W)),
        preprocessor("together", more=together),
        preprocessor("unbatched", batch=0),
        preprocessor("as_numbers", file=Tensor("INPUT", "UINT8", (-1,))),
        Model("named", V1_CONFIG + 'backend: "image_preprocess"', {"1/.keep": b""}),
        classifier("preprocess_inception_ensemble"),
    ]


@pytest.fixture(scope="module")
def server(serve_module):
    torchvision = {"scaling": "ONE255", "mean": ",".join(map(str, MEAN)), "std": list(STD)}
    return serve_module(
        *common_models(),
        Model(V1_NAME, V1_CONFIG, {"1/.keep": b""}),
        Model("with_library", V1_CONFIG, {"1/libimagepreprocess.so": b"never opened"}),
        classifier("preprocess_resnet50_ensemble", V1_NAME, batch=8),
        preprocessor("grey", (H, W, 1)),
        preprocessor("smooth", resize="antialias", alpha="white"),
        preprocessor("cropped", resize="antialias", center_crop="true"),
        preprocessor("framed", resize="antialias", shorter_side=45),
        preprocessor("framed_linear", shorter_side=45),
        preprocessor("normalised", (3, H, W), **torchvision),
        preprocessor("bgr", channel_order="BGR", mean="1 2 3", std=2),
        preprocessor("half", datatype="FP16", scaling="IMAGENET"),
        preprocessor("limited", max_pixels=600, colour="yes"),
        *(preprocessor(f"{s}_{t}", datatype=t, scaling=s) for s in SCALINGS for t in V1_TYPES),
        *(preprocessor(f"{s}_grey", (1, H, W), scaling=s) for s in SCALINGS),
    )


@pytest.fixture(scope="module")
def triton(serve_module):
    return serve_module(*common_models(), program="triton")


@pytest.fixture(scope="module", params=["server", "triton"])
def either(request):
    return request.getfixturevalue(request.param)


def infer(server, model, array):
    datatype = "BYTES" if array.dtype == object else "UINT8"
    given = tritonclient.grpc.InferInput("INPUT", array.shape, datatype)
    given.set_data_from_numpy(array)
    return server.grpc.infer(model, [given]).as_numpy("OUTPUT")


def convert(server, model, *files):
    return infer(server, model, np.array(files, object).reshape(-1, 1))


def failure(server, model, *files):
    with pytest.raises(InferenceServerException) as caught:
        convert(server, model, *files)
    return caught.value.message()


def upright(content):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(content)))


def samples(content):
    return np.asarray(upright(content).convert("RGBA"))[..., :3]


def noise(width, height):
    return Image.fromarray(np.random.default_rng(2).integers(0, 256, (height, width, 3), np.uint8))


def blend_matrix(before, after):
    """Each new pixel lies between two old ones, and takes from each by its nearness."""
    places = np.clip((np.arange(after) + 0.5) * before / after - 0.5, 0, before - 1)
    return np.maximum(1 - abs(places[:, None] - np.arange(before)), 0)


def linear(pixels, width=W, height=H):
    rows = np.tensordot(blend_matrix(pixels.shape[0], height), pixels, 1)
    return blend_matrix(pixels.shape[1], width) @ rows


def assert_blended(tensor, expected):
    """OpenCV's weights have 11 bits, and it drops low bits twice before it rounds."""
    np.testing.assert_allclose(tensor, expected, rtol=0, atol=0.9)


# Pixels


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "PNG", "compress_level": 0},
        {"kind": "JPEG"},
        {"kind": "JPEG", "subsampling": 1},
        {"kind": "JPEG", "subsampling": 0, "restart_marker_rows": 1},
        {"kind": "JPEG", "progressive": True},
    ],
    ids=str,
)
def test_resizing_is_linear(server, options):
    files = [saved(noise(*size), **options) for size in SIZES]
    for tensor, content in zip(convert(server, "plain", *files), files, strict=True):
        assert_blended(tensor, linear(samples(content)))


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_kind_of_file(server, variant):
    content = VARIANTS[variant]()
    expected = linear(samples(content))
    assert_blended(convert(server, "plain", content)[0], expected)
    grey = expected @ (0.299, 0.587, 0.114)
    np.testing.assert_allclose(convert(server, "grey", content)[0, ..., 0], grey, atol=1.4)
    white = Image.new("RGBA", upright(content).size, "white")
    shown = Image.alpha_composite(white, upright(content).convert("RGBA")).convert("RGB")
    smooth = shown.resize((W, H), Image.BILINEAR)
    np.testing.assert_allclose(convert(server, "smooth", content)[0], smooth, atol=1)


def filtered_noise(width, height, colour_type, levels):
    """The compressed rows of a PNG, each under some filter. Few levels make Paeth's ties."""
    samples_per_pixel = {0: 1, 2: 3, 4: 2, 6: 4}[colour_type]
    rng = np.random.default_rng(3)
    rows = rng.integers(0, levels, (height, 1 + width * samples_per_pixel)) - levels // 2
    rows[:, 0] = rng.choice([0, 1, 2, 3, 4, 4, 4], height)
    return zlib.compress(rows.astype(np.uint8).tobytes(), 1)


def png_of(width, height, colour_type, *chunks):
    empty = png(width, height, 8, colour_type, [])
    return empty[:33] + b"".join(chunks) + empty[-12:]


@pytest.mark.parametrize("colour_type", [0, 2, 4, 6])
@pytest.mark.parametrize("levels", [5, 256])
def test_every_png_filter_is_undone_exactly(server, colour_type, levels):
    for size in [(W, H), (1, 9), (300, 250)]:
        data = filtered_noise(*size, colour_type, levels)
        pieces = [data[:1], b"", data[1:-2], data[-2:]]
        content = png_of(*size, colour_type, *(chunk(b"IDAT", piece) for piece in pieces))
        (tensor,) = convert(server, "plain", content)
        assert_blended(tensor, linear(samples(content)))
        # An empty IDAT after the stream's end is irregular, and so is read by libpng.
        irregular = content[:-12] + chunk(b"IDAT", b"") + content[-12:]
        np.testing.assert_array_equal(convert(server, "plain", irregular)[0], tensor)


def test_damage_behind_right_checksums_is_refused(server):
    rows = bytes(1 + W) * H
    whole = zlib.compress(rows)
    for chunks in [
        [chunk(b"IDAT", zlib.compress(rows[:-1]))],
        [chunk(b"IDAT", zlib.compress(b"\5" + rows[1:]))],
        [chunk(b"IDAT", whole[:5]), chunk(b"tEXt", b"a\0b"), chunk(b"IDAT", whole[5:])],
        [chunk(b"IDAT", whole), chunk(b"IHDR", b"")],
    ]:
        assert "PNG file is damaged" in failure(server, "plain", png_of(W, H, 0, *chunks))


def centre(pixels):
    top, left = (round((have - want) / 2) for have, want in zip(pixels.shape, (H, W), strict=False))
    return pixels[top : top + H, left : left + W]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(100, 61), (52, 131), (9, 8)])
def test_centre_crops_of_turned_pictures(server, size, orientation):
    content = saved(noise(*size), "JPEG", exif=exif(orientation))
    image = upright(content)
    framed = [45 * side // min(size) for side in image.size]
    least = max([W, W * image.height // image.width], [H * image.width // image.height, H], key=sum)
    for model, scaled in (("framed", framed), ("cropped", least)):
        expected = centre(np.asarray(image.resize(scaled, Image.BILINEAR)))
        np.testing.assert_allclose(convert(server, model, content)[0], expected, atol=1)
    expected = centre(linear(samples(content), *framed))
    assert_blended(convert(server, "framed_linear", content)[0], expected)


def test_a_large_photo_is_cropped_after_shrinking_in_the_decoder(server):
    content = saved(scene(803, 1001), "JPEG", quality=92)
    expected = centre(np.asarray(upright(content).resize((45, 56), Image.BILINEAR)))
    difference = abs(convert(server, "framed", content)[0] - expected)
    assert difference.mean() < 0.75
    assert difference.max() <= 5


@pytest.mark.parametrize("scaling", SCALINGS)
def test_scalings_are_those_of_triton_1(server, scaling):
    divisor, offsets, grey_offset = SCALINGS[scaling]
    pixels = np.asarray(noise(W, H), np.float64)
    for datatype in V1_TYPES:
        dtype = DTYPES[datatype]
        if datatype.startswith("FP"):
            expected = pixels / divisor - offsets
        else:
            limits = np.iinfo(dtype).min, np.iinfo(dtype).max
            expected = (np.rint(pixels.clip(*limits) / divisor) - offsets).clip(*limits)
        (tensor,) = convert(server, f"{scaling}_{datatype}", saved(noise(W, H), "PNG"))
        np.testing.assert_array_equal(tensor, expected.astype(dtype), strict=True)
    grey = noise(W, H).convert("L")
    expected = np.asarray(grey, np.float64) / divisor - grey_offset
    tensor = convert(server, f"{scaling}_grey", saved(grey, "PNG"))
    np.testing.assert_array_equal(tensor[0, 0], expected.astype(np.float32))


def test_mean_deviation_and_order_of_channels(server):
    content = saved(noise(W, H), "PNG")
    pixels = samples(content).astype(np.float64)
    expected = (pixels / 255 - MEAN) / STD
    tensor = convert(server, "normalised", content)[0]
    np.testing.assert_allclose(tensor, expected.transpose(2, 0, 1), atol=1e-6)
    np.testing.assert_allclose(convert(server, "half", content)[0], expected, atol=1e-3)
    expected = (pixels[..., ::-1] - (1, 2, 3)) / 2
    np.testing.assert_array_equal(convert(server, "bgr", content)[0], expected)
    turned = saved(noise(W, H).rotate(180), "PNG", exif=exif(3))
    np.testing.assert_array_equal(convert(server, "bgr", turned)[0], expected)


OPENCV = """
import pickle, sys, cv2, numpy as np
files, size, scalings, dtypes = pickle.load(sys.stdin.buffer)
pictures = [cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR) for file in files]
rgb = [cv2.resize(cv2.cvtColor(each, cv2.COLOR_BGR2RGB), size) for each in pictures]
grey = [cv2.resize(cv2.cvtColor(each, cv2.COLOR_BGR2GRAY), size) for each in pictures]
scaled = {}
for name, (divisor, offsets, _) in scalings.items():
    for datatype, dtype in dtypes.items():
        typed = rgb[0].clip(0, 127 if datatype == "INT8" else 255).astype(dtype)
        product = cv2.multiply(typed, (1 / divisor,) * 3 + (0,))
        scaled[f"{name}_{datatype}"] = cv2.subtract(product, (*offsets, 0)).tolist()
pickle.dump((np.array(rgb).tolist(), np.array(grey).tolist(), scaled), sys.stdout.buffer)
"""


@pytest.mark.slow
def test_real_opencv_gives_the_same(server):
    sizes = [*SIZES, *np.random.default_rng(3).integers(1, 900, (20, 2))]
    files = [saved(noise(*size), kind) for size in sizes for kind in ("PNG", "JPEG")]
    files += [VARIANTS[name]() for name in ("png-rgba", "png-palette-trns", "jpeg-grey")]
    exact = len(files)
    files += [saved(noise(90, 71), "JPEG", exif=exif(turn)) for turn in range(2, 9)]
    files.append(png(90, 71, 16, 2, (np.asarray(noise(90, 71)) * np.uint16(251)).astype(">u2")))
    dtypes = {datatype: np.dtype(DTYPES[datatype]).name for datatype in V1_TYPES}
    question = pickle.dumps((files, (W, H), SCALINGS, dtypes))
    command = [pypi.environment("opencv"), "-c", OPENCV]
    answer = subprocess.run(command, input=question, stdout=subprocess.PIPE, check=True).stdout
    rgb, grey, scaled = pickle.loads(answer)
    for n, (content, colours, greys) in enumerate(zip(files, rgb, grey, strict=True)):
        np.testing.assert_allclose(
            convert(server, "plain", content)[0], colours, 0, int(n >= exact)
        )
        np.testing.assert_allclose(convert(server, "grey", content)[0, ..., 0], greys, atol=1)
    for model, expected in scaled.items():
        np.testing.assert_allclose(convert(server, model, files[0])[0], expected, rtol=1e-15)


# Requests


def test_forms_of_request(either):
    files = [saved(scene(50 + n, 40), kind) for n, kind in enumerate(["JPEG", "PNG", "JPEG"])]
    expected = np.stack([linear(samples(content)) for content in files])
    assert_blended(convert(either, "plain", *files), expected)
    assert_blended(convert(either, "planar", *files), expected.transpose(0, 3, 1, 2))
    assert_blended(infer(either, "unbatched", np.array(files[:1], object)), expected[0])
    padded = [list(content.ljust(max(map(len, files)), b"\0")) for content in files]
    assert_blended(infer(either, "as_numbers", np.array(padded, np.uint8)), expected)


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_image_is_named_by_its_place(server, name):
    make, cause = BAD_FILES[name]
    good = saved(scene(), "JPEG")
    message = failure(server, "plain", good, make(), good)
    assert message.startswith("unable to preprocess image 2 of 3: ")
    assert cause in message
    assert_blended(convert(server, "plain", good)[0], linear(samples(good)))


def test_a_bad_image_spares_the_other_requests_of_its_batch(either):
    good = saved(scene(), "JPEG")
    convert(either, "plain", good)  # so that the threads share one client
    with ThreadPoolExecutor(3) as pool:
        requests = [[good, good], [good, good[:-60]], [good]]
        first, bad, last = (pool.submit(convert, either, "together", *files) for files in requests)
        assert "image 2 of 2: the JPEG file is truncated" in str(bad.exception())
        assert_blended(first.result()[1], linear(samples(good)))
        assert_blended(last.result()[0], linear(samples(good)))


def claiming(content, width, height):
    at = content.index(b"\xff\xc2") + 5
    return content[:at] + struct.pack(">HH", height, width) + content[at + 4 :]


def test_bombs_are_refused(server):
    progressive = saved(scene(), "JPEG", progressive=True)
    message = failure(server, "plain", claiming(progressive, 8193, 8192))
    assert "8193x8192 pixels, more than the limit of 67108864" in message
    assert "damaged" in failure(server, "plain", claiming(progressive, 2000, 2000))
    assert "a side may have 65535" in failure(server, "plain", png(65536, 1, 1, 0, []))

    # One pixel, and then far more to inflate.
    small = png(1, 1, 8, 0, [np.zeros(1, np.uint8)])
    endless = small[:33] + chunk(b"IDAT", zlib.compress(bytes(200_000), 0)) + small[-12:]
    assert "far more data than its pixels need" in failure(server, "plain", endless)

    assert convert(server, "limited", saved(scene(30, 20), "PNG")).shape == (1, H, W, 3)
    assert "more than the limit of 600" in failure(server, "limited", saved(scene(30, 21), "PNG"))


# Configs


@pytest.mark.parametrize("model", [V1_NAME, "with_library"])
def test_it_stands_in_for_the_library_of_triton_1(server, model):
    content = saved(scene(300, 260), "JPEG")
    expected = linear(samples(content), 224, 224).transpose(2, 0, 1)
    assert_blended((convert(server, model, content)[0] + 1) * 128, expected)
    config = server.get(f"/v2/models/{model}/config").json()
    assert (config["platform"], config["backend"]) == ("custom", "image_preprocess")
    assert server.get(f"/v2/models/{model}").json()["platform"] == "custom"
    assert f"'{model}': the image_preprocess backend stands in for libimagepre" in server.log


def test_the_old_config_with_a_backend_line_suits_both_servers(either):
    tensor = convert(either, "named", saved(Image.new("RGB", (9, 9), (192, 192, 192)), "PNG"))
    np.testing.assert_array_equal(tensor, np.full((1, 3, 224, 224), 0.5, np.float32), strict=True)


def test_what_is_not_honoured_is_logged(server):
    assert "model 'limited': parameter 'colour' has no effect" in server.log
    assert "'VGG_UINT8': scaling VGG gives values such as -104, which UINT8 cannot" in server.log


def test_mistaken_configs_say_what_to_do(tmp_path):
    mistakes = [
        (Model("a", V1_CONFIG.replace("imagepreprocess", "other")), "does not load 'libother.so'"),
        (Model("b", 'platform: "custom"'), "'libcustom.so', a library for Triton 1's custom API"),
        (Model("c", 'backend: "image_preprocess"'), "expected one input, such as TYPE_STRING [1]"),
        (preprocessor("d", file=Tensor("INPUT", "BYTES", (2,))), "is TYPE_STRING [2]; expected"),
        (preprocessor("e", (3, -1, -1)), "expected three fixed ones"),
        (preprocessor("f", format="NCHW"), f"in format NCHW is {H} channels; expected 1 or 3"),
        (preprocessor("g", datatype="BOOL"), "pixels need a numeric data type"),
        (preprocessor("h", scaling="CAFFE"), "unknown scaling 'CAFFE'; expected one of NONE"),
        (preprocessor("i", mean="1,2"), "'mean': expected one number or three"),
        (preprocessor("j", mean="1,2,3,4"), "got '1,2,3,4'"),
        (preprocessor("k", std="nan"), "got 'nan'"),
        (preprocessor("l", std="1,0,1"), "'std': expected numbers above 0"),
        (preprocessor("m", datatype="INT16", std=2), "such as 0.5, which INT16 cannot hold"),
        (preprocessor("n", resize="cubic"), "expected linear or antialias, got 'cubic'"),
        (preprocessor("o", shorter_side=30), f"needs a shorter side of {W} to 65535, not 30"),
        (preprocessor("p", shorter_side=50, center_crop="false"), "remove one of them"),
        (preprocessor("q", max_pixels=0), "'max_pixels': expected a whole number from 1"),
    ]
    for model, _ in mistakes:
        model.files["1/.keep"] = b""
    result = run("whelk", "check", repository(tmp_path / "m", *(model for model, _ in mistakes)))
    assert result.returncode == 1
    for _, message in mistakes:
        assert message in " ".join(result.stdout.split())


# ensemble_image_client


@pytest.fixture
def photos(tmp_path):
    for name, colour in COLOURS.items():
        Image.new("RGB", (70, 50), colour).save(tmp_path / f"{name}.png")
    return tmp_path


def classify(server, *arguments, protocol="http"):
    url = server.grpc_url if protocol == "grpc" else server.http_url
    return run("ensemble_image_client", "-i", protocol, "-u", url, *arguments)


def expected_lines(photos):
    return [
        line
        for index, name in ((2, "blue"), (1, "green"), (0, "red"))
        for line in (
            f"Image '{photos}/{name}.png':",
            f"    {index} ({name}) = {max(COLOURS[name])}",
        )
    ]


def test_the_client_prefers_the_ensemble_of_triton_1(server, photos):
    result = classify(server, "-c", "2", photos / "red.png")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == (
        f"Image '{photos}/red.png':\n    0 (red) = 0.5625\n    1 (green) = -0.84375\n"
    )


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_client_finds_todays_ensemble_and_sends_every_file(triton, photos, protocol):
    result = classify(triton, "-v", photos, protocol=protocol)
    assert (result.returncode, result.stdout.splitlines()) == (0, expected_lines(photos))
    assert "sending a batch of 2" in result.stderr
    assert "sending a batch of 1" in result.stderr


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_client_names_a_bad_file_and_the_others_run(either, photos, protocol):
    (photos / "cut.jpg").write_bytes(saved(scene(), "JPEG")[:-60])
    result = classify(either, "-m", "preprocess_inception_ensemble", photos, protocol=protocol)
    assert (result.returncode, result.stdout.splitlines()) == (1, expected_lines(photos))
    named, summary = result.stderr.splitlines()
    assert named.startswith(f"error: unable to classify '{photos}/cut.jpg': ")
    assert "the JPEG file is truncated" in named
    assert "1 of the files could not be classified" in summary


def test_mistakes_with_the_client(server, serve, photos):
    def complaint(*arguments, to=server):
        result = classify(to, *arguments)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    assert "image file or image folder must be specified" in complaint()
    assert "--classes: expected 1 to" in complaint("-c0", photos)
    assert "unrecognized option '-s'" in complaint("-s", "VGG", photos)
    assert "nowhere.jpg" in complaint(photos / "nowhere.jpg")
    assert "for a model that takes pixels, use image_client" in complaint("-mmeans", photos)
    assert "-p has no effect" in classify(server, "-p", "unused", photos).stderr
    neither = complaint(photos / "red.png", to=serve(preprocessor("plain")))
    for words in ("'preprocess_resnet50_ensemble'", "'preprocess_inception_ensemble'", "with -m"):
        assert words in neither
    assert "-c  --classes" in run("whelk", "ensemble_image_client", "--help").stdout
