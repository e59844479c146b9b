"""The console's files and its data, without a browser."""

import re

import numpy as np

from harness import environment, models, wire
from harness.credentials import bearer, write_keys
from harness.waiting import wait_until

PAGE = environment.ROOT / "src" / "console" / "page"
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg"}


def test_the_files_are_built_in_and_need_no_secret(serve):
    groups = "health,metadata,inference,model-config,model-repository,statistics"
    server = serve(models.copier(), flags=[f"--http-restricted-api={groups}:k=v"])
    for file in PAGE.iterdir():
        reply = server.get(f"/ui/{file.name}")
        assert (reply.status, reply.body) == (200, file.read_bytes())
        assert reply.headers["Content-Type"].startswith(TYPES[file.suffix])
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert not re.search(r"unsafe|\*|:", policy)
    assert server.get("/ui/").body == (PAGE / "index.html").read_bytes()
    moved = server.get("/ui")
    assert (moved.status, moved.headers["Location"]) == (302, "ui/")
    assert {server.get(f"/ui/{name}").status for name in ("..", "a/main.js", "%00", "main")} == {
        404
    }
    assert server.post("/ui/").status == 405
    assert server.get("/whelk/v1/activity").status == 403


def test_a_flag_turns_it_off(serve):
    server = serve(models.copier(), flags=["--allow-console=false"])
    for path in ("/ui", "/ui/", "/ui/main.js"):
        reply = server.get(path)
        assert reply.status == 404
        assert "--allow-console" in reply.error


def test_activity_has_the_totals_of_the_keys_busy_models(serve, tmp_path):
    keys = write_keys(tmp_path / "keys", all="infer,read *", some="read lookup,idle")
    server = serve(
        models.add_sub(), models.lookup(), models.copier("idle"), flags=[f"--api-keys={keys}"]
    )
    for rows in (1, 3, 3):
        assert server.infer("add_sub", wire.add_sub_request(rows), bearer("all")).status == 200
    assert server.infer("lookup", wire.inputs(INPUT0=np.array([9])), bearer("all")).status != 200

    def read(name):
        activity = server.get("/whelk/v1/activity", bearer(name)).json()
        assert activity["first_bound_ns"] == 10_000
        return {row["name"]: row for row in activity["models"]}

    def is_counted():
        rows = read("all")
        ended = [row["successes"] + row["failures"] for row in rows.values()]
        return ended == [3, 1] and rows["add_sub"]["batches"] == [[1, 1], [3, 2]]

    wait_until(is_counted, "the totals")
    sums, failed = read("all").values()
    assert (sums["successes"], sums["failures"], sum(sums["latencies"])) == (3, 0, 3)
    bounds = 10_000 * 2 ** np.arange(len(sums["latencies"]))
    assert sums["queue_ns"] <= sums["request_ns"] <= bounds @ sums["latencies"]
    assert (failed["successes"], failed["failures"], failed["latencies"]) == (0, 1, [])
    assert list(read("some")) == ["lookup"]
