"""A named array, and its form in a record."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any, Iterable

import numpy as np

from whelk_worker import datatypes
from whelk_worker.datatypes import BF16, BYTES, HELD_AS, NUMERIC_TYPE_OF
from whelk_worker.errors import TritonModelException, as_text, wrong_type
from whelk_worker.records import encode_name

if TYPE_CHECKING:
    import mmap

    from whelk_worker.datatypes import Array
    from whelk_worker.line import Message

    # A tensor in a line's memory: where its sizes and label lie, those, its name, type and data.
    View = tuple[slice, bytes, str, int, Array]

_SIZES = struct.Struct("<IQ")  # of the label and of the data
_TYPE_AND_RANK = struct.Struct("<II")

SMALL_BYTES = 2048
_MISSES_TO_LEARN = 17  # so that shapes which never repeat cost little more
_NOTHING: tuple[list[View], int] = ([], 0)

# A model sees the same few names and shapes again and again, so each is decoded or encoded once.
_MOST_LABELS = 4096
_read_labels: dict[bytes, tuple[str, int, tuple[int, ...], Any]] = {}
_written_heads: dict[tuple[str, int, tuple[int, ...], int], bytes] = {}


class Tensor:
    """An input or an output. It shares the memory of the array it is made of, if contiguous."""

    __slots__ = ("__weakref__", "_array", "_name", "_packed", "_type")

    _array: Array
    _name: str
    _packed: bytes  # only where the type is BYTES
    _type: int

    def __init__(self, name: str, array: Array) -> None:
        if name.__class__ is not str:
            name = as_text(name, "the name of a Tensor")
        if array.__class__ is not np.ndarray:
            if not isinstance(array, np.ndarray):
                raise wrong_type(f"the data of Tensor '{name}'", "a NumPy array", array)
            array = np.asarray(array)
        if not name:
            raise TritonModelException("Tensor name cannot be an empty string.")
        self._name = name
        self._array = array if array.flags.c_contiguous else np.ascontiguousarray(array)
        try:
            self._type = NUMERIC_TYPE_OF[array.dtype]
        except KeyError:
            self._type = _other_type(name, array)
            if self._type == BF16:
                self._array = self._array.view(np.uint16)
            else:
                self._packed = datatypes.pack_strings(array)

    @staticmethod
    def from_dlpack(name: str, tensor: Any) -> Tensor:
        from whelk_worker import dlpack  # ctypes is slow to import, and seldom needed

        name = as_text(name, "the name of a Tensor")
        if not name:
            raise TritonModelException("Tensor name cannot be an empty string.")
        made = _new(Tensor)
        made._name = name
        made._type, made._array = dlpack.take(tensor)
        return made

    def name(self) -> str:
        return self._name

    def triton_dtype(self) -> int:
        return self._type

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def is_cpu(self) -> bool:
        return True

    def as_numpy(self) -> Array:
        if self._type == BF16:
            raise TritonModelException(
                "Tensor dtype is BF16 and cannot be converted to NumPy. Use to_dlpack() and "
                "from_dlpack() instead."
            )
        return self._array

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    def __dlpack__(
        self,
        stream: Any = None,
        *,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        from whelk_worker import dlpack

        if self._type == BYTES:
            raise TritonModelException("DLPack does not have support for string tensors.")
        if dl_device is not None and tuple(dl_device) != dlpack.DEVICE:
            raise BufferError(f"Tensor '{self._name}' is in the CPU's memory, not on {dl_device}")
        array = self._array.copy() if copy else self._array
        return dlpack.lend(self, self._type, array, max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        from whelk_worker import dlpack

        return dlpack.DEVICE

    def __repr__(self) -> str:
        held = {BF16: "bfloat16", BYTES: "bytes"}.get(self._type, self._array.dtype)
        return f"<Tensor {self._name!r} {held} {self.shape()}>"


_new = object.__new__


def _other_type(name: str, array: Array) -> int:
    if datatypes.holds_strings(array):
        return BYTES
    if array.dtype.name == "bfloat16":  # of ml_dtypes
        return BF16
    advice = " For text, use .astype(object)." if array.dtype.kind in "UT" else ""
    raise TritonModelException(
        f"NumPy dtype is not supported. Tensor '{name}' has dtype {array.dtype}.{advice}"
    )


def find(tensors: Iterable[Tensor], name: str) -> Tensor | None:
    for tensor in tensors:
        if tensor._name == name:
            return tensor
    return None


def _decode_label(label: bytes) -> tuple[str, int, tuple[int, ...], Any]:
    type_number, rank = _TYPE_AND_RANK.unpack_from(label)
    shape = struct.unpack_from(f"<{rank}q", label, _TYPE_AND_RANK.size)
    name = label[_TYPE_AND_RANK.size + 8 * rank : -1].decode("utf-8", "surrogateescape")
    if len(_read_labels) >= _MOST_LABELS:
        _read_labels.clear()
    decoded = _read_labels[label] = (name, type_number, shape, HELD_AS[type_number])
    return decoded


def read_tensors(memory: mmap.mmap, at: int, count: int) -> tuple[list[Tensor], int]:
    """Copies them out, so that a model may keep them. Also returns where they end."""
    tensors = []
    for _ in range(count):
        label_size, data_size = _SIZES.unpack_from(memory, at)
        data_at = at + 12 + label_size
        label = memory[at + 12 : data_at]
        at = data_at + data_size
        tensor = _new(Tensor)
        tensor._name, type_number, shape, dtype = _read_labels.get(label) or _decode_label(label)
        tensor._type = type_number
        if type_number == BYTES:
            tensor._packed = memory[data_at:at]
            tensor._array = datatypes.deserialize_bytes_tensor(tensor._packed).reshape(shape)
        else:
            tensor._array = np.ndarray(shape, dtype, memory, data_at).copy()
        tensors.append(tensor)
    return tensors, at


def _views_of(memory: mmap.mmap, at: int, count: int) -> list[View] | None:
    """Where read_tensors() has just found them. None if one is of strings."""
    views = []
    for _ in range(count):
        label_size, data_size = _SIZES.unpack_from(memory, at)
        data_at = at + _SIZES.size + label_size
        name, type_number, shape, dtype = _decode_label(memory[at + _SIZES.size : data_at])
        if type_number == BYTES:
            return None
        array = np.ndarray(shape, dtype, memory, data_at)
        views.append((slice(at, data_at), memory[at:data_at], name, type_number, array))
        at = data_at + data_size
    return views


class RepeatReader:
    """read_tensors() for one line, on which the same names, types and shapes mostly lie in the same
    places as before. It keeps an array on each such place, so only the copy is left to make."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[list[View], int]] = {}  # by their start, with their end
        self._misses = 0

    def read(self, memory: mmap.mmap, at: int, count: int) -> tuple[list[Tensor], int]:
        views, end = self._known.get(at, _NOTHING)
        tensors = []
        for place, head, name, type_number, array in views:
            if memory[place] != head:
                break
            tensor = _new(Tensor)
            tensor._name = name
            tensor._type = type_number
            tensor._array = array.copy()
            tensors.append(tensor)
        if len(tensors) == count == len(views) and count:
            return tensors, end
        return self._read_afresh(memory, at, count)

    def _read_afresh(self, memory: mmap.mmap, at: int, count: int) -> tuple[list[Tensor], int]:
        tensors, end = read_tensors(memory, at, count)
        self._misses += 1
        if self._misses % _MISSES_TO_LEARN == 0 and end - at <= SMALL_BYTES:
            if len(self._known) >= _MOST_LABELS:
                self._known.clear()
            self._known[at] = (_views_of(memory, at, count) or [], end)
        return tensors, end


def _encode_head(key: tuple[str, int, tuple[int, ...], int]) -> bytes:
    name, type_number, shape, size = key
    label = struct.pack(f"<II{len(shape)}q", type_number, len(shape), *shape) + encode_name(name)
    if len(_written_heads) >= _MOST_LABELS:
        _written_heads.clear()
    head = _written_heads[key] = _SIZES.pack(len(label), size) + label
    return head


def add_tensors(message: Message, tensors: Iterable[Tensor]) -> None:
    parts = message.parts
    for tensor in tensors:
        array = tensor._array
        data: Any = array
        size = array.nbytes
        if tensor._type == BYTES:
            data = tensor._packed
            size = len(data)
        elif size <= SMALL_BYTES:
            data = array.tobytes()  # cheaper than the description that comes with a buffer
        key = (tensor._name, tensor._type, array.shape, size)
        head = _written_heads.get(key) or _encode_head(key)
        parts += (head, data)
        message.length += len(head) + size
