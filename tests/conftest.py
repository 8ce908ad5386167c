import importlib.util
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline: the first example of a test may have to compile a kernel.
settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile("quick")

PYTHON_314_MODULES = {
    "onnxruntime": "ONNX Runtime has no build",
    "pyterrier": "PyTerrier's dependency lz4 has no wheel",
    "ray": "Ray has no build",
}


def pytest_collection_modifyitems(items):
    """Apply the `requires` marker. On Python 3.14 it never skips, so a missing module fails the test."""
    # After `ray.shutdown()`, a forked child crashes in Ray's own library, so the tests that fork must come first.
    items.sort(key=lambda item: "cluster" in item.fixturenames)
    for item in items:
        for marker in item.iter_markers("requires"):
            (module,) = marker.args
            reason = f"needs Python 3.14: {PYTHON_314_MODULES[module]} for Python 3.{sys.version_info.minor}"
            if sys.version_info >= (3, 15) and importlib.util.find_spec(module) is None:
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session")
def shared():
    """The directory of public test collections, which lies beside the checkout and is not part of it."""
    directory = Path(__file__).parents[2] / "shared"
    if not (directory / "collections").is_dir():
        pytest.skip("the public test collections are not in ../shared")
    return directory
