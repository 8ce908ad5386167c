"""Adapters for other frameworks. Each module needs its own extra, and is imported only on demand."""
