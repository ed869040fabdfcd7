"""Recompute only what a changed rectangle of the input can reach (after Krypton, SIGMOD 2019).

`tracing` watches a model's own code and turns its local operations into the `nodes` of a graph;
`kernels` runs them. Nothing here knows any model by name.
"""
