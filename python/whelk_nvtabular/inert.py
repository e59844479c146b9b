"""Reads a pickle as a record of what it asks for, and does none of it.

Every class and function that a pickle names becomes a stand-in, and every call an `Inert` with the
arguments. Nothing is imported. Dictionaries, lists, tuples, sets, strings and numbers are plain.
"""

from __future__ import annotations

import io
import pickle
from typing import Any, ClassVar

from whelk_nvtabular.errors import DamagedError


class _StandIn(type):
    """A pickle may set attributes on a class. Those of a stand-in stay as they are."""

    def __setattr__(cls, name: str, value: Any) -> None:
        raise pickle.UnpicklingError(f"it sets '{name}' of a class")


class Inert(metaclass=_StandIn):
    """The result of calling `origin` with `arguments`, and what the pickle then put into it."""

    origin = ""
    arguments: tuple[Any, ...]
    state: Any
    members: list[Any]
    entries: dict[Any, Any]

    def __new__(cls, *arguments: Any, **_: Any) -> Inert:
        self = super().__new__(cls)
        vars(self).update(arguments=arguments, state=None, members=[], entries={})
        return self

    def __call__(self, *arguments: Any) -> Inert:
        result = Inert(self, *arguments)
        result.origin = "call"
        return result

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, member: Any) -> None:
        self.members.append(member)

    add = append

    def __repr__(self) -> str:
        return f"<{self.origin}>"


class _Reader(pickle._Unpickler):
    """The unpickler that is written in Python, since only its instructions can be replaced."""

    stack: list[Any]
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)

    def find_class(self, module: str, name: str) -> type:
        return _StandIn("StandIn", (Inert,), {"origin": f"{module}.{name}"})

    def get_extension(self, code: int) -> None:
        raise pickle.UnpicklingError("it uses the extension registry")

    def _make(self, kind: Any, arguments: Any) -> None:
        """A class that was pickled by value is the result of a call, and not a stand-in."""
        if not isinstance(kind, (Inert, _StandIn)):
            raise pickle.UnpicklingError("it calls what is no class or function")
        self.stack.append(kind(*arguments))

    def _call(self) -> None:
        arguments = self.stack.pop()
        self._make(self.stack.pop(), arguments)

    def _call_with_keywords(self) -> None:
        self.stack.pop()
        self._call()

    def _build(self) -> None:
        state = self.stack.pop()
        if isinstance(self.stack[-1], Inert):
            self.stack[-1].state = state

    dispatch[pickle.REDUCE[0]] = dispatch[pickle.NEWOBJ[0]] = _call
    dispatch[pickle.NEWOBJ_EX[0]] = _call_with_keywords
    dispatch[pickle.BUILD[0]] = _build


def loads(data: bytes, name: str) -> Any:
    try:
        return _Reader(io.BytesIO(data), encoding="latin-1").load()
    except Exception as error:
        reason = "it is cut short" if isinstance(error, EOFError) else repr(error)
        raise DamagedError(f"cannot read {name}, a pickle of {len(data)} bytes: {reason}") from None


def origin(thing: Any) -> str:
    """The full name of a stand-in, or of the one whose call made a thing. Otherwise empty."""
    return str(getattr(thing, "origin", "")) if isinstance(thing, (Inert, _StandIn)) else ""


def kind(thing: Any) -> str:
    """The last part of that name."""
    return origin(thing).rpartition(".")[2]


def fields(thing: Any) -> dict[str, Any]:
    """An object's attributes."""
    state = thing.state if isinstance(thing, Inert) else None
    return state if isinstance(state, dict) else {}
