"""Handlers for stored judgments, saved queries and reviews."""

import msgspec

from deciban.core.errors import UnknownDocumentError
from deciban.index import Index
from deciban.review import Review
from deciban.storage.judgments.listings import EarlierQuery
from deciban.web.api import requests, responses
from deciban.web.api.documents import get_title
from deciban.web.api.queries import build_required_query, to_query_parameters
from deciban.web.api.search import to_hit_response
from deciban.web.api.service import Service


def list_judgments(service: Service, request: requests.Asking) -> responses.Judgments:
    """List a query's stored judgments, oldest first."""
    index = service.index
    stored = index.judgments(build_required_query(request))
    return responses.Judgments(
        [
            responses.Judgment(judgment.id, judgment.grade, _find_title(index, judgment.id), judgment.missing)
            for judgment in stored
        ]
    )


def update_judgments(service: Service, request: requests.Judge) -> responses.Judgments:
    """Store or withdraw judgments, which then affect this query and similar ones. Returns all of its judgments."""
    index, query = service.index, build_required_query(request)
    grades = {external_id: grade for external_id, grade in request.grades.items() if grade is not None}
    if grades or request.complete is not None or request.outside:
        index.judge(query, grades, complete=request.complete, outside=request.outside or None)
    if withdrawn_ids := [external_id for external_id in request.grades if external_id not in grades]:
        index.withdraw(query, withdrawn_ids)
    return list_judgments(service, request)


def list_earlier_queries(service: Service, request: requests.Earlier) -> responses.Queries:
    """List judged or saved queries: the most recent, or the most similar to `q`."""
    return responses.Queries(list(map(_to_stored_query, service.index.earlier_queries(request.q or None, request.k))))


def list_saved_queries(service: Service, _: requests.Request) -> responses.Queries:
    """List the saved queries."""
    saved = service.index.saved_queries()
    return responses.Queries([msgspec.structs.replace(to_query_parameters(saved[name]), name=name) for name in saved])


def save_query(service: Service, request: requests.Save) -> responses.Queries:
    """Save a query under a name. Returns all saved queries."""
    service.index.save_query(request.name, build_required_query(request))
    return list_saved_queries(service, request)


def delete_saved_query(service: Service, request: requests.Forget) -> responses.Queries:
    """Delete a saved query's name, but not its judgments. Returns the remaining saved queries."""
    service.index.forget_query(request.name)
    return list_saved_queries(service, request)


def get_review_state(service: Service, request: requests.Filtering) -> responses.Review:
    """Get the unjudged document with the highest probability of relevance, and the review's progress."""
    return _build_review_response(_open_review(service, request))


def answer_review(service: Service, request: requests.Answer) -> responses.Review:
    """Record whether a document is relevant, and get the next document."""
    review = _open_review(service, request)
    review.answer(request.id, request.relevant)
    return _build_review_response(review)


def undo_review(service: Service, request: requests.Filtering) -> responses.Review:
    """Withdraw the last answer."""
    review = _open_review(service, request)
    review.undo()
    return _build_review_response(review)


def _to_stored_query(earlier_query: EarlierQuery) -> responses.StoredQuery:
    counts = {"relevant": len(earlier_query.relevant), "not_relevant": len(earlier_query.not_relevant)}
    return msgspec.structs.replace(to_query_parameters(earlier_query.query), name=earlier_query.name, **counts)


def _open_review(service: Service, request: requests.Filtering) -> Review:
    return Review(service.index, build_required_query(request), where=request.where or None)


def _build_review_response(review: Review) -> responses.Review:
    hit, progress = review.next(), msgspec.convert(review.progress(), responses.Progress, from_attributes=True)
    return responses.Review(None if hit is None else to_hit_response(hit, True), progress)


def _find_title(index: Index, external_id: str) -> str | None:
    """Return the document's title, or None if it has none or is no longer in the index."""
    try:
        return get_title(index[external_id])
    except UnknownDocumentError:  # The judged document was deleted.
        return None
