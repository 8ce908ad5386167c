"""A fast, exact, probabilistic search engine."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from deciban.api import *  # noqa: F403
else:
    # The names in api.py load on first use, so that `deciban --help` doesn't import NumPy and Numba.
    def __getattr__(name: str) -> Any:
        if name.isidentifier() and importlib.util.find_spec(f"deciban.{name}"):
            return importlib.import_module(f"deciban.{name}")
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("deciban.api")
            if name == "__all__" or name in api.__all__:
                globals()[name] = getattr(api, name)
                return globals()[name]
        raise AttributeError(f"module 'deciban' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
