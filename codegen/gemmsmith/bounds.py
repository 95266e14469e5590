"""Evaluates an epilogue's expression in float64, with a bound on what f32 arithmetic may lose."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gemmsmith.generator.expressions import Node

F32_ROUNDOFF = 2.0**-24
_F32_TINY = 2.0**-126  # the hardware's exp2 and reciprocal flush what is smaller


class Bounded(NamedTuple):
    value: Any
    error: Any


def evaluate(node: Node, arguments: Sequence[Bounded]) -> Bounded:
    if node.operation == "number":
        return Bounded(np.float64(node.value), F32_ROUNDOFF * node.value)
    if node.operation == "argument":
        return arguments[int(node.value)]
    with np.errstate(divide="ignore", over="ignore"):
        return _OPERATIONS[node.operation](*(evaluate(each, arguments) for each in node.operands))


def _rounded(value: Any, error: Any, roundings: Any = 1) -> Bounded:
    return Bounded(value, error + roundings * F32_ROUNDOFF * (abs(value) + error))


def multiply(a: Bounded, b: Bounded) -> Bounded:
    return _rounded(a.value * b.value, (abs(a.value) + a.error) * b.error + abs(b.value) * a.error)


def _divide(a: Bounded, b: Bounded) -> Bounded:
    value = a.value / b.value
    return _rounded(value, (a.error + abs(value) * b.error) / np.maximum(abs(b.value) - b.error, 0))


def _exp(x: Bounded) -> Bounded:
    value = np.exp(x.value)
    return _rounded(value, value * np.expm1(x.error) + _F32_TINY, 4 + 2 * abs(x.value))


def _sigmoid(x: Any) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def _gelu(x: Any) -> Any:
    return x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2


def _exact(function: Callable[..., Any]) -> Callable[..., Bounded]:
    """For those that only select or flip."""
    return lambda *xs: Bounded(
        function(*(x.value for x in xs)), functools.reduce(np.maximum, (x.error for x in xs))
    )


def _smooth(function: Callable[[Any], Any], slope: float, grows: bool) -> Callable[..., Bounded]:
    """`slope` is its steepest. It is computed to 16 roundoffs of 1, or of x if it `grows` as x."""
    return lambda x: Bounded(
        function(x.value), slope * x.error + 16 * F32_ROUNDOFF * (abs(x.value) if grows else 1)
    )


_OPERATIONS: dict[str, Callable[..., Bounded]] = {
    "+": lambda a, b: _rounded(a.value + b.value, a.error + b.error),
    "-": lambda a, b: _rounded(a.value - b.value, a.error + b.error),
    "*": multiply,
    "/": _divide,
    "exp": _exp,
    "negative": _exact(np.negative),
    "abs": _exact(np.abs),
    "relu": _exact(lambda x: np.maximum(x, 0)),
    "min": _exact(np.minimum),
    "max": _exact(np.maximum),
    "clamp": _exact(np.clip),
    "sigmoid": _smooth(_sigmoid, 0.25, grows=False),
    "tanh": _smooth(np.tanh, 1, grows=False),
    "gelu": _smooth(_gelu, 1.13, grows=True),
    "silu": _smooth(lambda x: x * _sigmoid(x), 1.13, grows=True),
}
