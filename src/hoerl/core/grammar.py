"""The text form of losses, penalties and kernels. It is parsed, never evaluated."""

import ast
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from hoerl.core.components import Component
from hoerl.core.errors import check_choice, unknown

C = TypeVar("C", bound=Component)

MAX_LENGTH = 100_000
_WORDS = {"inf": math.inf, "true": True, "false": False, "none": None}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {ast.Add: operator.add, ast.Mult: operator.mul}


def resolve(given: object, base: type[C]) -> C:
    """Return ``given``, an object or its text, as a member of the family of ``base``."""
    if isinstance(given, base):
        return given
    if not isinstance(given, str):
        raise ValueError(f"A {base.family} is text or a {base.__name__} object, not {given!r}.")
    if len(given) > MAX_LENGTH:
        raise ValueError(f"The {base.family} text is over {MAX_LENGTH:,} characters long.")
    try:
        result = _term(ast.parse(given.strip(), mode="eval").body, base)
    except (SyntaxError, TypeError, OverflowError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ValueError(f"Cannot read the {base.family} {given[:200]!r}: {reason}.") from None
    if not isinstance(result, base):
        raise unknown(base.family, given, base.members())
    return result


def _term(node: ast.expr, base: type[Component]) -> Any:
    """Read a place where a bare word names a member of the family."""
    match node:
        case ast.Name(id=name):
            return _member(name, base)()
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
            member = _member(name, base)
            for keyword in keywords:
                check_choice(f"option of {name}", keyword.arg, inspect.signature(member).parameters)
            options = {str(keyword.arg): _argument(keyword.value, base) for keyword in keywords}
            return member(*(_argument(arg, base) for arg in args), **options)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_term(left, base), _term(right, base))
        case ast.Constant(value=int() | float() as number):
            return float(number)
    raise SyntaxError(f"{ast.unparse(node)!r} is not part of the grammar; quote unusual names")


def _argument(node: ast.expr, base: type[Component]) -> Any:
    """Read a place where a bare word is a column name or a choice."""
    match node:
        case ast.Name(id=word):
            return _WORDS.get(word, word)
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_argument(operand, base)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_argument(item, base) for item in items]
        case ast.Dict(keys=keys, values=values) if all(keys):
            pairs = zip(keys, values, strict=True)
            return {_argument(key, base): _argument(value, base) for key, value in pairs if key}
    return _term(node, base)


def _member(name: str, base: type[Component]) -> Any:
    members = base.members()
    spellings = {key.replace("_", ""): member for key, member in members.items()}
    member = spellings.get(name.lower().replace("_", ""))
    if member is None:
        raise unknown(base.family, name, members)
    return member
