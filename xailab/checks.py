"""Argument checks whose errors all read alike. Any part of the package may use them."""

from __future__ import annotations

from collections.abc import Collection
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
