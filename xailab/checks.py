"""Argument checks whose errors all read alike. Any part of the package may use them."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any, TypeVar

Choice = TypeVar("Choice")


def check_choice(name: str, value: Choice, choices: Collection[Any]) -> Choice:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_count(name: str, value: Any, lowest: int, highest: int) -> int:
    if not (isinstance(value, Real) and lowest <= float(value) <= highest and value % 1 == 0):
        raise ValueError(
            f"{name} must be a whole number from {lowest} to the limit of {highest:,}; "
            f"got {value!r}."
        )
    return int(float(value))


def check_options(function: str, given: Collection[str], known: Collection[str]) -> None:
    for name in sorted(set(given) - set(known)):
        close = difflib.get_close_matches(name, known, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"It takes {', '.join(known)}."
        raise TypeError(f"{function}() has no option {name!r}. {advice}")


def entry(name: str, value: Any, table: Mapping[str, Choice]) -> Choice | Callable[..., Any]:
    """The table's entry of that name, or `value` itself if it is a function."""
    return value if callable(value) else table[check_choice(name, value, table)]


def name_of(value: Any) -> str:
    """What settings and captions call a table's entry or a user's function."""
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
