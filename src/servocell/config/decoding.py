"""Plain data into typed structs, with notes dropped and each mistake explained.

msgspec judges every single value. Tables and lists are walked here, since its own errors give
neither the value nor the keys that would have been right.
"""

import re
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin

import msgspec
from msgspec import inspect

from servocell.config.documents import Document
from servocell.config.errors import Place, shown, suggestion

S = TypeVar("S", bound=msgspec.Struct)

_NOTE = re.compile(r"_.*|(.*_)?(source|unverified|note|doc)|label", re.DOTALL)
_HEX = re.compile(r"0[xX][0-9a-fA-F]{1,16}")


def decode(document: Document, kind: type[S], at: Place) -> S:
    return cast(S, _value(document, kind, at))


def is_note(key: object, value: object) -> bool:
    """Only text is ever a note, so a misspelt setting cannot pass for one."""
    return isinstance(value, str) and not _HEX.fullmatch(value) and bool(_NOTE.fullmatch(str(key)))


def _value(value: Any, hint: Any, at: Place) -> Any:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if value is None and NoneType in options:
        return None
    for option in options:
        base = get_args(option)[0] if get_origin(option) is Annotated else option
        if isinstance(value, dict) and isinstance(base, type) and issubclass(base, msgspec.Struct):
            return _struct(value, [kind for kind in options if kind is not NoneType], at)
        if isinstance(value, dict) and get_origin(base) is dict:
            return _mapping(value, get_args(base)[1], at)
        if isinstance(value, list | tuple) and get_origin(base) is tuple:
            return _list(value, option, get_args(base)[0], at)
    if isinstance(value, str) and _HEX.fullmatch(value) and _takes_integer(hint):
        value = int(value, 16)  # JSON has no other way to write hexadecimal.
    try:
        converted = msgspec.convert(value, hint)
    except msgspec.ValidationError:
        raise at.refuse(value, f"must be {_expected(inspect.type_info(hint))}") from None
    return converted + 0.0 if isinstance(converted, float) else converted  # no −0.0


def _struct(table: Document, kinds: list[type[msgspec.Struct]], at: Place) -> msgspec.Struct:
    kind = kinds[0]
    tag_field = kind.__struct_config__.tag_field
    if tag_field:
        tagged = {str(kind.__struct_config__.tag): kind for kind in kinds}
        tag = table.get(tag_field)
        if str(tag) not in tagged:
            raise (at / tag_field).refuse(tag, f"unknown; {suggestion(str(tag), tagged)}")
        kind = tagged[str(tag)]
    fields = _fields(kind)
    values = {}
    for key, value in table.items():
        if key in fields:
            values[fields[key].name] = _value(value, fields[key].type, at / key)
        elif key != tag_field and not is_note(key, value):
            raise (at / str(key)).refuse(value, f"unknown key; {_nearest(str(key), kind)}")
    for key, field in fields.items():
        if field.required and field.name not in values:
            raise (at / key).error(f"missing; give {_expected(inspect.type_info(field.type))}")
    return kind(**values)


def _mapping(table: Document, item: Any, at: Place) -> Document:
    if item is Any:
        return table
    return {
        key: _value(value, item, at / key)
        for key, value in table.items()
        if not is_note(key, value)
    }


def _list(values: Any, hint: Any, item: Any, at: Place) -> tuple[Any, ...]:
    if get_origin(hint) is Annotated:
        size: msgspec.Meta = get_args(hint)[1]
        least, most = size.min_length or 0, size.max_length or len(values)
        if not least <= len(values) <= most:
            raise at.error(f"has {len(values)} entries; it must have {least} to {most}")
    return tuple(_value(value, item, at / index) for index, value in enumerate(values))


@cache
def _fields(kind: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _nearest(key: str, kind: type[msgspec.Struct]) -> str:
    """A right key at the wrong level is as common a slip as a misspelt one."""
    for name, field in _fields(kind).items():
        for inner in (field.type, *get_args(field.type)):
            if isinstance(inner, msgspec.StructMeta) and key in _fields(inner):
                return f"did you mean {shown(f'{name}.{key}')}?"
    return suggestion(key, _fields(kind))


def _takes_integer(hint: Any) -> bool:
    info = inspect.type_info(hint)
    options = info.types if isinstance(info, inspect.UnionType) else (info,)
    return any(isinstance(option, inspect.IntType) for option in options)


def _expected(info: inspect.Type) -> str:
    match info:
        case inspect.Metadata(extra_json_schema={"description": str(description)}):
            return description
        case inspect.UnionType(types=types):
            options = (_expected(one) for one in types if not isinstance(one, inspect.NoneType))
            return " or ".join(dict.fromkeys(options))
        case inspect.LiteralType(values=values):
            return " or ".join(map(shown, values))
        case inspect.IntType(ge=least, le=most):
            return "a whole number" + (f" from {least} to {most}" if most else "")
        case inspect.FloatType(ge=least, le=most):
            return f"a number from {least:g} to {most:g}"
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType(max_length=most):
            return "text" + (f" of at most {most} characters" if most else "")
        case inspect.VarTupleType():
            return "a list"
    return "a table"
