"""The table of API operations, from which the routes and the OpenAPI description are generated."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from deciban.web.api import documents, judgments, requests, search, service


class Operation(NamedTuple):
    """One HTTP method on one path. The handler's docstring and return type appear in the OpenAPI description."""

    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    request_type: type[requests.Request]
    handler: Callable[[service.Service, Any], Any]
    changes_documents: bool = False

    @property
    def has_body(self) -> bool:
        """Whether the parameters are in a JSON body, as opposed to the URL."""
        return self.method in ("POST", "PUT")

    @property
    def is_search(self) -> bool:
        """Whether it runs a query, and so is subject to the server's timeout."""
        return issubclass(self.request_type, (requests.Filtering, requests.Batch))

    @property
    def is_read_only(self) -> bool:
        return self.method == "GET" or self.handler in (search.search_documents, search.search_batch)


OPERATIONS = (
    Operation("GET", "/api/search", requests.Search, search.search_documents),
    Operation("POST", "/api/search", requests.PostedSearch, search.search_documents),
    Operation("POST", "/api/batch", requests.Batch, search.search_batch),
    Operation("GET", "/api/facets", requests.Facets, search.count_facets),
    Operation("GET", "/api/explain", requests.Explain, search.explain_document),
    Operation("GET", "/api/export", requests.Export, search.export_documents),
    Operation("POST", "/api/judge", requests.Judge, judgments.update_judgments),
    Operation("GET", "/api/judgments", requests.Asking, judgments.list_judgments),
    Operation("GET", "/api/queries", requests.Earlier, judgments.list_earlier_queries),
    Operation("GET", "/api/saved", requests.Request, judgments.list_saved_queries),
    Operation("PUT", "/api/saved", requests.Save, judgments.save_query),
    Operation("DELETE", "/api/saved", requests.Forget, judgments.delete_saved_query),
    Operation("GET", "/api/review", requests.Filtering, judgments.get_review_state),
    Operation("POST", "/api/review/answer", requests.Answer, judgments.answer_review),
    Operation("POST", "/api/review/undo", requests.Filtering, judgments.undo_review),
    Operation("GET", "/api/documents", requests.SomeDocuments, documents.get_documents),
    Operation("POST", "/api/documents", requests.NewDocuments, documents.add_documents, changes_documents=True),
    Operation("DELETE", "/api/documents", requests.SomeDocuments, documents.delete_documents, changes_documents=True),
    Operation("GET", "/api/documents/{id}", requests.OneDocument, documents.get_document),
    Operation(
        "DELETE", "/api/documents/{id}", requests.OneDocument, documents.delete_documents, changes_documents=True
    ),
    Operation("GET", "/api/info", requests.Request, service.get_info),
    Operation("GET", "/api/health", requests.Request, service.get_health),
)
