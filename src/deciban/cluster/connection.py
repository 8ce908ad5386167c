"""Connects to a Ray cluster, or starts a private Ray instance on this machine."""

import contextlib
import logging
import os
import pkgutil
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from deciban.core.errors import ClusterError
from deciban.core.extras import import_extra

PRIVATE_ADDRESS = "local"
NO_TPU = {"TPU": 0}
"""Disables TPU detection, which queries Google's metadata server if it finds one."""
_LOOPBACK_PREFIXES = ("127.", "localhost:", "[::1]:")


def _skip_service(*_arguments: object, **_options: object) -> None:
    """Do nothing. It replaces a `Node.start_*` method, so that Ray doesn't start that service."""


# These are all the private names of Ray that deciban uses. pyproject.toml caps Ray's version because of them, and
# tests/cluster/test_ray_internals.py checks each. Ray reads the constants from environment variables, but only on
# import: that is too late if the program has imported Ray, and would outlast this connection if it hasn't.
LOOPBACK_OVERRIDES: dict[str, object] = {
    # Otherwise Ray replaces 127.0.0.1, even as `_node_ip_address`, with the source address of the route to 8.8.8.8.
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": False
}
PRIVATE_RAY_OVERRIDES = LOOPBACK_OVERRIDES | {
    # Under `uv run`, Ray would copy the working directory and install its dependencies again for the workers.
    "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,
    # The API server queries cloud metadata addresses, even with the dashboard and usage statistics disabled.
    "ray._private.node.Node.start_api_server": _skip_service,
    # The autoscaler and the log monitor are unused processes, which `ray.init` has no option to disable.
    "ray._private.node.Node.start_monitor": _skip_service,
    "ray._private.node.Node.start_log_monitor": _skip_service,
}

_connection_lock = threading.Lock()
_address: str | None = None
"""The address that this module last connected to."""
_is_inherited = False


def ensure_connected(address: str | None) -> Any:
    """Return the `ray` module, connecting first if necessary. An existing connection, even the user's, is reused.

    Raises `ClusterError` if connecting fails, or if `address` differs from the one that this module connected to.
    """
    global _address
    with _connection_lock:
        ray = _import_ray()
        if not ray.is_initialized():
            _address = _resolve_address(address)
            connection_future: Future[None] = Future()
            threading.Thread(target=_connect_and_block, args=(ray, _address, connection_future), daemon=True).start()
            connection_future.result()
        elif address and _address and address != _address:
            raise ClusterError(f"can't join Ray at {address}, since this process already uses Ray at {_address}")
    return ray


def is_private(address: str | None) -> bool:
    """Return whether this process uses, or would start for `address`, a private Ray instance."""
    return (_address if is_connected() else _resolve_address(address)) == PRIVATE_ADDRESS


def is_connected() -> bool:
    is_initialized = getattr(sys.modules.get("ray"), "is_initialized", None)  # Another thread may be importing it.
    return bool(is_initialized and is_initialized())


def is_inherited() -> bool:
    """Return whether this process was forked from one with a Ray connection, which it can neither use nor replace."""
    return _is_inherited


@contextlib.contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Make a Ray instance that starts in this block listen only on loopback and open no external connections."""
    # Ray's child processes read these variables at startup.
    environment = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # Overrides come first because they may import Ray, which would keep the variables' values after the block.
    with _override_attributes(PRIVATE_RAY_OVERRIDES), _override_environment(environment):
        yield


def _resolve_address(address: str | None) -> str:
    return address or os.environ.get("RAY_ADDRESS") or PRIVATE_ADDRESS


@contextlib.contextmanager
def _override_attributes(overrides: Mapping[str, object]) -> Iterator[None]:
    """Temporarily set attributes by dotted path. A missing one is an error, so Ray never starts without it."""
    with contextlib.ExitStack() as stack:
        for path, value in overrides.items():
            owner_path, _, name = path.rpartition(".")
            try:
                owner = pkgutil.resolve_name(owner_path)
                original = getattr(owner, name)
            except (AttributeError, ImportError) as error:
                raise ClusterError(f"this version of Ray is not supported, because it has no {path}") from error
            stack.callback(setattr, owner, name, original)
            setattr(owner, name, value)
        yield


@contextlib.contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in variables.items():
            stack.callback(_set_variable, name, os.environ.get(name))
            os.environ[name] = value
        yield


def _import_ray() -> Any:
    if is_connected():
        return import_extra("ray", "cluster")
    # Ray reads this variable on import. Without it, a server that receives SIGTERM prints a C++ stack trace.
    with _override_environment({"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}):
        return import_extra("ray", "cluster")


def _connect(ray: Any, address: str) -> None:
    logging_options = {"log_to_driver": False, "logging_level": logging.ERROR}
    if address == PRIVATE_ADDRESS:
        with restrict_to_loopback():
            ray.init(address, include_dashboard=False, resources=dict(NO_TPU), **logging_options)
    else:
        with _override_attributes(LOOPBACK_OVERRIDES if address.startswith(_LOOPBACK_PREFIXES) else {}):
            ray.init(address, **logging_options)


def _connect_and_block(ray: Any, address: str, connection_future: Future[None]) -> None:
    """Connect, resolve `connection_future`, and block forever.

    Ray's processes exit with the thread that started them. Ray itself stops them when the interpreter exits.
    """
    try:
        _connect(ray, address)
    except Exception as error:
        action = "start Ray" if address == PRIVATE_ADDRESS else f"join Ray at {address}"
        connection_future.set_exception(ClusterError(f"can't {action}: {' '.join(str(error).split())}"))
    else:
        connection_future.set_result(None)
        threading.Event().wait()


def _set_variable(name: str, value: str | None) -> None:
    """Set the environment variable `name`, or unset it if `value` is None."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _record_fork() -> None:
    """In a forked child, record whether the parent was connected or connecting to Ray, for `is_inherited`."""
    global _is_inherited
    _is_inherited = _connection_lock.locked() or is_connected()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)
