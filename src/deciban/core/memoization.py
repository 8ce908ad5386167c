"""Values that are computed on first use."""

import functools
from collections.abc import Callable
from typing import Any, cast

_MAX_CACHED_RESULTS = 16


class cached_attribute[Value]:
    """Like `functools.cached_property`, except that concurrent first reads all return the same object."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        # Two threads may both compute it, but both get the first result, whose address a kernel may already hold.
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


def cached_method[Method: Callable[..., Any]](method: Method) -> Method:
    """Cache a method's last `_MAX_CACHED_RESULTS` computed results on the instance. A result of None is not cached.

    The method's arguments must be positional and hashable.
    """
    cache_name = f"_cached_{method.__name__}"

    @functools.wraps(method)
    def call_cached(self: Any, *arguments: Any) -> Any:
        results = vars(self).get(cache_name, {})
        result = results.get(arguments)
        if result is None:
            result = method(self, *arguments)
            # A new dict, so that no other thread meets one that is changing. Copying hashes no key again.
            results = results | {arguments: result}
            if len(results) > _MAX_CACHED_RESULTS:
                del results[next(iter(results))]
            vars(self)[cache_name] = results
        return result

    return cast(Method, call_cached)
