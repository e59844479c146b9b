"""The same model.py files give the same replies on whelk and on real Triton."""

from harness import pymodels


def test_add_sub(serve):
    tensor = {"datatype": "INT32", "shape": [1, 16], "data": list(range(16))}
    body = {"inputs": [{"name": "INPUT0", **tensor}, {"name": "INPUT1", **tensor}]}
    ours, theirs = (
        serve(pymodels.add_sub(), program=program).infer("add_sub", body).json()
        for program in ("whelk", "triton")
    )
    for reply in (ours, theirs):
        reply["outputs"].sort(key=lambda output: output["name"])
    assert ours == theirs
    assert ours["outputs"][0]["data"] == list(range(0, 32, 2))
