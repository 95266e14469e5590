"""Parses the arithmetic of a custom epilogue into a tree of known operations."""

import ast
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from gemmsmith_codegen.errors import ConfigError, unknown

MAX_LENGTH = 1000
MAX_DEPTH = 32
# Each function's argument count. See epilogue/functions.hpp and verification/bounds.py.
FUNCTIONS = {
    **dict.fromkeys(("abs", "exp", "gelu", "gelu_tanh", "relu", "sigmoid", "silu", "tanh"), 1),
    **{"min": 2, "max": 2, "clamp": 3},
}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_F32_RANGE = (1.2e-38, 3.4e38)


class Node(NamedTuple):
    operation: str  # "number", "argument", "negative", an operator or a function
    operands: tuple["Node", ...] = ()
    value: float = 0  # a number's value, or an argument's index


def syntax(text: str) -> ast.expr:
    """Parses the text, ignoring letter case and line breaks."""
    if len(text) > MAX_LENGTH:
        raise ConfigError(f"the expression is longer than the limit of {MAX_LENGTH} characters")
    if foreign := re.search(r"[^\sA-Za-z0-9_.,()+*/-]", text):
        raise ConfigError(f"the expression cannot hold {foreign[0]!r}")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(" ".join(text.lower().split()), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ConfigError(
            f"{text.strip()!r} is no expression; check its brackets and operators"
        ) from None


def names_in(node: ast.expr) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def tree(node: ast.expr, arguments: Sequence[str], depth: int = 0) -> Node:
    if depth > MAX_DEPTH:
        raise ConfigError(f"the expression is nested deeper than the limit of {MAX_DEPTH} levels")

    def over(operation: str, *operands: ast.expr) -> Node:
        return Node(operation, tuple(tree(each, arguments, depth + 1) for each in operands))

    match node:
        case ast.Constant(int() | float() as value):
            if value != 0 and not _F32_RANGE[0] <= value <= _F32_RANGE[1]:
                raise ConfigError(f"the number {ast.unparse(node)} is outside the range of f32")
            return Node("number", value=float(value))
        case ast.Name(name):
            if name not in arguments:
                raise unknown("name in the expression", name, arguments)
            return Node("argument", value=arguments.index(name))
        case ast.UnaryOp(ast.USub(), operand):
            return over("negative", operand)
        case ast.UnaryOp(ast.UAdd(), operand):
            return tree(operand, arguments, depth + 1)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return over(_OPERATORS[type(operator)], left, right)
        case ast.Call(ast.Name(name), given, []):
            if name not in FUNCTIONS:
                raise unknown("function", name, FUNCTIONS)
            if len(given) != FUNCTIONS[name]:
                raise ConfigError(f"{name} takes {FUNCTIONS[name]} argument(s), not {len(given)}")
            return over(name, *given)
    raise ConfigError(
        f"the expression may use numbers, names, + - * / and the functions {', '.join(FUNCTIONS)}"
    )
