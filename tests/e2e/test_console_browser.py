"""The console in a real browser. Each tab must also stay free of errors and ask no other server."""

import itertools
import json
import re
import subprocess
import time
from urllib.parse import quote, urlencode

import numpy as np
import pytest
from PIL import Image

from harness import environment, models, wire
from harness.browser import Browser
from harness.credentials import hang_up, key, write_keys
from harness.models import Tensor, node
from harness.waiting import wait_until

# A folder's name has no slash.
NAME = '<img src=x onerror="document.title=1"> &amp; #?%'
TENSOR = "<b onclick=alert(1)>in</b>"
LABELS = ("<script>alert(1)</script>", "<i>a:b</i>", "&lt;plain&gt;")
MARKUP = "main :is(img, script, b, i), nav :is(img, script, b, i)"
SCALINGS = ("INCEPTION", "IMAGENET", "ONE255", "VGG", "NONE")

HIDE = """(hidden) => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""
# Playwright is not shown a body that is a Blob.
WATCH = """() => {
    const original = fetch;
    window.sentTensor = new Promise((resolve) => window.fetch = (address, options) => {
        if (options.body) {
            window.fetch = original;
            const data = options.body.slice(options.headers["Inference-Header-Content-Length"]);
            resolve(data.arrayBuffer().then((bytes) => [...new Uint8Array(bytes)]));
        }
        return original(address, options);
    });
}"""
DROP = """(target, bytes) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "<i>dropped.png"));
    target.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
# After a reading from each letter's server: whether there seem to be several, and the rate.
READ_FROM = """async (servers) => {
    const activity = new (await import("./activity.js")).Activity();
    const model = {name: "a", load_ns: 1, failures: 0, latencies: [], batches: []};
    return [...servers].map((server, i) => {
        const successes = 1000 * server.charCodeAt() + 7 * i;
        activity.record({server, clock_ns: 1e9 * (i + 1), models: [{...model, successes}]});
        const [rate] = activity.rates().values();
        return [activity.isOfSeveralServers, rate ? Math.round(rate) : null];
    });
}"""
ARE_SCORES = """async (shapes) => {
    const { isScores } = await import("./request.js");
    return shapes.map((shape) => isScores({datatype: "FP32", shape}));
}"""


def link(model):
    return "/ui/#" + urlencode({"model": model})


def marked():
    """Gives its input back as the scores of LABELS."""
    scores = Tensor("OUTPUT0", "FP32", (3,), 'label_filename: "labels.txt"')
    nodes = [models.helper.make_node("Identity", [TENSOR], ["OUTPUT0"])]
    model = models.onnx_model(NAME, nodes, [Tensor(TENSOR, "FP32", (3,))], [scores])
    model.files["labels.txt"] = "\n".join(LABELS)
    return model


def chain():
    ends = [Tensor(TENSOR, "FP32", (3,))], [Tensor("OUTPUT0", "FP32", (3,))]
    text = models.config_text("", 0, *ends).replace('backend: ""', 'platform: "ensemble"')
    steps = [(TENSOR, "<i>between"), ("<i>between", "OUTPUT0")]
    text += "ensemble_scheduling {"
    for source, target in steps:
        text += f"""step {{ model_name: {json.dumps(NAME)} model_version: -1
            input_map {{ key: "{TENSOR}" value: "{source}" }}
            output_map {{ key: "OUTPUT0" value: "{target}" }} }}"""
    return models.Model("chain", text + "}", {"1/.keep": b""})


def colours():
    """Scores an image by the means of its red, green and blue."""
    model = models.onnx_model(
        "colours",
        [node("ReduceMean", "INPUT0", "OUTPUT0", axes=[2, 3], keepdims=0)],
        [Tensor("INPUT0", "FP32", (3, 12, 16))],
        [Tensor("OUTPUT0", "FP32", (3,), 'label_filename: "labels.txt"')],
        max_batch_size=4,
    )
    model.files["labels.txt"] = "red\ngreen\nblue\n"
    return model


@pytest.fixture(scope="module")
def browser():
    opened = Browser()
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(
        marked(),
        chain(),
        colours(),
        models.add_sub(),
        models.copier("broken", config='<script>alert("config")</script>'),
        models.copier("bytes", "BYTES", (1,)),
        models.copier("floats", "FP32"),
        models.copier("halves", "FP16", (12, 16, 3)),
        models.copier("wide", "INT64"),
        flags=["--exit-on-error=false"],
    )


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    path = tmp_path_factory.mktemp("pictures") / "green.png"
    highest = np.array([100, 256, 30])
    pixels = np.random.default_rng(1).integers(0, highest, (12, 16, 3)).astype(np.uint8)
    Image.fromarray(pixels).save(path)
    return path


def sent_tensor(tab, action):
    """The binary data of the inference that an action sends."""
    tab.page.evaluate(WATCH)
    action()
    return bytes(tab.page.evaluate("sentTensor"))


def enter(tab, label, value):
    tab.page.get_by_label(label).fill(value)
    tab.page.keyboard.press("Enter")


def wind(tab):
    """Lets a second pass in the page, once no reading is under way that could time out in it."""
    for request in [each for each in tab.requests if "/whelk/" in each.url][-4:]:
        request.response()
    tab.page.clock.run_for(1000)


def test_markup_stays_text(browser, server):
    with browser.tab(server, "/ui") as tab:
        tab.expect("#models .name").to_contain_text([NAME, "add_sub", "broken"])
        tab.expect(".problem pre").to_contain_text('<script>alert("config")</script>')
        tab.expect(MARKUP).to_have_count(0)

        tab["#models a"].first.click()
        tab.expect("#heading").to_have_text(NAME)
        tab.expect("#facts").to_contain_text(re.compile(r"version 1 · ONNX Runtime .* · \d . CPU"))
        tab.expect(".tensors td").to_contain_text([TENSOR, "FP32 [3]"])
        tab["textarea"].fill(tab["textarea"].input_value().replace("0, 0, 0", "1, 3, 2"))
        tab.press("Send")
        tab.expect(".classes .label").to_have_text([LABELS[1], LABELS[2], LABELS[0]])
        tab.expect(MARKUP).to_have_count(0)

        tab["textarea"].fill(json.dumps({"inputs": [wire.tensor("<i>no", "FP32", [1], [0])]}))
        tab.press("Send")
        tab.expect("#answer .bad").to_contain_text("<i>no")

        tab.page.goto(tab.origin + link("chain"))
        tab.expect(".graph .edge text").to_have_text(["<i>between"])
        tab.expect(".graph .step title").to_have_text([NAME, NAME])
        tab.expect(".graph .edge title").to_have_text([TENSOR, "<i>between", "OUTPUT0"])
        tab.expect(MARKUP).to_have_count(0)
        tab[".graph .step"].first.click()
        tab.expect("#heading").to_have_text(NAME)
        assert tab.page.title() == f"{NAME} · whelk"
        assert f"/v2/models/{quote(NAME, safe='')}/versions/1/infer" in tab.paths


def test_figures_are_true_or_absent(browser, server, serve):
    with browser.tab(server, link("floats")) as tab:
        values = "16777216, 12345678, 1.0000001, 0.1, 3.4028235e+38, NaN"
        request = json.dumps({"inputs": [wire.tensor("INPUT0", "FP32", [6], [0])]})
        tab["textarea"].fill(request.replace("[0]", f"[{values}]"))
        tab.press("Send")
        tab.expect(".output pre").to_have_text(values)

        vectors, others = [[9], [-1, 9], [1, 9, 1, 1]], [[-1, 3, -1, -1], [1, -1, 4], [2, 9]]
        assert tab.page.evaluate(ARE_SCORES, vectors + others) == [True] * 3 + [False] * 3

        fresh, steady, several = [False, None], [False, 7], [True, None]
        assert tab.page.evaluate(READ_FROM, "aabb") == [fresh, steady, fresh, steady]
        readings = tab.page.evaluate(READ_FROM, "ab" + "a" * 40)
        assert (readings[:4], readings[-1]) == ([fresh, fresh, several, several], steady)

        replicas = [server, serve(models.copier("floats", "FP32"))]
        assert replicas[1].infer("floats", wire.inputs(INPUT0=np.float32([1]))).status == 200
        turns = itertools.cycle(replicas)
        path = "/whelk/v1/activity"
        tab.page.route(f"**{path}", lambda route: route.fulfill(body=next(turns).get(path).body))
        wait_until(lambda: wind(tab) or tab["#no-activity"].is_visible(), "the notice")
        tab.expect("#no-activity").to_contain_text("several servers")
        tab.expect("#charts").to_be_hidden()
        tab.page.unroute_all(behavior="wait")


def test_two_secrets_of_one_header_and_a_step_in_another_namespace(browser, serve, tmp_path):
    flags = ["--model-namespacing=true"]
    for name, model in (("a", chain()), ("b", marked())):
        flags.append(f"--model-repository={models.repository(tmp_path / name, model)}")
    flags.append("--http-restricted-api=model-repository,metadata:x-secret=one")
    flags.append("--http-restricted-api=model-config:x-secret=two")
    with browser.tab(serve(flags=flags), link("chain")) as tab:
        tab.expect("#details .bad").to_contain_text("restricted")
        enter(tab, "x-secret", "one")
        tab.expect("#credentials").to_contain_text("did not accept that for model-config")
        enter(tab, "x-secret", "two")
        tab[".graph .step"].first.click()
        tab.expect("#heading").to_have_text(NAME)
        tab.expect("#facts").to_contain_text(str(tmp_path / "b"))
        tab.expect(".tensors td").to_contain_text([TENSOR])
        tab.expect("#credentials form").to_have_count(0)


@pytest.mark.slow
def test_json_by_keyboard_and_then_traffic(browser, server):
    with browser.tab(server) as tab:
        tab.expect("#count").to_have_text("9 models")
        tab.page.keyboard.type("/wid")
        tab.expect("#count").to_have_text("1 of 9 models")
        tab.page.keyboard.press("ArrowDown")
        tab.page.keyboard.press("Enter")
        tab["textarea"].press("Control+Enter")
        tab.expect(".output pre").to_have_text("0")
        filled = {"name": "INPUT0", "datatype": "INT64", "shape": [2], "data_fill": 2**63 - 1}
        tab["textarea"].fill(json.dumps({"inputs": [filled]}))
        tab["textarea"].press("Control+Enter")
        tab.expect(".output pre").to_have_text(f"{2**63 - 1}, {2**63 - 1}")

        # With the page's clock stopped, it reads only when told to, and forgets nothing meanwhile.
        def reads(selector, text):
            wind(tab)
            return tab[selector].first.text_content() == text

        tab.page.goto(tab.origin + link("add_sub"))
        tab.page.clock.pause_at(time.time() + 3600)
        wait_until(lambda: reads("#throughput dd", "0"), "two readings")
        for rows in (2, 2, 8):
            assert server.infer("add_sub", wire.add_sub_request(rows)).status == 200
        wait_until(lambda: reads("#batches dd", "4"), "the mean size")
        tab.expect("#batches title").to_contain_text(["Size 2: 2 exec", "Size 8: 1 exec"])
        tab.expect("#latency dd").to_have_text([re.compile(r"^[\d.]+ [µm]?s$")] * 3)
        tab.expect("#throughput dd >> nth=0").to_have_text(re.compile("[1-9]"))


@pytest.mark.slow
def test_an_image_is_sent_as_image_client_sends_it(browser, server, picture, tmp_path):
    def expected(model, scaling, dtype):
        dump = tmp_path / "tensor"
        command = [environment.program("image_client"), "-u", server.http_url, "-m", model]
        command += ["-s", scaling, "-p", dump, picture]
        subprocess.run(command, env=environment.variables(), capture_output=True, check=True)
        return np.fromfile(dump, dtype)

    with browser.tab(server, link("colours"), viewport={"width": 375, "height": 700}) as tab:
        tab["input[type=file]"].set_input_files(picture)
        tab.expect(".classes .label").to_have_text(["green", "red", "blue"])
        for scaling in reversed(SCALINGS):
            sent = sent_tensor(tab, lambda: tab["#trial select"].select_option(scaling))  # noqa: B023
            wanted = expected("colours", scaling, np.float32)
            np.testing.assert_allclose(np.frombuffer(sent, np.float32), wanted, atol=1e-6)
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 375

        content = picture.read_bytes()
        tab.page.goto(tab.origin + link("halves"))
        tab.expect(".tensors").to_contain_text(["FP16"])
        sent = sent_tensor(tab, lambda: tab["#trial"].evaluate(DROP, list(content)))
        halves = (np.asarray(Image.open(picture)) / 127.5 - 1).astype(np.float16)
        np.testing.assert_array_equal(np.frombuffer(sent, np.float16), halves.ravel())
        tab["#trial"].evaluate(DROP, list(b"no image"))
        tab.expect("#answer .bad").to_contain_text("cannot read '<i>dropped.png'")

        tab.page.goto(tab.origin + link("bytes"))
        tab.expect(".tensors").to_contain_text(["BYTES"])
        sent = sent_tensor(tab, lambda: tab["#trial"].evaluate(DROP, list(content)))
        assert sent == wire.prefixed(content)


@pytest.mark.slow
def test_keys_and_secrets(browser, serve, tmp_path):
    keys = write_keys(tmp_path / "keys", some="infer,read mine", caller="infer *")
    flags = [f"--api-keys={keys}", "--http-restricted-api=statistics:x-secret=pässword"]
    server = serve(models.copier("mine"), models.copier("theirs"), flags=flags)

    with browser.tab(server) as tab:
        enter(tab, "API key", key("wrong"))
        tab.expect("#credentials").to_contain_text("did not accept")
        tab.expect("#panes").to_be_hidden()
        enter(tab, "API key", key("some"))
        tab.expect("#models .name").to_have_text(["mine"])
        tab.expect("#charts").to_be_hidden()
        enter(tab, "x-secret", "pässword")
        tab.expect("#charts").to_be_visible()

        tab.page.reload()
        tab.expect("#charts").to_be_visible()
        assert "theirs" not in tab.page.content()
        assert tab.page.context.storage_state() == {"cookies": [], "origins": []}
        assert "sesame" not in "".join(tab.paths)
        told = {request.url for request in tab.requests if "x-secret" in request.headers}
        assert told == {f"{tab.origin}/whelk/v1/activity"}

        write_keys(keys, caller="infer *")
        hang_up(server)
        tab.expect("#panes").to_be_hidden()
        assert "mine" not in tab.page.content()
        enter(tab, "API key", key("caller"))
        tab.expect("#no-list").to_contain_text("role 'read'")
        enter(tab, "A model's name", "theirs")
        tab.press("Send")
        tab.expect(".output pre").to_have_text("0")

        tab.press("Forget keys")
        tab.expect("#credentials").to_contain_text("API key")
        assert tab.page.evaluate("sessionStorage.length") == 0


@pytest.mark.slow
def test_thousands_on_demand_and_then_an_outage(browser, serve, tmp_path):
    repository = models.repository(tmp_path / "many", models.copier("first"))
    for number in range(2000):
        (repository / f"m{number:04}").symlink_to("first")
    server = serve(flags=[f"--model-repository={repository}", "--model-control-mode=on-demand"])

    def loads():
        return server.metric("whelk_model_demand_loads_total")

    with browser.tab(server) as tab:
        tab.expect("#count").to_have_text("2,001 models")
        tab.expect("#models li").to_have_count(100)
        tab["#filter"].fill("1234")
        tab["#filter"].press("Enter")
        tab.expect("#state").to_have_text("not loaded")
        assert not [path for path in tab.paths if path.startswith("/v2")]
        assert loads() == 0
        with tab.page.expect_request("**/versions/1/config"):  # the last that the load leads to
            tab.press("Load it")
        tab.expect("#state").to_have_text("ready")
        tab.expect("textarea").to_be_visible()
        assert loads() == 1

        # The page's own clock runs for a minute while it is hidden.
        barrier = "fetch('../v2').then((reply) => reply.text())"
        tab.page.evaluate(HIDE, True)
        tab.page.evaluate(barrier)
        before = len(tab.requests)
        tab.page.clock.run_for(60_000)
        tab.page.evaluate(barrier)
        assert tab.paths[before:] == ["/v2"]

        server.stop()
        tab.page.evaluate(HIDE, False)
        tab.expect("#outage").to_contain_text("cannot be reached")
        tab.expect("#health").to_have_text("unreachable")
