"""Errors, limits, optional imports and the JIT policy."""
