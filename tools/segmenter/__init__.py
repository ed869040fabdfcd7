"""Rebuilds the weights of xailab's part segmenter. docs/segmenter.md describes the recipe."""
