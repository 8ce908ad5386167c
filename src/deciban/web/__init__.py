"""The search page and the HTTP API."""

from deciban.core.extras import import_extra

import_extra("fastapi", "web")
import_extra("uvicorn", "web")

from deciban.web.app import create_app  # noqa: E402
from deciban.web.server import create_listener, run_server  # noqa: E402

__all__ = ["create_app", "create_listener", "run_server"]
