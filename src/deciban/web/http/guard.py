"""Access control: checks of the Host header, the request's origin and the bearer token."""

import functools
import hmac
import ipaddress
import re
from collections.abc import Iterable

from starlette.types import ASGIApp, Receive, Scope, Send

from deciban.web.http.responses import HttpResponse, build_error_response

_AUTHORITY_PATTERN = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_TRUSTED_FETCH_SITES = (b"same-origin", b"none")


class AccessControlMiddleware:
    """ASGI middleware that rejects unknown hosts, cross-site requests and API requests without the token."""

    def __init__(self, app: ASGIApp, hosts: Iterable[str], token: str | None) -> None:
        self._app, self._token = app, token and token.encode()
        self._allowed_hosts = {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (response := self._check_request(scope)):
            await response.send(send)
        else:
            await self._app(scope, receive, send)

    def _check_request(self, scope: Scope) -> HttpResponse | None:
        """Return an error response if the request must be rejected, or else None."""
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"").lower()
        name = _parse_host_name(host)
        # DNS rebinding works with a host name, but not with an IP address.
        if not (is_loopback(name) or name in self._allowed_hosts or (self._token and _parse_ip_address(name))):
            return build_error_response(403, "the Host header is not allowed; start the server with --allow-host NAME")
        if b"origin" in headers:
            origin = headers[b"origin"].lower().partition(b"://")[2]
            # A proxy may have replaced the host that the browser requested.
            if origin != host and (
                _parse_host_name(origin) == name or _parse_host_name(origin) not in self._allowed_hosts
            ):
                return build_error_response(403, "cross-site requests are not allowed")
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path == "/" or path.startswith("/static/"):  # Static files hold no index data, so links to them work.
            return None
        if headers.get(b"sec-fetch-site", b"none") not in _TRUSTED_FETCH_SITES:
            return build_error_response(403, "cross-site requests are not allowed")
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._token):
                challenge = [(b"www-authenticate", b"Bearer")]
                return build_error_response(
                    401, "missing or invalid token; send Authorization: Bearer TOKEN", challenge
                )
        return None


@functools.lru_cache(maxsize=64)
def is_loopback(name: str) -> bool:
    """Return whether `name` is `localhost` or a loopback IP address. Host names are not resolved."""
    address = _parse_ip_address(name)
    return address.is_loopback if address else name == "localhost"


def _parse_host_name(authority: bytes) -> str:
    """Return the host of a `host[:port]` authority, or an empty string if it is malformed."""
    match = _AUTHORITY_PATTERN.fullmatch(authority)
    return (match[1] or match[2]).decode() if match else ""


def _parse_ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
