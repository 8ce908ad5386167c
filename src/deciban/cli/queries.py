"""Conversion of command-line options to queries, priors, models and feedback settings."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import deciban
from deciban.cli import terminal
from deciban.cli.options import drop_none_values
from deciban.core.errors import InputError, QueryError, QuerySyntaxError

if TYPE_CHECKING:
    from deciban.query.nodes import Query
    from deciban.query.priors import DocumentPrior


_ERROR_CONTEXT_LENGTH = 38


def build_query(
    text: str | None,
    syntax: str | None = None,
    also: Sequence[str] | None = None,
    also_boolean: Sequence[str] | None = None,
    prior: str | None = None,
) -> Query:
    """Combine `text`, the other formulations and the prior into one query. A syntax error in one exits with 1.

    Without a prior, a single plain formulation is returned as a string, and no formulation as an empty string.
    """
    syntax = syntax or "plain"
    inputs = [(text, syntax)] if text else []
    inputs += [(other, syntax) for other in also or ()] + [(other, "boolean") for other in also_boolean or ()]
    formulations = [
        source if source_syntax == "plain" else _parse_or_exit(source, source_syntax)
        for source, source_syntax in inputs
    ]
    query = deciban.Need(*formulations) if len(formulations) > 1 else formulations[0] if formulations else ""
    return query if prior is None else deciban.Given(parse_prior(prior), query)


def load_model(model: str | None, weights: Path | None) -> str | deciban.Model | None:
    """Return the default model with the weights in the file `weights`, or else `model` unchanged.

    Raises `InputError` if both are passed.
    """
    if weights and model:
        raise InputError("--weights applies only to the default model; pass --weights or --model, not both")
    return deciban.Fusion(deciban.Weights.load(weights)) if weights else model


def build_feedback_arguments(top: int | None, terms: int | None, *, has_judgments: bool = False) -> dict[str, Any]:
    """Convert --feedback-top and --feedback-terms to `{"feedback": ...}`, or to `{}` if they request no feedback.

    Raises `InputError` if `terms` has no feedback documents: `top` is None or 0, and `has_judgments` is false.
    """
    if terms is not None and not (top or has_judgments):
        raise InputError("--feedback-terms needs feedback documents; pass judgments or --feedback-top N")
    return {"feedback": deciban.Feedback(**drop_none_values(top=top, terms=terms))} if top or terms is not None else {}


def parse_prior(text: str) -> DocumentPrior:
    """Parse `--prior` as an Indri operator. The leading `#` is optional, because it starts a comment in a shell."""
    try:
        prior = deciban.parse("#" + text.strip().removeprefix("#"))
    except QuerySyntaxError as error:
        detail = f": {error.cause}"
    else:
        if isinstance(prior, deciban.Prior | deciban.Popularity | deciban.Recency):
            return prior
        detail = ""
    raise QueryError(f"write --prior as popularity(FIELD), recency(FIELD DAYS) or prior(FIELD), not {text!r}{detail}")


def _parse_or_exit(text: str, syntax: str) -> Query:
    """Parse `text`. On a syntax error, print the message with a caret under the error's column, and exit with 1."""
    try:
        return deciban.parse(text, syntax)
    except QuerySyntaxError as error:
        error_index = error.column - 1
        before, after = (
            text[max(0, error_index - _ERROR_CONTEXT_LENGTH) : error_index],
            text[error_index : error_index + _ERROR_CONTEXT_LENGTH],
        )
        terminal.print_error(str(error))
        terminal.print_status(f"  {before}{after}")
        terminal.print_status(" " * (2 + sum(map(_get_display_width, before))), ("^", "bold red"))
        raise typer.Exit(1) from None


def _get_display_width(character: str) -> int:
    """Return the number of terminal columns that `character` occupies."""
    return 0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1
