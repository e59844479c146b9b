"""whelk.pipeline without a server: files of events, autoencoder.json, and conversions."""

import csv
import gc
import io
import json
import pickle
import re
import unicodedata
import weakref

import numpy as np
import pytest

from harness import autoencoders
from whelk.pipeline import AutoEncoder, InputError, PipelineError, export, read_events
from whelk.pipeline.conversion import convert
from whelk.pipeline.features import Binary, Numeric
from whelk.pipeline.readahead import ReadAhead
from whelk.pipeline.values import Codes

DAY = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
FEATURES = AutoEncoder.load(autoencoders.FOLDER)
with (autoencoders.DATA / "events.csv").open(encoding="utf-8", newline="") as clean:
    ROWS = list(csv.DictReader(clean))


def saved(cell=lambda name, text: text, before="", after="", encoding="utf-8", **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n", **dialect})
    writer.writerow(ROWS[0])
    writer.writerows([cell(name, value) for name, value in row.items()] for row in ROWS)
    return (before + text.getvalue() + after).encode(encoding)


def german(name, text):
    text = DAY.sub(r"\3.\2.\1", text)
    if name == "bytes":
        text = f"{int(text):_}"
    if name in FEATURES.number_columns:
        return text.replace(".", ",").replace("_", ".")
    return {"True": "WAHR", "False": "FALSCH"}.get(text, text)


def as_json(row):
    kinds = {"bytes": int, "seconds": float, "load": float, "port": int, "encrypted": "True".__eq__}
    return json.dumps({key: kinds.get(key, str)(text) for key, text in row.items() if text})


FORMS = {
    "mark and CRLF": saved(encoding="utf-8-sig", lineterminator="\r\n"),
    "CR": saved(lineterminator="\r"),
    "semicolons": saved(delimiter=";"),
    "decimal commas": saved(german, delimiter=";"),
    "quoted decimal commas": saved(german),
    "thousands": saved(lambda name, text: f"{int(text):,}" if name == "bytes" else text),
    "UTF-16 with tabs": saved(encoding="utf-16", delimiter="\t", lineterminator="\r\n"),
    "big-endian": saved(before="\ufeff", encoding="utf-16-be"),
    "TRUE": saved(lambda name, text: text.upper() if name == "encrypted" else text),
    "1 for true": saved(lambda _, text: {"True": "1", "False": "0"}.get(text, text)),
    "decomposed": saved(lambda _, text: unicodedata.normalize("NFD", text)),
    "padded": saved(lambda _, text: f" {text} "),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "#N/A": saved(lambda _, text: text or "#N/A"),
    "titles and empty rows": saved(before="sep=;\nLog, March\n;;\n", after=";;\n\n", delimiter=";"),
    "JSON lines": "\r\n".join(map(as_json, ROWS)).encode("utf-8-sig"),
}


def inputs(tables):
    """All that a score depends on."""
    return np.vstack([FEATURES.input(FEATURES.targets(table)) for table in tables])


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_input(form):
    tables = list(autoencoders.read(io.BytesIO(FORMS[form]), rows=64))
    assert [len(table["at"]) for table in tables] == [64, 64, 22]
    np.testing.assert_array_equal(inputs(tables), inputs([autoencoders.events()]))


def test_a_day_that_could_be_a_month_needs_its_format():
    content = saved(lambda _, text: DAY.sub(r"\2/\3/\1", text))
    with pytest.raises(InputError, match=r"column 'at', row 0: .*time_formats"):
        inputs(autoencoders.read(io.BytesIO(content)))
    tables = autoencoders.read(io.BytesIO(content), time_formats={"at": "%m/%d/%Y %H:%M:%S"})
    np.testing.assert_array_equal(inputs(tables), inputs([autoencoders.events()]))


def test_a_category_survives_the_loss_of_its_spaces_and_leading_zeros():
    (table,) = read_events(io.BytesIO(b"c\n Private\n501\n7\n007\n0501\nprivate\n"))
    assert list(Codes([" Private", "00501", "007", "7"])(table["c"])) == [0, 1, 3, 2, -1, -1]


def read(content, **options):
    tables = read_events(io.BytesIO(content), ["id"], ["x"], **options)
    return [(key, x) for table in tables for key, x in zip(table["id"], table["x"])]


def test_options_settle_what_a_file_leaves_open():
    assert read(b"id;x\n007;1.234\n", decimal=",") == [("007", 1234)]
    assert read(b"id;x\n007;1.234\n", decimal=".") == read(b"ID, X\n007, 1.234") == [("007", 1.234)]
    assert read("id,x\né,1\n".encode("cp1252"), encoding="cp1252") == [("é", 1)]
    assert read(b"") == read(b"id,x\n") == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"id;y\n1;2\n", "has no column 'x'. Its columns are ['id', 'y']"),
        (b"id,x,x\n1,2,3\n", "has 2 columns named 'x'"),
        (b'id,x\n"a\nb",1\nc,2,5\n', "line 4: there are 3 fields, but the header has 2"),
        (b"id,x\na\n", "line 2: there are 1 fields"),
        (b'id,x\n"a,1\nb,2\n', "line 2: a quote is misplaced"),
        (b"id,x\n\na,12%\n", "line 3, column 'x': expected a number, got '12%'"),
        (b"id;x\na;1.234\n", "line 2, column 'x': expected decimal='.' or decimal=','"),
        (b'id,x\na,"1,234"\n', "line 2, column 'x': expected decimal='.' or decimal=','"),
        (b"id;x\na;1,5\nb;2.5\n", "line 3, column 'x': expected a number with the decimal mark"),
        ("id,x\né,1\n".encode("cp1252"), "name its encoding"),
        ("id,x\na,1\n".encode("utf-16-le"), "name its encoding"),
        (b'{"id": 1, "x": 2}\n{"id": \n', "line 2: expected one JSON object a line"),
        (b'{"id": 1, "x": 2}\n[1]\n', "line 2: expected a JSON object"),
        (b'{"id": 1, "x": "many"}\n', "line 1, column 'x': expected a number, got 'many'"),
        (b'{"id": 1}\n', "has no column 'x'"),
    ],
)
def test_a_bad_file_is_named_with_its_line(content, words):
    with pytest.raises(InputError) as raised:
        read(content)
    assert words in str(raised.value)


def edited(change):
    data = json.loads(FEATURES.to_json())
    change(data)
    return json.dumps(data).encode()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (pickle.dumps({}), "A pickle is never loaded"),
        (b"[]", 'does not have "format"'),
        (edited(lambda data: data.update(version=2)), "expected version 1, got 2"),
        (edited(lambda data: data.pop("binary")), "has no 'binary'"),
        (edited(lambda data: data["categorical"][0]["embedding"].pop()), "needs one vector more"),
        (edited(lambda data: data["numeric"][0]["scaler"].update(std=0)), "a deviation of 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_autoencoder_file_is_named(tmp_path, content, words):
    (tmp_path / "autoencoder.json").write_bytes(content)
    with pytest.raises(PipelineError, match=r"autoencoder.json") as raised:
        AutoEncoder.load(tmp_path)
    assert words in str(raised.value)


def test_an_export_is_whole_or_absent_and_replaces_nothing(tmp_path):
    features = AutoEncoder(numeric=[Numeric("x", 0.5)], binary=[Binary("flag")])
    head = export.Dense(np.ones((2, 1)), np.zeros(1))
    with pytest.raises(PipelineError, match=r"head 'bin': expected \[2, 1\] and \[1\], got \[3,"):
        wide = head._replace(weights=np.ones((3, 1)))
        export.write_model(tmp_path / "m", features, [], {"num": head, "bin": wide})
    assert not list(tmp_path.iterdir())
    folder = export.write_model(tmp_path / "m", features, [], {"num": head, "bin": head})
    assert AutoEncoder.load(folder).to_json() == features.to_json()
    assert np.isnan(features.zscore(np.ones(1)))
    with pytest.raises(PipelineError, match="exists already"):
        export.write_model(folder, features, [], {"num": head, "bin": head})


@pytest.mark.parametrize("source", ["bool", "int8", "uint8", "int32", "int64", "uint64"])
def test_an_integer_is_converted_exactly_if_its_value_survives(source):
    edges = {sign * 2**bits + step for bits in (0, 7, 11, 16, 24, 31, 53, 63, 64)
             for sign in (1, -1) for step in (-1, 0, 1)}  # fmt: skip
    low, high = (0, 1) if source == "bool" else (np.iinfo(source).min, np.iinfo(source).max)
    for target in map(np.dtype, "?bBiIlLefd"):
        for value in (edge for edge in edges if low <= edge <= high):
            given = np.array([value], source)
            forced = convert(given, target, True, "x")
            assert forced.dtype == target
            if forced.item() == value:
                assert convert(given, target, False, "x").item() == value
            else:
                with pytest.raises(InputError, match=f"would change {value}"):
                    convert(given, target, False, "x")


def test_what_was_read_ahead_does_not_keep_its_source_alive():
    source = (1 / n for n in (1, 0))
    is_alive, items = weakref.ref(source), ReadAhead(source)
    with pytest.raises(ZeroDivisionError):
        list(items)
    items.close()
    del source, items
    gc.collect()
    assert not is_alive()
