"""NetDef models beside real Caffe2, which these tests install."""

import mmap
import platform
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from examples.quickstart import demos, hub
from harness import netdefs
from scripts import pypi
from scripts.shell import run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="Caffe2's wheel is for x86-64"),
]

ESPRESSO = 967
RESNET_WEIGHT_BYTES = 4 * 25_610_152


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """The hub's ResNet-50, asked about the photo, its mirror image and noise."""
    weights, folder = demos.CACHE / "downloads", tmp_path_factory.mktemp("resnet")
    try:
        for file in demos.RESNET_FILES:
            hub.fetch(demos.RESNET, demos.RESNET_REVISION, file, weights)
    except hub.HubError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")
    run([pypi.environment("models"), "-m", "examples.walkthrough.resnet_netdef", weights, folder])
    photo = Image.open(demos.HERE / "coffee.jpg").convert("RGB").resize((224, 224))
    pixels = np.asarray(photo).transpose(2, 0, 1) / 127.5 - 1
    noise = np.random.default_rng(0).uniform(-1, 1, pixels.shape)
    case = netdefs.Case(
        "resnet50",
        (folder / "init_model.netdef").read_bytes(),
        (folder / "model.netdef").read_bytes(),
        {"gpu_0/data": np.array([pixels, pixels[..., ::-1], noise], np.float32)},
        dict.fromkeys(["gpu_0/softmax", "gpu_0/pred"]),
    )
    netdefs.ask_caffe2([case])
    assert not case.error
    return case


def resident_bytes(server):
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_resnet_answers_as_in_caffe2_and_keeps_its_weights_once(serve, resnet):
    small = netdefs.load()["relu"].model()
    server = serve(small, resnet.model(max_batch_size=128, more="instance_group { count: 2 }"))
    assert resident_bytes(server) - resident_bytes(serve(small)) < 1.5 * RESNET_WEIGHT_BYTES
    assert resnet.outputs["gpu_0/softmax"][:2].argmax(1).tolist() == [ESPRESSO] * 2
    resnet.check(server)


def test_the_stored_cases_are_current():
    cases = runpy.run_path(str(netdefs.DATA / "make.py"))["cases"]()
    netdefs.ask_caffe2(cases)
    stored = netdefs.load()
    assert [case.name for case in cases] == list(stored)
    for case in cases:
        assert (case.init, case.net) == (stored[case.name].init, stored[case.name].net)
        for blob, answer in case.outputs.items():
            kept = stored[case.name].outputs[blob]
            is_real = answer.dtype.kind == "f"
            assert np.allclose(answer, kept, 0, 1e-5) if is_real else np.array_equal(answer, kept)


def random_window(number):
    """With 16 channels and an order of NCHW, the engine takes its blocked kernels."""
    pick = random.Random(number)
    kind = pick.choice(["Conv", "MaxPool", "AveragePool"])
    kernels = [pick.randint(1, 4) for _ in "hw"]
    is_pool, channels, padding = kind != "Conv", pick.choice([2, 16]), pick.randrange(4)
    arguments = {"kernels": kernels, "legacy_pad": padding, "order": pick.choice(["NCHW", "NHWC"])}
    sparse = not (is_pool and padding == 3)
    arguments["strides"] = [pick.randint(1, 4 if sparse else kernel) for kernel in kernels]
    if padding in (0, 3):
        arguments["pads"] = [pick.randrange(kernel) for kernel in kernels * 2]
    if kind == "AveragePool":
        arguments["count_include_pad"] = pick.randrange(2)

    def shaped(first, sizes):
        last = arguments["order"] == "NHWC"
        return (first, *sizes, channels) if last else (first, channels, *sizes)

    image = shaped(2, [pick.randint(4, 9) for _ in "hw"])
    weights = [] if is_pool else [shaped(channels, kernels), (channels,)]
    case = netdefs.single(f"window{number}", kind, image, *weights, **arguments)
    may_vary = padding != 2 or all(np.less_equal(arguments["strides"], kernels))
    return case, may_vary, (kind, image, arguments)


def test_random_windows_answer_as_in_caffe2(serve):
    drawn = [random_window(number) for number in range(600)]
    netdefs.ask_caffe2([case for case, _, _ in drawn])
    assert not [(how, case.error) for case, _, how in drawn if case.error]
    models = [case.model() for case, _, _ in drawn]
    models += [case.model(f"{case.name}v", varies=True) for case, varies, _ in drawn if varies]
    server = serve(*models)
    wrong = []
    for case, varies, how in drawn:
        for name in [case.name, f"{case.name}v"][: 1 + varies]:
            try:
                case.check(server, name)
            except AssertionError:
                wrong.append(f"{name} {how}")
    assert not wrong, "\n".join(wrong)
