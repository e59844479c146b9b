"""Reads a Dockerfile and a .dockerignore. Whatever it does not know is an error, so that a replay
never means something other than `docker build` would."""

import fnmatch
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

# Each with the arguments that it may have. No option, quote, wildcard or here-document is missing
# from these by accident.
WORD = r"[\w./][\w./-]*"
FORMS = {
    "FROM": r"[\w.:-]+ AS \w+",
    "RUN": r"(?!--|\[)(?!.*<<).+",
    "COPY": rf"(--from=\w+ )?{WORD} {WORD}",
    "ENV": r"\w+=[\w./:,$-]+( \w+=[\w./:,$-]+)*",
    "WORKDIR": r"/[\w./-]*",
    "USER": r"\d+:\d+",
    "EXPOSE": r"\d+( \d+)*",
    "ENTRYPOINT": r"\[.*\]",
    "CMD": r"\[.*\]",
}


class UnknownError(Exception):
    pass


@dataclass
class Stage:
    parent: str  # an earlier stage, or an image
    steps: list = field(default_factory=list)  # of (instruction, argument)


def stages(text):
    """Each Stage by its name, in the file's order."""
    if re.match(r"#\s*(syntax|escape)\s*=", text):
        raise UnknownError("a parser directive")
    found, stage = {}, None
    code = "".join(line for line in text.splitlines(True) if not line.lstrip().startswith("#"))
    for line in filter(str.strip, code.replace("\\\n", "").splitlines()):
        instruction, _, argument = line.strip().partition(" ")
        if instruction != "RUN":
            argument = " ".join(argument.split())
        if instruction not in FORMS or not re.fullmatch(FORMS[instruction], argument):
            raise UnknownError(line)
        if instruction == "FROM":
            parent, _, name = argument.split()
            stage = found[name] = Stage(parent)
        elif stage is None:
            raise UnknownError(f"before FROM: {line}")
        else:
            is_list = instruction in ("ENTRYPOINT", "CMD")
            stage.steps.append((instruction, json.loads(argument) if is_list else argument))
    return found


def _matches(pattern, parts):
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_matches(pattern[1:], parts[skip:]) for skip in range(len(parts) + 1))
    is_same = bool(parts) and fnmatch.fnmatchcase(parts[0], pattern[0])
    return is_same and _matches(pattern[1:], parts[1:])


def context(root):
    """The files and links that a build can copy, relative to `root`."""
    lines = (root / ".dockerignore").read_text().splitlines()
    lines = [line for line in lines if line and not line.startswith("#")]
    for line in lines:
        if not re.fullmatch(r"[\w.*-]+(/[\w.*-]+)*", line):
            raise UnknownError(f".dockerignore: {line}")

    def walk(folder):
        for name in sorted(os.listdir(root / folder)):
            path = folder / name
            if any(_matches(line.split("/"), path.parts) for line in lines):
                continue
            if (root / path).is_dir() and not (root / path).is_symlink():
                yield from walk(path)
            else:
                yield path

    return list(walk(Path()))
