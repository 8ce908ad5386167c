"""The ASGI endpoint that decodes requests and calls their handlers.

It uses msgspec directly, because FastAPI's parameter and response handling would take longer than a search.
"""

from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from deciban.core.deadline import Deadline
from deciban.core.notes import NoteCollector
from deciban.index.arguments import start_deadline
from deciban.web import limits
from deciban.web.api.operations import Operation
from deciban.web.api.responses import ResponseWithNotes
from deciban.web.api.service import Service
from deciban.web.http.cancellation import await_cancellable
from deciban.web.http.responses import HttpResponse, RequestError, build_success_response, convert_exception
from deciban.web.http.workers import WorkerPool


class Endpoint:
    """An ASGI application for all the operations on one path."""

    def __init__(self, operations: Iterable[Operation], service: Service, workers: WorkerPool) -> None:
        self._service, self._workers = service, workers
        self._operations: dict[str, Operation] = {operation.method: operation for operation in operations}
        self.methods = list(self._operations)
        self._list_parameters = {
            field.name
            for operation in self._operations.values()
            for field in msgspec.inspect.type_info(operation.request_type).fields  # type: ignore[attr-defined]
            if isinstance(getattr(field.type, "type", field.type), msgspec.inspect.ListType)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        operation = self._operations.get(scope["method"]) or self._operations["GET"]  # The router adds HEAD.
        try:
            if operation.changes_documents and not self._service.writable:
                raise RequestError(403, "changing documents is disabled; start the server with --writable")
            body = await _read_body(operation, scope, receive) if operation.has_body else None
        except RequestError as error:
            http_response = convert_exception(error, None)
        else:
            deadline = Deadline(self._service.timeout if operation.is_search else None)
            future = self._workers.submit(self._handle_request, operation, scope, body, deadline)
            # A change that the server has received is completed, even if its client disconnects.
            http_response = await (
                await_cancellable(future, deadline, receive)
                if operation.is_search and operation.is_read_only
                else future
            )
        await http_response.send(send)

    def _handle_request(
        self, operation: Operation, scope: Scope, body: bytearray | None, deadline: Deadline
    ) -> HttpResponse:
        """Decode the request, call its handler and encode the result or error. Runs on a worker thread."""
        try:
            deadline.check()  # It may have expired, or been cancelled, in the queue.
            request = self._decode_request(operation, scope, body)
            with deadline, start_deadline(getattr(request, "timeout", None)), NoteCollector() as notes:
                response = operation.handler(self._service, request)
            if notes and isinstance(response, ResponseWithNotes):
                response.notes = notes
            return build_success_response(response)
        except Exception as error:
            return convert_exception(error, self._service.index.path)

    def _decode_request(self, operation: Operation, scope: Scope, body: bytearray | None) -> Any:
        """Decode the JSON `body`, or the URL's parameters if it is None, as the operation's request type.

        Raises `RequestError` with status 400 if the request is invalid.
        """
        try:
            if body is not None:
                return msgspec.json.decode(body, type=operation.request_type)
            return msgspec.convert(self._parse_url_parameters(scope), operation.request_type, strict=False)
        except (msgspec.DecodeError, msgspec.ValidationError) as error:
            raise RequestError(400, str(error).replace("`$.", "`")) from None
        except UnicodeError:
            raise RequestError(400, "the request is not valid UTF-8") from None
        except RecursionError:
            raise RequestError(400, "the body is nested too deeply") from None

    def _parse_url_parameters(self, scope: Scope) -> dict[str, Any]:
        """Return the path and query parameters. Only a list parameter may be repeated."""
        parameters: dict[str, Any] = dict(scope["path_params"])
        # Starlette's `QueryParams` would replace invalid UTF-8 instead of raising.
        for name, value in parse_qsl(scope["query_string"].decode(), keep_blank_values=True, errors="strict"):
            if name in self._list_parameters:
                parameters.setdefault(name, []).append(value)
            elif name in parameters:
                raise RequestError(400, f"the parameter {name!r} appears more than once")
            else:
                parameters[name] = value
        return parameters


async def _read_body(operation: Operation, scope: Scope, receive: Receive) -> bytearray:
    """Read a JSON request's body, or raise `RequestError` if it has another type, is too large or is truncated."""
    headers = Headers(scope=scope)
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise RequestError(415, "send the body as JSON, with Content-Type: application/json")
    limit = limits.MAX_DOCUMENTS_BODY_BYTES if operation.changes_documents else limits.MAX_BODY_BYTES
    body, declared_length, has_more = bytearray(), int(headers.get("content-length", 0)), True
    while max(declared_length, len(body)) <= limit:  # A chunked body declares no length.
        if not has_more:
            return body
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RequestError(400, "the client disconnected before sending the whole body")
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
    raise RequestError(413, f"the body is larger than this server's limit of {limit >> 20} MiB")
