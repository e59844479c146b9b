"""A Python model's own metrics: histograms, and how long a series lasts."""

import pytest

from harness import probes
from harness.probes import ask, value
from harness.waiting import wait_until

COUNTING = """
    def initialize(self, args):
        self.family = MetricFamily("served", "Requests", MetricFamily.COUNTER)
        self.served = self.family.Metric({"model": args["model_name"]})
        self.served.increment(1)

    def execute(self, requests):
        return [finish(reply(self, request)) for request in requests]
"""


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(probes.model(body=COUNTING))


def samples(server, prefix):
    return [
        (sample.name, sample.labels, sample.value)
        for family in server.metric_families()
        for sample in family.samples
        if sample.name.startswith(prefix)
    ]


def family(name, kind):
    return f"f = self.{name} = MetricFamily('{name}', 'About', MetricFamily.{kind}); "


def test_histogram(server):
    code = "m = f.Metric(buckets=[1, 2.5]); [m.observe(v) for v in (0.5, 1, 2, 9)]"
    value(server, family("sizes", "HISTOGRAM") + code)
    assert sorted(samples(server, "sizes"), key=lambda sample: (sample[0], sample[2])) == [
        ("sizes_bucket", {"le": "1"}, 2),
        ("sizes_bucket", {"le": "2.5"}, 3),
        ("sizes_bucket", {"le": "+Inf"}, 4),
        ("sizes_count", {}, 4),
        ("sizes_sum", {}, 12.5),
    ]


def test_a_label_stays_text(server):
    labels = {"who": 'a"} 1\nforged{b="\\ é'}
    value(server, family("level", "GAUGE") + f"f.Metric({labels}).set(-2)")
    assert samples(server, "level") == [("level", labels, -2)]
    assert samples(server, "forged") == []


@pytest.mark.parametrize(
    ("kind", "code", "words"),
    [
        ("HISTOGRAM", "f.Metric()", "Missing required buckets"),
        ("HISTOGRAM", "f.Metric(buckets=(1, 2))", "Buckets must be a list"),
        ("HISTOGRAM", "f.Metric(buckets=[[1]])", "each bucket must be a number, not list"),
        ("HISTOGRAM", "f.Metric(buckets=[2, 1])", "must be strictly sorted"),
        ("HISTOGRAM", "f.Metric(buckets=[1]).value()", "HISTOGRAM does not support Value"),
        ("GAUGE", "f.Metric(buckets=[1])", "Unexpected buckets found"),
        ("GAUGE", "f.Metric().observe(1)", "GAUGE does not support Observe"),
        ("GAUGE", "f.Metric({'a': 1})", "the value of label 'a' must be a str, not int"),
        ("GAUGE", "f.Metric({'a': 'b\\0c'})", "label 'a' must be UTF-8 text without NUL"),
        ("GAUGE", "f.Metric({'a b': 'c'})", "'a b'"),
        ("COUNTER", "f.Metric().set(1)", "COUNTER does not support Set"),
        ("COUNTER", "f.Metric().increment(-1)", "can only grow"),
        ("COUNTER", "MetricFamily('a b', '', f.GAUGE)", "'a b'"),
        ("COUNTER", "MetricFamily('served', '', f.GAUGE)", "clashes with the counter 'served'"),
    ],
)
def test_refusals(server, kind, code, words):
    outcome = ask(server, family(f"odd_{kind}", kind) + code)
    assert outcome.startswith(probes.RAISED)
    assert words in outcome


def test_a_series_ends_with_its_family(server):
    value(server, family("brief", "GAUGE") + "f.Metric().set(1)")
    assert samples(server, "brief") == [("brief", {}, 1)]
    value(server, "del self.brief; gc.collect()")
    assert samples(server, "brief") == []


@pytest.mark.slow
def test_instances_share_a_series_until_the_last_has_gone(serve):
    pair = probes.model("pair", COUNTING, config="instance_group [{ count: 2 kind: KIND_CPU }]")
    server = serve(pair, flags=["--model-control-mode=explicit", "--load-model=pair"])
    assert value(server, "self.served.value()", model="pair") == 2
    assert server.infer("pair", probes.body("os._exit(1)")).status != 200
    server.wait_for_metric(3, "served", model="pair")  # once the new worker has counted itself
    assert server.post("/v2/repository/models/pair/unload").status == 200
    wait_until(lambda: not samples(server, "served"), "the series to end")
    assert server.post("/v2/repository/models/pair/load").status == 200
    assert server.metric("served", model="pair") == 2


def test_a_series_of_one_worker_ends_with_it(server):
    value(server, family("mortal", "GAUGE") + "f.Metric().set(1); self.served.increment(10)")
    assert server.infer("probe", probes.body("os._exit(1)")).status != 200
    wait_until(lambda: not samples(server, "mortal"), "the series to end")
    assert value(server, "self.served.value()") == 1
