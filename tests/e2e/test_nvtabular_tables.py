"""Tables that the saved workflows lack: large vocabularies, and joined tables of cuDF."""

import io
import pickle
import sys
import types

import numpy as np
import pytest

from harness import environment, workflows
from harness.workflows import Case, infer

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

SIZE = 40_000


def parquet(name, values):
    file = io.BytesIO()
    pq.write_table(pa.table({name: values}), file, row_group_size=SIZE // 3)
    return file.getvalue()


def test_every_value_of_a_large_vocabulary_is_found_and_no_other(serve):
    random = np.random.default_rng(6)
    numbers = random.permutation(np.unique(random.integers(-(2**63), 2**63, 2 * SIZE)))
    columns = {
        "id": numbers,
        "small": random.permutation(np.arange(-SIZE, SIZE, dtype=np.int32)),
        "word": np.array([f"{n:x}ü{'.' * (n % 40)}".encode() for n in numbers.tolist()], object),
    }
    model = Case("23.8", "categorify_limits").model()
    for name, values in columns.items():
        model.files[f"1/workflow/categories/unique.{name}.parquet"] = parquet(name, values[:SIZE])
    answer = infer(serve(model, flags=workflows.flags()), model.name, columns)
    for name in columns:
        assert answer[name].tolist() == [*range(3, 3 + SIZE), *[2] * SIZE], name


@pytest.mark.parametrize("is_old", [True, False], ids=["21.10", "23.04"])
def test_a_table_laid_out_as_in_cudfs_source_is_rebuilt(monkeypatch, is_old):
    """No GPU wrote this pickle."""
    monkeypatch.syspath_prepend(environment.ROOT / "python")
    from whelk_nvtabular import frames, inert

    module = types.ModuleType("cudf_like")
    monkeypatch.setitem(sys.modules, "cudf_like", module)

    class DataFrame:
        __module__, __qualname__ = "cudf_like", "DataFrame"

        @classmethod
        def host_deserialize(cls):
            raise AssertionError

        def __reduce__(self):
            return self.host_deserialize, (header, data)

    def column(kind, frame_count, **more):
        named = f"ccudf.core.column\n{kind}Column\n.".encode()
        return {"type-serialized": named, "frame_count": frame_count, **more}

    def numbers(code, size, **more):
        sized = {"dtype": code} if is_old else {"dtype": pickle.dumps(np.dtype(code)), "size": size}
        return column("Numerical", 1 + len(more), data={}, **sized, **more)

    module.DataFrame = DataFrame
    mask, text = np.uint8([0b101]), [np.int32([0, 2, 2, 5]), np.frombuffer(b"UpJaw", np.int8)]
    masked = {"null_count": 1} if is_old else {"mask": {}}
    strings = column(
        "String", 3, size=3, subheaders=[numbers("<i4", 4), numbers("|i1", 5)], **masked
    )
    lists = column("List", 2, size=3, subheaders=[numbers("<i4", 4), numbers("<f8", 2)], dtype={})
    header = {
        "columns": [numbers("<i8", 3, mask={}), strings, lists],
        "column_names": pickle.dumps(("year", "title", "scores")),
        **({"index_frame_count": 1} if is_old else {}),
    }
    data = [np.int64([7, 0, 9]), mask, *([*text, mask] if is_old else [mask, *text])]
    data += [np.int32([0, 0, 2, 2]), np.float64([0.5, 2])]
    data = [np.arange(3), *data] if is_old else [*data, np.arange(3)]
    assert frames.table(inert.loads(pickle.dumps(DataFrame()), "a table")).to_pydict() == {
        "year": [7, None, 9],
        "title": ["Up", None, "Jaw"],
        "scores": [[], [0.5, 2], []],
    }


def test_no_part_of_a_table_is_read_twice_and_no_hidden_one_at_all(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(environment.ROOT / "python")
    from whelk_nvtabular import errors, join, workflow

    (tmp_path / "0.parquet").write_bytes(parquet("id", [1]))
    (tmp_path / ".0.parquet").write_bytes(parquet("id", [2]))
    assert workflow.read_parquet(str(tmp_path)).to_pydict() == {"id": [1]}

    task = types.SimpleNamespace(locate=lambda path: path.rpartition("/")[2])
    assert join.locate_parts(task, ["a/0.parquet", "a/1.parquet"]) == ["0.parquet", "1.parquet"]
    with pytest.raises(errors.DamagedError, match=r"both 'a/0\.parquet' and 'b/0\.parquet'"):
        join.locate_parts(task, ["a/0.parquet", "b/0.parquet"])
