"""Handlers that get, add and delete documents."""

from deciban.formats import Document
from deciban.web.api import requests, responses
from deciban.web.api.service import Service

_MAX_TITLE_LENGTH = 300
_TITLE_FIELDS = ("title", "Title", "name")


def get_document(service: Service, request: requests.OneDocument) -> responses.Found:
    """Get a stored document."""
    return _fetch_document(service, request.id)


def get_documents(service: Service, request: requests.SomeDocuments) -> responses.Documents:
    """Get several stored documents. Unlike the path form, this accepts ids such as `..`."""
    return responses.Documents([_fetch_document(service, external_id) for external_id in dict.fromkeys(request.id)])


def add_documents(service: Service, request: requests.NewDocuments) -> responses.Added:
    """Add documents, or replace those with the same ids."""
    # The request type accepts only dicts, which matters because `add` treats a string as a file path.
    report = service.index.add(request.documents, id_field=request.id_field)
    return responses.Added(report.added, report.replaced)


def delete_documents(service: Service, request: requests.SomeDocuments | requests.OneDocument) -> responses.Deleted:
    """Delete documents by id, and return the number deleted."""
    return responses.Deleted(service.index.delete(request.id))


def get_title(document: Document) -> str | None:
    """Return the first non-empty title field, truncated and with whitespace normalized, or None."""
    for field in _TITLE_FIELDS:
        if field in document and type(title := document[field]) is str and title.strip():
            return " ".join(title[:_MAX_TITLE_LENGTH].split())
    return None


def _fetch_document(service: Service, external_id: str) -> responses.Found:
    document = service.index[external_id]
    return responses.Found(external_id, get_title(document), document)
