"""BM25 on the public collections, against reference figures for k1 = 1.2 and b = 0.75 over title and text."""

import pytest

import deciban
from deciban.core.errors import InputError
from deciban.formats.experiments import read_judgments, read_topics

REFERENCE_NDCG = {"cranfield": 0.368, "cisi": 0.385, "cacm": 0.476, "med": 0.695, "scifact": 0.686, "nfcorpus": 0.322}
ENGLISH_THRESHOLDS = [
    (name, "english", reference - 0.01) for name, reference in (REFERENCE_NDCG | {"xquad-en": 0.965}).items()
]


def build_index(documents, language="english"):
    return deciban.Index.build(None, documents, language=language, fields=["title", "text"])[0]


@pytest.fixture(scope="module")
def cranfield(shared):
    return shared / "collections/cranfield"


@pytest.mark.parametrize(
    ("name", "language", "min_ndcg"),
    [*ENGLISH_THRESHOLDS, ("xquad-es", "spanish", 0.955), ("xquad-zh", "english", 0.95)],
)
def test_bm25_reaches_the_reference_ndcg(shared, name, language, min_ndcg):
    directory = shared / "collections" / name
    index = build_index(directory / "corpus.jsonl", language)
    result = deciban.evaluate(index, directory, models="bm25(k1=1.2, b=0.75)", measures="nDCG@10", k=10)
    assert result["nDCG@10"].value >= min_ndcg
    assert result.notes == ()


def test_cranfield_scores_are_equal_in_every_format(cranfield):
    def compute_scores(documents, topics, judgments, grades):
        topics, judgments = (
            read_topics(cranfield / topics, renumber=True),
            read_judgments(cranfield / judgments, grades=grades),
        )
        result = deciban.evaluate(build_index(cranfield / documents), topics, judgments, k=100)
        assert result["AP"].value > 0.2
        return [round(score.value, 4) for score in result.scores]

    beir_files = "corpus.jsonl", "queries.jsonl", "qrels/test.tsv"
    assert compute_scores(
        "original/cran.all.1400", "original/cran.qry", "original/cranqrel", "cranfield"
    ) == compute_scores(*beir_files, None)
    # The TREC copy of the judgments is binary, except for one grade of 3.
    binary_grades = "2=1,3=1,4=1"
    assert compute_scores(
        "trec/cran.all.1400.xml", "trec/cran.qry.xml", "trec/cranqrel.trec.txt", binary_grades
    ) == compute_scores(*beir_files, binary_grades)


def test_cranfield_original_numbering_is_rejected(cranfield):
    with pytest.raises(InputError, match=r"73 of 225 judged queries have no topic.*--renumber"):
        deciban.evaluate(build_index(cranfield / "corpus.jsonl"), cranfield / "original/cran.qry", cranfield)
