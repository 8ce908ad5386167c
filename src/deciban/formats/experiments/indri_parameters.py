"""The parser for IndriRunQuery parameter files. They are not valid XML: queries contain bare `&` and `<a b>`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from deciban.core.errors import InputError
from deciban.formats.experiments.rows import Record, Records, locate_errors
from deciban.formats.experiments.trec_topics import strip_comments, unescape_entities

_FILE_START = re.compile(r"\s*(<\?xml[^<>]*>\s*)?(?=<parameters[\s>])")
_START_TAG = re.compile(r"\s*<(\w+)(?:\s[^<>]*?)?(/?)>")
_QUERY_CHILD_END_TAG = re.compile(r"</(text|number|type)\s*>")

_UNREPORTED_TAGS = re.compile(r"index|server|memory|threads|trecFormat|inex|print\w+|query|queryOffset")
"""Parameters that need no warning: they select the index or the output format, or are handled with the queries."""

_DIRICHLET = ("dirichlet", {"mu": "mu"})
_JELINEK_MERCER = ("jm", {"lambda": "smoothing", "collectionLambda": "smoothing"})
_MODELS_BY_METHOD = {
    **dict.fromkeys(["dirichlet", "dir", "d"], _DIRICHLET),
    **dict.fromkeys(["jelinek-mercer", "jm", "linear"], _JELINEK_MERCER),
    "okapi": ("bm25", {"k1": "k1", "b": "b"}),
}
"""For each Indri method, the deciban model and a mapping from Indri's parameter names to the model's."""


@dataclass
class RunSettings:
    """The run settings of a topic file: the model specification, the hits per query and the run tag."""

    model: str | None = None
    count: int | None = None
    tag: str | None = None
    notes: list[str] = field(default_factory=list)
    """Warnings about unsupported parameters that would affect the results."""
    model_notes: list[str] = field(default_factory=list)
    """Warnings about the file's model, which don't apply if the user overrides it."""

    def get_notes(self, *, uses_model: bool) -> list[str]:
        """Return the applicable warnings. `uses_model` is whether the run uses the file's model."""
        return self.notes + self.model_notes if uses_model else self.notes


class _Element(NamedTuple):
    """An element's line number, tag and unparsed content."""

    line: int
    tag: str
    body: str

    @property
    def text(self) -> str:
        """`body` with entities decoded and surrounding whitespace removed."""
        return unescape_entities(self.body).strip()


def is_parameter_file(text: str) -> bool:
    """Return whether the file content `text` starts with `<parameters>`, after any XML declaration and comments."""
    return "<parameters" in text and bool(_FILE_START.match(strip_comments(text)))


def parse_parameter_file(text: str, name: str) -> tuple[Records, RunSettings]:
    """Return the queries and settings in `text`, the content of the file `name`.

    The model defaults to Indri's, `dirichlet(mu=2500)`. Unsupported parameters become warnings in the settings.
    """
    text = re.sub(r"<\?xml[^<>\n]*>", "", strip_comments(text), count=1)
    elements = [
        element for root in _parse_children(_Element(1, "", text), name) for element in _parse_children(root, name)
    ]
    settings, first_number = RunSettings("dirichlet(mu=2500)"), 0
    ignored_tags: dict[str, None] = {}
    # A <baseline> overrides any <rule>, so it is applied last.
    for element in sorted(elements, key=lambda element: element.tag == "baseline"):
        with locate_errors(name, element.line):
            if element.tag == "count":
                settings.count = _parse_integer(element, 1)
            elif element.tag == "queryOffset":
                first_number = _parse_integer(element, 0)
            elif element.tag == "runID":
                settings.tag = element.text
            elif element.tag in ("rule", "baseline"):
                _apply_model_rule(element, settings, name)
            elif not _UNREPORTED_TAGS.fullmatch(element.tag):
                ignored_tags[element.tag] = None
    records: Records = []
    for number, query in enumerate((element for element in elements if element.tag == "query"), first_number):
        fields = _parse_query_fields(query, name)
        if (language := fields.pop("type", "indri")).lower() != "indri":
            raise InputError(f"{name}, line {query.line}: queries of the type {language} can't be read, only indri")
        ignored_tags |= dict.fromkeys(tag for tag in fields if tag not in ("number", "text"))
        records.append((query.line, {"number": str(number)} | fields))
    settings.notes = [f"{name}: <{tag}> is ignored, so the results may differ from Indri's" for tag in ignored_tags]
    return records, settings


def _parse_children(parent: _Element, name: str) -> Iterator[_Element]:
    """Yield the child elements of `parent`. Raises `InputError`, naming the file `name`, for other or unclosed text."""
    text, line, offset = parent.body, parent.line, 0
    while start := _START_TAG.match(text, offset):
        line += text.count("\n", offset, start.end())
        end = start if start[2] else re.compile(rf"</{start[1]}\s*>").search(text, start.end())
        if end is None or f"<{start[1]}>" in text[start.end() : end.start()]:
            raise InputError(f"{name}, line {line}: <{start[1]}> is never closed")
        yield _Element(line, start[1], text[start.end() : end.start()])
        line, offset = line + text.count("\n", start.end(), end.end()), end.end()
    if trailing_text := text[offset:].lstrip():
        line += text.count("\n", offset, len(text) - len(trailing_text))
        raise InputError(
            f"{name}, line {line}: expected a parameter, such as <query>, not {trailing_text[:20].split()[0]!r}"
        )


def _parse_query_fields(query: _Element, name: str) -> Record:
    """Return the text of each child of a `<query>` by tag. The body of one without children is its `text`."""
    if not _QUERY_CHILD_END_TAG.search(query.body):
        return {"text": query.text}
    children = list(_parse_children(query, name))
    if [child.tag for child in children].count("text") != 1:
        raise InputError(f"{name}, line {query.line}: a <query> needs one <text>")
    return {child.tag: child.text for child in children}


def _parse_integer(element: _Element, minimum: int) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", element.text) or int(element.text) < minimum:
        raise InputError(f"<{element.tag}> must be a whole number, {minimum} or more, not {element.text!r}")
    return int(element.text)


def _apply_model_rule(element: _Element, settings: RunSettings, name: str) -> None:
    """Update `settings` from a rule (`method:linear,lambda:0.2`) or baseline (`okapi,k1:1.0`). The last one wins."""
    pairs = [part.partition(":") for part in "".join(element.text.split()).split(",") if part]
    parameters = dict((key, value) if colon else ("method", key) for key, colon, value in pairs)
    method, location = parameters.pop("method", "dirichlet"), f"{name}, line {element.line}"
    if method not in _MODELS_BY_METHOD or parameters.keys() & {"field", "operator"}:
        reason = (
            "smoothing can't vary within a query" if method in _MODELS_BY_METHOD else f"deciban has no {method} model"
        )
        settings.model_notes.append(f"{location}: the <{element.tag}> is ignored, as {reason}")
        return
    model, parameter_names = _MODELS_BY_METHOD[method]
    arguments = {
        model_key: _parse_float(key, parameters.pop(key))
        for key, model_key in parameter_names.items()
        if key in parameters
    }
    settings.model = f"{model}({', '.join(f'{key}={value}' for key, value in arguments.items())})"
    if method == "okapi":
        settings.model_notes.append(
            f"{location}: okapi is run as bm25, whose idf is never negative and which has no k3"
        )
        parameters.pop("k3", None)
    if _parse_float("documentLambda", parameters.get("documentLambda", "1")) == 0:  # Indri's default.
        del parameters["documentLambda"]
    settings.model_notes += [f"{location}: {key} in the <{element.tag}> is ignored" for key in parameters]


def _parse_float(key: str, value: str) -> float:
    """Parse `value` as a finite float, or raise an `InputError` that names the parameter `key`."""
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{key} must be a number, not {value!r}")
    return number
