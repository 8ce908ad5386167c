"""Immutable segments, the commits that list them, and the judgment store.

docs/reference/index-format.md specifies every stored byte.
"""
