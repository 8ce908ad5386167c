"""Document serialization: MessagePack, with extension types for dates, decimals, UUIDs and large integers."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgpack
import numpy as np

PACKING_ERRORS = (TypeError, ValueError, OverflowError, RecursionError)

# A type's index is its stored extension code: append only. `datetime` precedes its base class, `date`.
_EXTENSIONS: list[tuple[type, Callable[[str], object]]] = [
    (datetime, datetime.fromisoformat),
    (date, date.fromisoformat),
    (time, time.fromisoformat),
    (Decimal, Decimal),
    (UUID, UUID),
    (int, int),  # Reached only by integers wider than 64 bits.
]


def _encode_extension(value: object) -> object:
    """Convert a value that MessagePack does not support to an extension type or a supported value."""
    if isinstance(value, datetime) and value != value:  # pandas' NaT.
        return None
    for code, (value_type, _) in enumerate(_EXTENSIONS):
        if isinstance(value, value_type):
            return msgpack.ExtType(code, str(value).encode())
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, PurePath | timedelta):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} can't be stored")


def _decode_extension(code: int, text: bytes) -> object:
    return _EXTENSIONS[code][1](text.decode())


def create_packer() -> Callable[[object], bytes]:
    """Return a function that serializes one value. It reuses a buffer, so it is not thread-safe."""
    pack: Callable[[object], bytes] = msgpack.Packer(default=_encode_extension, unicode_errors="surrogatepass").pack
    return pack


def unpack(data: bytes | memoryview) -> Any:
    """Deserialize a value that was serialized by `create_packer`."""
    return msgpack.unpackb(data, ext_hook=_decode_extension, strict_map_key=False, unicode_errors="surrogatepass")
