"""Evaluates an epilogue's expression in float64, with a bound on what f32 arithmetic may lose."""

import ast
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gemmsmith_codegen.config.epilogues import Epilogue

F32_ROUNDOFF = 2.0**-24
F32_TINY = 2.0**-126  # the hardware's exp2 and reciprocal flush what is smaller


class Bounded(NamedTuple):
    value: Any
    error: Any


def evaluate(epilogue: Epilogue, values: Mapping[str, Bounded]) -> Bounded:
    """`values` has `acc`, or `gate` and `up`, and the inputs."""

    def of(node: ast.expr) -> Bounded:
        match node:
            case ast.Constant(int() | float() as number):
                return Bounded(np.float64(number), F32_ROUNDOFF * number)
            case ast.Name(name):
                return values[name]
            case ast.UnaryOp(operator, operand):
                return _OPERATORS[type(operator)](of(operand))
            case ast.BinOp(left, operator, right):
                return _OPERATORS[type(operator)](of(left), of(right))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name](*map(of, arguments))
        raise ValueError(f"{ast.unparse(node)} has no reference")

    with np.errstate(divide="ignore", over="ignore"):
        return of(_syntax(epilogue))


def is_exact(epilogue: Epilogue) -> bool:
    """Whether f32 evaluates it without rounding, if its inputs are small integers."""
    return not any(
        isinstance(node, ast.Div)
        or (isinstance(node, ast.Constant) and ast.literal_eval(node) * 4 % 1)
        or (isinstance(node, ast.Call) and ast.unparse(node.func) not in _SELECTIONS)
        for node in ast.walk(_syntax(epilogue))
    )


def _syntax(epilogue: Epilogue) -> ast.expr:
    """Parses the text again, so that a mistake in the generator's tree cannot go unnoticed."""
    return ast.parse(epilogue.definition.partition(" = ")[2], mode="eval").body


def _rounded(value: Any, error: Any, roundings: Any = 1) -> Bounded:
    return Bounded(value, error + roundings * F32_ROUNDOFF * (abs(value) + error))


def multiply(a: Bounded, b: Bounded) -> Bounded:
    return _rounded(a.value * b.value, (abs(a.value) + a.error) * b.error + abs(b.value) * a.error)


def _divide(a: Bounded, b: Bounded) -> Bounded:
    value = a.value / b.value
    return _rounded(value, (a.error + abs(value) * b.error) / np.maximum(abs(b.value) - b.error, 0))


def _exp(x: Bounded) -> Bounded:
    value = np.exp(x.value)
    return _rounded(value, value * np.expm1(x.error) + F32_TINY, 4 + 2 * abs(x.value))


def _sigmoid(x: Any) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def _gelu(x: Any) -> Any:
    return x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2


def _gelu_tanh(x: Any) -> Any:
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def _exact(function: Callable[..., Any]) -> Callable[..., Bounded]:
    """Wraps a function that only selects or changes sign, and so adds no rounding error."""
    return lambda *xs: Bounded(
        function(*(x.value for x in xs)), functools.reduce(np.maximum, (x.error for x in xs))
    )


def _smooth(function: Callable[[Any], Any], slope: float, grows: bool) -> Callable[..., Bounded]:
    """`slope` is the maximum slope. The error is 16 roundoffs of 1, or of x if it `grows`."""
    return lambda x: Bounded(
        function(x.value), slope * x.error + 16 * F32_ROUNDOFF * (abs(x.value) if grows else 1)
    )


_OPERATORS: dict[type[ast.AST], Callable[..., Bounded]] = {
    ast.Add: lambda a, b: _rounded(a.value + b.value, a.error + b.error),
    ast.Sub: lambda a, b: _rounded(a.value - b.value, a.error + b.error),
    ast.Mult: multiply,
    ast.Div: _divide,
    ast.UAdd: _exact(np.positive),
    ast.USub: _exact(np.negative),
}
_SELECTIONS = {
    "abs": _exact(np.abs),
    "relu": _exact(lambda x: np.maximum(x, 0)),
    "min": _exact(np.minimum),
    "max": _exact(np.maximum),
    "clamp": _exact(np.clip),
}
_FUNCTIONS: dict[str, Callable[..., Bounded]] = _SELECTIONS | {
    "exp": _exp,
    "sigmoid": _smooth(_sigmoid, 0.25, grows=False),
    "tanh": _smooth(np.tanh, 1, grows=False),
    "gelu": _smooth(_gelu, 1.13, grows=True),
    "gelu_tanh": _smooth(_gelu_tanh, 1.13, grows=True),
    "silu": _smooth(lambda x: x * _sigmoid(x), 1.13, grows=True),
}
