"""The search page's static files, served with a Content Security Policy that allows no other resources."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

_STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
# The `mimetypes` table on Windows may map scripts to text/plain.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _CONTENT_SECURITY_POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-cache",
}


class StaticFiles:
    """The contents of the static directory, read once at startup so that no request accesses the file system."""

    def __init__(self) -> None:
        self._files = {
            path.relative_to(_STATIC_DIRECTORY).as_posix(): (path.read_bytes(), _MEDIA_TYPES[path.suffix])
            for path in _STATIC_DIRECTORY.rglob("*")
            if path.suffix in _MEDIA_TYPES
        }

    async def serve_file(self, request: Request) -> Response:
        """Return the file in the `name` path parameter, by default `index.html`, or raise a 404 `HTTPException`."""
        name = request.path_params.get("name", "index.html")
        if name not in self._files:
            raise HTTPException(404)
        content, media_type = self._files[name]
        return Response(content, headers=_HEADERS, media_type=media_type)
