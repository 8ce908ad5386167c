"""The selection of expansion terms."""

import pytest

from deciban import Feedback, Index

# In `relevant`, the exclusive term `zebra` has the highest score, and `oak` and `elm` tie.
TEXTS = {"relevant": "oak zebra zebra zebra elm", "b": "elm oak", "c": "fir", "d": "yew", "e": "ash", "f": "fir yew"}


@pytest.mark.parametrize(
    ("model", "expected"),
    [("bm25", ["oak", "elm", "zebra"]), ("bim", ["oak", "elm", "zebra"]), ("dirichlet", ["zebra", "oak", "elm"])],
)
@pytest.mark.parametrize("max_terms", [1, 2, 3, 50])
def test_exclusive_terms_rank_last_except_in_rm3_and_ties_go_to_the_first_occurrence(model, expected, max_terms):
    index = Index.create()
    index.add({"id": doc_id, "text": text} for doc_id, text in TEXTS.items())
    query = index.expand("fir", model=model, relevant=["relevant"], feedback=Feedback(max_terms))
    assert [str(operand).strip('"') for operand in query.operands] == ["fir", *expected[:max_terms]]
