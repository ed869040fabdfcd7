"""Explaining object detectors by body part or by any other regions."""
