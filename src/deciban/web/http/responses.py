"""Encoding of handler results and exceptions as HTTP responses."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from starlette.types import Send

from deciban.core import errors
from deciban.formats.export import format_json_line
from deciban.web.api.queries import ParameterSyntaxError
from deciban.web.api.responses import File, Problem

Headers = Sequence[tuple[bytes, bytes]]

_SECURITY_HEADERS = (b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")
_JSON_HEADERS = (b"content-type", b"application/json"), *_SECURITY_HEADERS
_MAX_HEADER_NOTE_LENGTH = 250
_encode_with_msgspec = msgspec.json.Encoder().encode

# These errors contain server paths, so the client gets a fixed message and the original is logged.
_REDACTED_MESSAGES = {
    errors.IndexLockedError: "another writer holds the index; try again",
    errors.WriteError: "the index can't be written to; see the server's log",
    errors.DamagedIndexError: "the index is damaged; see the server's log",
    errors.IndexNotFoundError: "the index no longer exists",
    errors.DecibanError: "the index is unusable; see the server's log",
}


class HttpResponse(NamedTuple):
    status: int
    headers: Headers
    body: bytes

    async def send(self, send: Send) -> None:
        headers = [*self.headers, (b"content-length", b"%d" % len(self.body))]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


class RequestError(Exception):
    """A request that is rejected, with the HTTP status `status`, before its handler runs."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def build_success_response(result: object) -> HttpResponse:
    """Encode a handler's result as a download if it is a `File`, and otherwise as JSON.

    A `File`'s first note is sent, truncated, in the `deciban-note` header.
    """
    if type(result) is File:
        content_type, disposition = f"{result.media_type}; charset=utf-8", f'attachment; filename="{result.name}"'
        headers = (
            (b"content-type", content_type.encode()),
            (b"content-disposition", disposition.encode()),
            *_SECURITY_HEADERS,
        )
        # JSON escapes all but printable ASCII. Proxies limit the size of headers, so only the first note is sent.
        notes = (
            [(b"deciban-note", json.dumps(result.notes[0][:_MAX_HEADER_NOTE_LENGTH]).encode())] if result.notes else []
        )
        return HttpResponse(200, (*headers, *notes), result.content)
    return HttpResponse(200, _JSON_HEADERS, _encode_json(result))


def build_error_response(status: int, message: str, headers: Headers = ()) -> HttpResponse:
    return HttpResponse(status, (*_JSON_HEADERS, *headers), _encode_json(Problem(message)))


def convert_exception(error: Exception, index_directory: Path | None) -> HttpResponse:
    """Map `error` to an error response, with `index_directory` redacted from the message if it is absolute.

    Index failures (409) and unexpected errors (500) are logged, and the client gets a fixed message.
    """
    match error:
        case RequestError():
            return build_error_response(error.status, str(error))
        case ParameterSyntaxError():
            return HttpResponse(400, _JSON_HEADERS, _encode_json(Problem(str(error), error.parameter, error.column)))
        case errors.UnknownDocumentError():
            return build_error_response(404, str(error))
        case errors.SearchTimeoutError() | errors.SearchCancelledError():
            return build_error_response(503, _redact_path(index_directory, error))
        case errors.MissingExtraError():
            return build_error_response(409, f"on the server, {_redact_path(index_directory, error)}")
        case errors.QueryError() | errors.InputError():
            return build_error_response(400, _redact_path(index_directory, error))
        case errors.DecibanError():
            logging.getLogger("deciban").warning("%s", error)
            return build_error_response(
                409,
                next(message for error_type, message in _REDACTED_MESSAGES.items() if isinstance(error, error_type)),
            )
    logging.getLogger("uvicorn.error").error("A request failed", exc_info=error)
    return build_error_response(500, "internal server error; see the server's log")


def _redact_path(index_directory: Path | None, error: Exception) -> str:
    """Return the message of `error`, with `index_directory` replaced if it is absolute."""
    if index_directory and index_directory.is_absolute():
        return str(error).replace(str(index_directory), "the index")
    return str(error)


def _encode_json(result: object) -> bytes:
    """Encode `result` with msgspec, falling back to `format_json_line` for values that msgspec rejects."""
    try:
        return _encode_with_msgspec(result)
    except TypeError, ValueError, OverflowError:  # A document may have a lone surrogate or a null key.
        return format_json_line(msgspec.to_builtins(result, enc_hook=str)).encode()
