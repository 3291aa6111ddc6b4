"""Values as text: `str`, `repr`, `format`, and both kinds of template. Floats are written by C's `snprintf`."""

import datetime
import enum
import re
import string
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    address,
    call_c,
    cast,
    decayed,
    defines,
    each,
    fold,
    is_constant,
    is_instance,
    is_label,
    leave,
    load,
    raw,
    scratch,
    store,
    string_of,
)
from worldwright.compiler.library.numbers import FLOATS, INTEGERS, as_index, is_finite
from worldwright.compiler.library.strings import String, blank, concatenated, put
from worldwright.compiler.models import Plain, Static, Symbol, Unsupported, Value, inline, replaces, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
_PRINT, _READ = Symbol("c:snprintf", fixed=3), Symbol("c:strtod")
_SPEC = re.compile(r"(?:(.)?([<>^]))?([+-]?)(0?)(\d*)(?:\.(\d+))?([bdfegosx%]?)")
_PERCENT = re.compile(r"%([-+]?0?\d*(?:\.\d+)?)(.)")
_ROOM = 256


def _digits(number: int) -> str:
    rest, length = cast(np.uint64, abs(number)), 1 + (number < 0)
    while rest := rest // 10:
        length += 1
    block, rest = blank(length), cast(np.uint64, abs(number))
    for at in range(length - 1, -1, -1):
        put(block, at, 48 + cast(int, rest % 10) if at or number >= 0 else 45)
        rest //= 10
    return string_of(block)


def _printed(number: float, precision: int, style: int) -> Value:
    """C's text for a float, in a block that begins with its length."""
    store(scratch(), 0, 0x2A2E25 | style << 24)  # "%.*" and the style's letter
    text = raw(_ROOM + 8)
    length = cast(int, call_c(_PRINT, np.int32, address(text) + 8, _ROOM, scratch(), cast(np.int32, precision), number))
    store(text, 0, length if 0 <= length < _ROOM else leave("formats a very long number"))
    return text


def _float_text(number: float, precision: int, style: int) -> str:
    if not is_finite(number):
        return "nan" if number != number else "inf" if number > 0 else "-inf"
    text = _printed(number, precision, style)
    block = blank(length := load(int, text, 0))
    for at in range(length):
        point = cast(int, load(np.uint8, text, 8 + at))
        put(block, at, 46 if point == 44 else point)  # a locale may use a comma
    return string_of(block)


def _shortest(number: float) -> str:
    """`repr` of a float: the fewest digits that read back as the same."""
    if not is_finite(number):
        return _float_text(number, 0, 101)
    after = 0
    while call_c(_READ, float, address(_printed(number, after, 101)) + 8, 0) != number and after < 16:
        after += 1
    text = _float_text(number, after, 101)
    if not -4 <= (exponent := int(text.partition("e")[2])) < 16:
        return text
    return _float_text(number, max(after - exponent, 1), 102)


@replaces(str)
@inline
def to_string(value: Value = "") -> str:
    return value if is_label(value) else _string(value)


@specialised
def _string(value: Value) -> str:
    if isinstance(value, enum.Enum) and type(value).__str__ is enum.Enum.__str__:
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, enum.Enum) and issubclass(type(value), enum.ReprEnum):
        return str(value.value)
    if (is_instance(value) or isinstance(value, datetime.date)) and defines(value, "__str__"):
        return value.__str__()
    if isinstance(value, str):
        return decayed(value)
    if isinstance(value, np.generic) and not isinstance(value, np.float32):
        return _representation(value.item())
    return _representation(value)


def _in_base(prefix: str, bits: int, function: Any) -> None:
    @replaces(function)
    def written(number: Value) -> str:
        rest, digits = abs(value := as_index(number)), []
        while rest or not digits:
            digits.append("0123456789abcdef"[rest & (1 << bits) - 1])
            rest >>= bits
        return "-" * (value < 0) + prefix + "".join(digits[::-1])


for _prefix, _bits, _function in (("0b", 1, bin), ("0o", 3, oct), ("0x", 4, hex)):
    _in_base(_prefix, _bits, _function)


@replaces(repr)
@specialised
def _representation(value: Plain) -> str:
    if value is None or type(value) is bool:
        return "None" if value is None else "True" if value else "False"
    if type(value) is int or type(value) is float:
        return _digits(value) if type(value) is int else _shortest(value)
    if type(value) is str and all(" " <= c <= "~" and c not in "'\\" for c in value):
        return f"'{value}'"
    if type(value) is tuple or type(value) is list:
        inside = ", ".join([_representation(item) for item in value])
        return f"[{inside}]" if type(value) is list else f"({inside},)" if len(value) == 1 else f"({inside})"
    if is_instance(value) and defines(value, "__repr__") and not isinstance(value, enum.Enum):
        return value.__repr__()
    leave("writes a value as text in a way that is not compiled")


def _parsed(spec: str) -> tuple[Any, ...]:
    if not (match := _SPEC.fullmatch(spec)):
        raise Unsupported(f"uses the format {spec!r}, which is not compiled")
    fill, align, sign, zero, width, precision, style = match.groups("")
    return fill or zero or " ", align or (zero and "="), sign, int(width or 0), int(precision or -1), style


@replaces(format)
@inline
def formatted(value: Value, spec: Value = "") -> str:
    if is_constant(spec) and spec == "":
        return value if is_label(value) else _plainly(value)
    return _by_spec(value, *fold(_parsed, spec))


@specialised
def _plainly(value: Value) -> str:
    if is_instance(value) and defines(value, "__format__") and not isinstance(value, enum.Enum):
        return value.__format__("")
    return str(value.item() if isinstance(value, np.float32) else value)


@specialised
def _by_spec(
    value: Value, fill: Static, align: Static, sign: Static, width: int, precision: Static, style: Static
) -> str:
    is_number = isinstance(value, (*INTEGERS, *FLOATS)) and not isinstance(value, enum.Enum)
    if is_number and style in ("f", "e", "g", "%"):
        number = cast(float, value) * (100.0 if style == "%" else 1.0)
        text = _float_text(number, 6 if precision < 0 else precision, ord("f" if style == "%" else style))
        text += "%" if style == "%" else ""
    elif is_number and precision < 0 and (style == "" or (style == "d" and isinstance(value, INTEGERS))):
        text = str(+value if type(value) is bool else value.item())
    elif isinstance(value, INTEGERS) and precision < 0 and style in ("b", "o", "x"):
        text = (bin if style == "b" else oct if style == "o" else hex)(value).replace("0" + style, "", 1)
    elif type(value) is str and style in ("", "s") and not sign and align != "=":
        text = value if precision < 0 else value[:precision]
    else:
        leave("formats a value in a way that is not compiled")
    if sign == "+" and not text.startswith("-"):
        text = "+" + text
    if not is_constant(width) and width <= len(text):
        return text
    if align == "=":
        return text.zfill(width)
    before = (
        (width - len(text)) // 2
        if align == "^"
        else 0
        if align == "<" or not (align or is_number)
        else width - len(text)
    )
    return (fill * before + text).ljust(width, fill)


def _fields(template: str) -> tuple[Any, ...]:
    """For each field: the text before it, its number or name, its conversion and its format."""
    found, counted = [], iter(range(len(template)))
    for before, name, spec, conversion in string.Formatter().parse(template):
        if (name and not (name.isdigit() or name.isidentifier())) or "{" in (spec or ""):
            raise Unsupported("uses a template whose fields are not plain names or numbers")
        key = None if name is None else int(name) if name.isdigit() else name or next(counted)
        found.append((before, key, conversion, spec))
    return tuple(found)


@inline
def _filled(fields_: Static, arguments: Value, named: Value) -> str:
    def piece(field: Static) -> str:
        before, key, conversion, spec = field
        if key is None:
            return before
        value = arguments[key] if isinstance(key, int) else named[key]
        value = (
            repr(value)
            if conversion == "r"
            else str(value)
            if conversion == "s"
            else int(value)
            if conversion == "d"
            else value
        )
        return before + format(value, spec)

    return concatenated(each(piece, fields_))


@inline
def _format(self: Value, /, *arguments: Value, **named: Value) -> str:
    return _filled(fold(_fields, self), arguments, named)


def _percent_fields(template: str, count: int) -> tuple[Any, ...]:
    found, end, number = [], 0, 0
    for match in _PERCENT.finditer(template):
        before, (options, style), end = template[end : match.start()], match.groups(), match.end()
        if style not in "%srdifeg" or options.startswith("-0") or (style in "di" and "." in options):
            raise Unsupported(f"uses the format {match[0]!r}, which is not compiled")
        spec = "<" + options[1:] if options.startswith("-") else ">" + options if style in "sr" and options else options
        conversion = {"s": "s", "r": "r", "d": "d", "i": "d"}.get(style)
        found.append(
            (before + "%", None, None, "")
            if style == "%"
            else (before, number, conversion, spec + ("" if conversion else style))
        )
        number += style != "%"
    if number != count or "%" in template[end:]:
        raise TypeError
    return (*found, (template[end:], None, None, ""))


@inline
def _modulo(self: Value, given: Value) -> str:
    arguments = given if isinstance(given, tuple) else (given,)
    return _filled(fold(_percent_fields, self, len(arguments)), arguments, None)


String.format, String.__mod__ = _format, _modulo
