"""Any query or filter gives valid hits or a DecibanError, under every model.

`--hypothesis-profile=thorough` runs more examples, with new seeds. NUMBA_BOUNDSCHECK=1 checks the kernels' indexing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

import numpy as np
import pytest
from hypothesis import assume, given, note
from hypothesis import strategies as st
from search.operators.support import build_updated_index, make_documents

from deciban import BM25, BM25F, DecibanError, Dirichlet, Feedback, InQuery, JelinekMercer, parse
from deciban.core.deadline import Deadline
from deciban.core.errors import SearchTimeoutError
from deciban.search.models import MODELS
from fuzzing import strategies

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::deciban.FilterWarning")

GENERATORS = {
    "boolean": strategies.generate_boolean_query,
    "indri": strategies.generate_indri_query,
    "plain": strategies.generate_plain_query,
}
EXTREME_MODELS = [
    BM25(0, 1),
    BM25(1e6, 0),
    BM25F({"title": 1e6, "text": 1e-300}, k1=0, b=1),
    Dirichlet(1e-6),
    JelinekMercer(1e-9),
    InQuery(0),
]
EXTREME_VALUES = [9e29, -9e29, 1e308, float("inf"), float("nan"), 0, 1e-320, "9" * 99, "1e999", 1, 9999, None]
DATES = ["2004-11-27", "0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "1999-02", "never"]
STALL_TIMEOUT_SECONDS = 120  # Long enough to compile the kernels.
seeds = st.integers(0, 2**64)


@pytest.fixture(scope="module")
def index():
    documents = [
        document | {"extreme": EXTREME_VALUES[row % len(EXTREME_VALUES)], "date": DATES[row % len(DATES)]}
        for row, document in enumerate(make_documents(30))
    ]
    documents += [{"id": "empty"}, {"id": "stop", "text": "the"}, {"id": "names", "text": "C++ covid-19 熊猫 the ant"}]
    return build_updated_index(documents, language="en", fields=["title", "text"])


@contextmanager
def allow_user_errors() -> Iterator[None]:
    """Suppress a DecibanError, unless it is the timeout that reports a stall."""
    try:
        with Deadline(STALL_TIMEOUT_SECONDS):
            yield
    except SearchTimeoutError:
        raise
    except DecibanError:
        pass


def generate_query_text(random: Random, syntax: str) -> str:
    text = GENERATORS[syntax](random)
    if random.random() < 0.25:
        text = strategies.mutate(random, text, strategies.TOKENS)
    note(ascii(text))
    return text


def check_hits(hits) -> None:
    scores = np.array(hits.scores)
    assert not np.isnan(scores).any()
    assert (scores[:-1] >= scores[1:]).all()
    assert len(set(hits.ids)) == len(hits)


@pytest.mark.parametrize("syntax", GENERATORS)
@given(seed=seeds)
def test_search_returns_the_documents_that_count_counts(index, syntax, seed):
    random = Random(seed)
    text = generate_query_text(random, syntax)
    for model in [*MODELS, random.choice(EXTREME_MODELS)]:
        note(repr(model))
        hits = None
        with allow_user_errors():
            query = text if syntax == "plain" else parse(text, syntax)
            hits = index.search(query, len(index), model=model)
        if hits is not None:
            check_hits(hits)
            assert len(hits) == index.count(query, model=model)
            assert index.search(query, 3, model=model).ids == hits.ids[:3]


@pytest.mark.parametrize("syntax", [*GENERATORS, "filter"])
def test_many_generated_inputs_have_hits(index, syntax):
    """The other tests allow any DecibanError, so they would pass if every input were rejected."""
    random, success_count = Random(0), 0
    for _ in range(100):
        with allow_user_errors():
            if syntax == "filter":
                success_count += index.count(where=strategies.generate_filter(random)) > 0
            else:
                query = parse(GENERATORS[syntax](random), syntax)
                success_count += bool(index.search(query, model="dirichlet")) and bool(index.search(query))
    assert success_count >= 15


@pytest.mark.parametrize("syntax", GENERATORS)
@given(seed=seeds)
def test_options_and_explanations_give_valid_scores(index, syntax, seed):
    random = Random(seed)
    text, model = generate_query_text(random, syntax), random.choice([*MODELS, "fusion", *EXTREME_MODELS])
    candidates = {
        "relevant": random.sample(["0", "1", "empty", "stop", "names"], 2),
        "not_relevant": ["2"],
        "feedback": Feedback(random.choice([0, 50]), random.choice([0, 3]), random.choice([None, 0, 5e-324, 100])),
        "discount": True,
        "prior": parse(strategies.generate_prior(random)),
    }
    if model == "fusion":
        candidates["outside"] = {"other": {str(row): random.choice([1.7e308, -1.7e308, 5e-324, 0]) for row in range(4)}}
    options = {name: value for name, value in candidates.items() if random.random() < 0.35}
    note(f"{model!r} {options}")
    with allow_user_errors():
        query = parse(text, syntax)
        hits = index.search(query, model=model, **options)
        check_hits(hits)
        assert all(isinstance(hit.snippet, str) for hit in hits[:2])
        check_hits(index.rerank(query, ["0", "3", "empty"], model=model, **options))
        explanation = index.explain(query, random.choice(["0", "3", "empty"]), model=model, **options)
        assert explanation.score is None or not np.isnan(explanation.score)
        assert str(explanation)
        assert explanation.to_json()
        assert all(0 <= pair.p_value <= 1 for pair in index.dependent_pairs(query))


@pytest.mark.parametrize("syntax", ["boolean", "indri"])
@given(seed=seeds)
def test_discounting_does_not_change_which_documents_match(index, syntax, seed):
    random = Random(seed)
    text, model = generate_query_text(random, syntax), random.choice(list(MODELS))
    note(model)
    assume("0" * 300 not in text)  # Normalising a subnormal weight may round it to 0.
    with allow_user_errors():
        query = parse(text, syntax)
        expected = index.search(query, len(index), model=model).ids
        assert sorted(index.search(query, len(index), model=model, discount=True).ids) == sorted(expected)


@pytest.mark.parametrize("syntax", ["boolean", "indri"])
@given(seed=seeds)
def test_a_parsed_query_prints_as_text_that_parses_back(syntax, seed):
    random = Random(seed)
    text = strategies.mutate(random, GENERATORS[syntax](random), strategies.TOKENS)
    note(ascii(text))
    query = None
    with allow_user_errors():
        query = parse(text, syntax)
    assert query is None or parse(str(query)) == query


@given(seed=seeds)
def test_a_filter_and_its_negation_partition_the_index(index, seed):
    random = Random(seed)
    for _ in range(5):
        text = strategies.generate_filter(random)
        if random.random() < 0.4:
            text = strategies.mutate(random, text, strategies.TOKENS)
        note(ascii(text))
        with allow_user_errors():
            assert index.count(where=text) + index.count(where=f"not ({text})") == len(index) or "{" in text
