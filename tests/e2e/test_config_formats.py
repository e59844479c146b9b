"""The config's text and JSON forms against Google's protobuf, with NVIDIA's copy of the schema."""

import json
import random
import re
import struct
import subprocess

import pytest
from google.protobuf import json_format, text_format
from google.protobuf.descriptor import FieldDescriptor as Field
from tritonclient.grpc.model_config_pb2 import ModelConfig

from harness import environment

CASES = 200
RANGES = {
    Field.TYPE_INT32: (-(2**31), 2**31 - 1),
    Field.TYPE_INT64: (-(2**63), 2**63 - 1),
    Field.TYPE_UINT32: (0, 2**32 - 1),
    Field.TYPE_UINT64: (0, 2**64 - 1),
}
CHARACTERS = "ab_ #{}[]:,'\"\\/\n\r\t\x01\x7fé“漢🐚"


@pytest.fixture
def convert(tmp_path):
    """Gives for each text its (JSON, text) forms as whelk writes them, or else the error."""

    def run(texts, suffix=".pbtxt"):
        paths = [tmp_path / f"{number}{suffix}" for number in range(len(texts))]
        for path, text in zip(paths, texts):
            path.write_bytes(text.encode())
        program = environment.BUILD / "tests/unit/config/config_convert"
        output = subprocess.run([program, *paths], stdout=subprocess.PIPE, check=True).stdout
        results = [json.loads(line) for line in output.splitlines()]
        assert len(results) == len(texts)
        return results

    return run


def is_list(field):
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == 3


def is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


class Writer:
    """Writes a random config, choosing at random among all the ways to spell each part."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = lambda *choices: self.random.choice(choices)

    def space(self):
        return self.pick(" ", " ", "\n", "\t", "\r\n", " # a 'comment' {\n")

    def integer(self, low, high):
        value = self.pick(low, high, 1, self.random.randint(low, high), self.random.randint(0, 99))
        sign, size = "-" * (value < 0), abs(value)
        return sign + self.pick(f"{size}", f"0x{size:x}", f"0X{size:X}", f"0{size:o}")

    def real(self):
        (bits,) = struct.unpack("f", struct.pack("I", self.random.randrange(0x7F000000)))
        forms = (
            repr(bits),
            "3",
            "0",
            ".5",
            "2.",
            "1.5f",
            "1e-3F",
            "1E+6",
            "0.1",
            "inf",
            "Infinity",
        )
        return self.pick("", "-") + self.pick(*forms)

    def character(self, quote):
        character = self.random.choice(CHARACTERS)
        forms = [
            "".join(f"\\{byte:03o}" for byte in character.encode()),
            "".join(f"\\x{byte:02x}" for byte in character.encode()),
        ]
        if character in "'\"\\\n\r\t":
            forms.append("\\" + character.translate(str.maketrans("\n\r\t", "nrt")))
        if character not in (quote, "\\", "\n", "\r"):
            forms += [character] * 3
        return self.pick(*forms)

    def string(self):
        quotes = [self.pick("'", '"') for _ in range(self.pick(1, 1, 2))]
        return self.space().join(
            quote + "".join(self.character(quote) for _ in range(self.pick(0, 1, 1, 6))) + quote
            for quote in quotes
        )

    def value(self, field):
        if field.message_type:
            opening, closing = self.pick("{}", "{}", "<>")
            return opening + self.fields(field.message_type) + closing
        if field.enum_type:
            value = self.pick(*field.enum_type.values)
            return self.pick(value.name, value.name, str(value.number))
        if field.type == Field.TYPE_BOOL:
            return self.pick("true", "True", "t", "1", "false", "False", "f", "0")
        if field.type == Field.TYPE_STRING:
            return self.string()
        return self.integer(*RANGES[field.type]) if field.type in RANGES else self.real()

    def field(self, field):
        colon = self.pick(":", "") if field.message_type else ":"
        if is_list(field) and self.pick(True, False):
            values = (self.value(field) for _ in range(self.pick(0, 1, 3)))
            value = "[" + f",{self.space()}".join(values) + "]"
        else:
            value = self.value(field)
        return f"{field.name}{colon}{self.space()}{value}{self.pick('', '', ',', ';')}"

    def fields(self, message):
        chosen = [self.pick(*oneof.fields) for oneof in message.oneofs]
        for field in message.fields:
            if not field.containing_oneof:
                chosen += [field] * (self.pick(0, 1, 2) if is_list(field) else self.pick(0, 1, 1))
        self.random.shuffle(chosen)
        return "".join(self.space() + self.field(field) + self.space() for field in chosen)


@pytest.fixture(scope="module")
def samples():
    """Pairs of a text and Google's reading of it."""
    texts = [Writer(seed).fields(ModelConfig.DESCRIPTOR) for seed in range(CASES)]
    return [(text, text_format.Parse(text, ModelConfig())) for text in texts]


def assert_both_forms_equal(result, expected):
    assert not isinstance(result, str), result
    as_json, as_text = result
    # Our schema may be the newer one.
    assert json_format.ParseDict(as_json, ModelConfig(), ignore_unknown_fields=True) == expected
    assert text_format.Parse(as_text, ModelConfig()) == expected


def test_text_in_any_spelling_reads_as_google_reads_it(convert, samples):
    for result, (_, expected) in zip(convert([text for text, _ in samples]), samples):
        assert_both_forms_equal(result, expected)


@pytest.mark.parametrize(
    "options", [{}, {"preserving_proto_field_name": True, "use_integers_for_enums": True}]
)
def test_googles_json_reads_back(convert, samples, options):
    texts = [json_format.MessageToJson(message, **options) for _, message in samples]
    for result, (_, expected) in zip(convert(texts, ".json"), samples):
        assert_both_forms_equal(result, expected)


def test_our_own_forms_read_back(convert, samples):
    first = convert([text for text, _ in samples])
    assert convert([text for _, text in first]) == first
    assert convert([json.dumps(as_json) for as_json, _ in first], ".json") == first


def test_field_numbers_are_tritons():
    """The gRPC reply is the same message, so its numbers must be those that clients have."""
    schema = (environment.ROOT / "proto/model_config.proto").read_text()
    ours, scope = {}, ["inference"]
    for line in schema.splitlines():
        if opened := re.match(r"\s*(message|enum|oneof) (\w+) \{$", line):
            scope.append(opened[2] if opened[1] == "message" else None)
        elif line.strip() == "}":
            scope.pop()
        elif numbered := re.search(r"(\w+) = (\d+);", line):
            ours[".".join([*filter(None, scope), numbered[1]])] = int(numbered[2])

    def check(message):
        for field in message.fields:
            assert ours[field.full_name] == field.number
            inner = field.message_type.fields_by_name["value"] if is_map(field) else field
            if inner.message_type:
                check(inner.message_type)

    check(ModelConfig.DESCRIPTOR)


def test_a_text_that_lost_a_mark_is_judged_as_google_judges_it(convert, samples):
    chooser = random.Random(0)
    texts = []
    for _, message in samples:
        text = text_format.MessageToString(message, use_short_repeated_primitives=True)
        strings = r'"(?:[^"\\]|\\.)*"'
        marks = [mark for mark in re.finditer(rf"{strings}|([][{{}}:,])", text) if mark[1]]
        at = chooser.choice(marks).start()
        texts.append(text[:at] + " " + text[at + 1 :])

    for text, result in zip(texts, convert(texts)):
        try:
            expected = text_format.Parse(text, ModelConfig())
        except text_format.ParseError:
            assert isinstance(result, str), text
            assert re.search(r"\.pbtxt:\d+:\d+: .+\n.+\n +\^$", result)
        else:
            assert_both_forms_equal(result, expected)
