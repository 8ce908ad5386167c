"""What connection.py assumes about Ray's private API. Run these before raising the cap on Ray's version.

No test here starts Ray or opens a socket.
"""

import inspect
import os
import pkgutil
import re
import subprocess
import sys

import pytest

from deciban import ClusterError
from deciban.cluster import connection
from deciban.cluster.connection import PRIVATE_RAY_OVERRIDES, restrict_to_loopback

pytestmark = pytest.mark.requires("ray")


@pytest.mark.parametrize("path", PRIVATE_RAY_OVERRIDES)
def test_attribute_is_overridden_and_restored(path):
    original = pkgutil.resolve_name(path)
    assert type(original) is type(PRIVATE_RAY_OVERRIDES[path]), f"the type of {path} changed"
    with restrict_to_loopback():
        assert pkgutil.resolve_name(path) is PRIVATE_RAY_OVERRIDES[path]
    assert pkgutil.resolve_name(path) is original


@pytest.mark.parametrize("path", PRIVATE_RAY_OVERRIDES)
def test_missing_attribute_is_named_before_ray_starts(path, monkeypatch):
    monkeypatch.delattr(path)
    environment = dict(os.environ)
    with pytest.raises(ClusterError, match=f"has no {re.escape(path)}$"), restrict_to_loopback():
        pytest.fail("the block ran without the override")
    assert dict(os.environ) == environment


def test_node_has_no_unreviewed_service():
    from ray._private.node import Node

    started = {"gcs_server", "head_processes", "ray_processes", "raylet", "reaper_process"}
    disabled = {"api_server", "log_monitor", "monitor", "ray_client_server"}  # The last one is opt-in.
    actual = {name.removeprefix("start_") for name in vars(Node) if name.startswith("start_")}
    assert actual == started | disabled, "Node.start_* changed: check what each new service binds and contacts"


@pytest.mark.parametrize("method", ["start_api_server", "start_log_monitor", "start_monitor"])
def test_service_starts_only_through_overridden_method(method):
    from ray._private.node import Node

    call = f"services.{method}("
    assert inspect.getsource(getattr(Node, method)).count(call) == 1, f"Node.{method} no longer calls {call})"
    assert inspect.getsource(Node).count(call) == 1, f"Node calls {call}) outside Node.{method}"


def test_node_address_is_loopback(monkeypatch):
    import ray

    monkeypatch.setattr("ray._private.worker._global_node", None)
    monkeypatch.setattr("ray._private.services.node_ip_address_from_perspective", lambda _: "192.0.2.1")
    assert "ENABLE_RAY_CLUSTER" in inspect.getsource(ray.util.get_node_ip_address)
    with restrict_to_loopback():
        assert ray.util.get_node_ip_address() == "127.0.0.1", "ENABLE_RAY_CLUSTER no longer selects loopback"


def test_uv_run_hook_is_disabled(monkeypatch):
    from ray._private.worker import _maybe_modify_runtime_env

    module = "ray._private.runtime_env.uv_runtime_env_hook"
    monkeypatch.setattr(f"{module}._get_uv_run_cmdline", lambda: ["uv", "run", "main.py"])
    monkeypatch.setattr(f"{module}.hook", lambda _: {"py_executable": "uv run"})
    with restrict_to_loopback():
        assert _maybe_modify_runtime_env({}, True) == {}, "RAY_ENABLE_UV_RUN_RUNTIME_ENV no longer disables the hook"


def test_import_disables_failure_signal_handler():
    script = f"""
import os
from {connection.__name__} import _import_ray

constants = _import_ray()._private.ray_constants
print(constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER" in os.environ)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "True False\n", result.stderr
