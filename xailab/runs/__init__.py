"""Saved files and resumable work. Imports nothing else of xailab."""
