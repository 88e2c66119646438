"""Fixed binary layouts, each declared once as a class with annotated fields.

A layout is a C structure: Python reads it through ctypes, compiled code and bulk readers through
the NumPy dtype of the same class, and the type checker sees ordinary attributes.
"""

import ctypes
from collections.abc import MutableSequence
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar, get_args, get_origin

import numpy as np

U8 = Annotated[int, ctypes.c_uint8]
I8 = Annotated[int, ctypes.c_int8]
U16 = Annotated[int, ctypes.c_uint16]
I16 = Annotated[int, ctypes.c_int16]
U32 = Annotated[int, ctypes.c_uint32]
I32 = Annotated[int, ctypes.c_int32]
U64 = Annotated[int, ctypes.c_uint64]

Array = MutableSequence
"""A field `Annotated[Array[float], 16]` holds sixteen floats in place."""

if TYPE_CHECKING:
    # ctypes' own stubs accept any attribute, which would hide a misspelt field.
    class Record:
        def __init__(self, **fields: object) -> None: ...
        def __buffer__(self, flags: int, /) -> memoryview: ...
        @classmethod
        def from_buffer(cls, memory: Any, offset: int = 0, /) -> Self: ...
        @classmethod
        def from_buffer_copy(cls, memory: Any, offset: int = 0, /) -> Self: ...
else:
    Record = ctypes.Structure

R = TypeVar("R", bound=Record)

_DTYPES: dict[type, np.dtype[np.void]] = {}


def layout(cls: type[R]) -> type[R]:
    """Turn the annotations into naturally aligned fields. Plain ints and enums are int64."""
    structure: Any = cls
    structure._fields_ = [(name, _ctype(hint)) for name, hint in cls.__annotations__.items()]
    return cls


def size_of(cls: type[Record]) -> int:
    structure: Any = cls
    return ctypes.sizeof(structure)


def offset_of(cls: type[Record], field: str) -> int:
    offset: int = getattr(cls, field).offset
    return offset


def dtype_of(cls: type[Record]) -> np.dtype[np.void]:
    structure: Any = cls
    if cls not in _DTYPES:
        _DTYPES[cls] = np.dtype(structure)
    return _DTYPES[cls]


def _ctype(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        base, detail = get_args(hint)
        return _ctype(get_args(base)[0]) * detail if isinstance(detail, int) else detail
    if hint is bool:
        return ctypes.c_bool
    if hint is float:
        return ctypes.c_double
    return ctypes.c_int64 if issubclass(hint, int) else hint
