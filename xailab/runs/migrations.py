"""Bring the content of an older file up to the present format, one version at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_SURROUNDINGS = ("above", "below", "to the left", "to the right")


def _from_1(kind: str, content: dict[str, Any]) -> None:
    """Version 2 counts the players that a game added, and has more settings."""
    if kind == "piece" and "explanation" in content:
        _from_1("explanation", content["explanation"])
        content["losses"] = {}
    if kind == "fine-tuning":
        content["recipe"].setdefault("focus", 0.0)
    if kind == "evaluation":
        settings = content.get("settings", content)
        cam = settings.pop("cam")
        settings |= {"methods": [cam | {"computed in": cam["precision"]}], "piece size": 64}
    if kind == "saliency":
        content |= {"subjects": [], "misses": []}
        content["settings"]["quantity"] = "probability"
    if kind == "explanation" and content["box"]:
        settings, regions = content["settings"], content["regions"]
        settings |= {"others": [], "visible": None, "segmenter": None, "hides more": False}
        if settings["surroundings"]:
            regions["added"] = sum(name in _SURROUNDINGS for name in regions["names"])


# Each changes content of its version, in place, into that of the next.
MIGRATIONS: dict[int, Callable[[str, dict[str, Any]], None]] = {1: _from_1}
