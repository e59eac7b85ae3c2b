"""Arrays' element types and reduction ops, and what the C API calls them."""

from typing import Any, Literal, NamedTuple, Protocol

Op = Literal["sum", "prod", "max", "min", "avg"]


class Array(Protocol):
    """Anything that speaks DLPack, as NumPy, PyTorch and CuPy arrays do."""

    def __dlpack__(self) -> Any: ...


class Element(NamedTuple):
    name: str
    size: int


_OPS = {"sum": 0, "prod": 1, "max": 2, "min": 3, "avg": 4}
_NUMBERS = {
    "int8": 0,
    "uint8": 1,
    "int32": 2,
    "uint32": 3,
    "int64": 4,
    "uint64": 5,
    "float16": 6,
    "float32": 7,
    "float64": 8,
    "bfloat16": 9,
    "float8_e4m3fn": 10,
    "float8_e5m2": 11,
}
# Types that some ops can treat as one or two numbers of another type.
_STAND_INS = {
    "bool": ("uint8", 1, ("max", "min")),
    "complex32": ("float16", 2, ("sum", "avg")),
    "complex64": ("float32", 2, ("sum", "avg")),
    "complex128": ("float64", 2, ("sum", "avg")),
}


def for_moving(element: Element) -> tuple[int, int]:
    """The yaliDataType_t, and how many of it make an element. Types that Yali lacks travel as bytes."""
    number = _NUMBERS.get(element.name)
    return (_NUMBERS["uint8"], element.size) if number is None else (number, 1)


def for_reducing(element: Element, op: str) -> tuple[int, int, int]:
    """The same, and the yaliRedOp_t."""
    if not isinstance(op, str) or op not in _OPS:
        raise ValueError(f"`op` is {op!r}, and must be one of {', '.join(map(repr, _OPS))}")
    if element.name in _NUMBERS:
        return _NUMBERS[element.name], 1, _OPS[op]
    if element.name not in _STAND_INS:
        raise TypeError(f"{element.name} cannot be reduced; these can: {', '.join([*_NUMBERS, *_STAND_INS])}")
    name, parts, ops = _STAND_INS[element.name]
    if op not in ops:
        raise ValueError(f"{element.name} can be reduced only with {ops[0]!r} or {ops[1]!r}, not {op!r}")
    return _NUMBERS[name], parts, _OPS[op]
