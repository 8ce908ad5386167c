import pandas as pd
import pytest

pytest.importorskip("pyterrier", reason="needs Python 3.14: PyTerrier's dependency lz4 has no wheel for Python 3.15")

import pyterrier as pt

from deciban import Index, QueryError, UnknownDocumentError
from deciban.integrations.pyterrier import DecibanIndexer, DecibanRetriever

TOPICS = pd.DataFrame(
    {"qid": ["9", "5", "1"], "query": ["panel flutter?", "zebra", "nozzle wing"], "note": list("pqr")}
)


def get_rows(frame, *columns):
    return list(frame[list(columns)].itertuples(index=False, name=None))


def test_retrieval_returns_a_result_frame(papers):
    results = DecibanRetriever(papers, "dirichlet", num_results=2, metadata=["docno", "title"])(TOPICS)
    assert get_rows(results, "qid", "note", "docno", "rank", "score", "title") == [
        (qid, note, hit.id, hit.rank - 1, hit.score, hit.document["title"])
        for qid, query, note in TOPICS.to_numpy()
        for hit in papers.search(query, 2, model="dirichlet")
    ]
    boolean_retriever = DecibanRetriever(papers, "bm25", syntax="boolean", where="year > 1960")
    assert list(boolean_retriever.search("flutter NOT panel").docno) == ["c"]


def test_the_default_model_returns_probabilities(papers):
    results = DecibanRetriever(papers, probability=True).search("panel flutter")
    assert get_rows(results, "docno", "probability") == [
        (hit.id, hit.probability) for hit in papers.search("panel flutter")
    ]


def test_reranking_scores_every_row_and_keeps_its_columns(papers):
    input_frame = pd.DataFrame(
        {"qid": list("2121"), "query": ["wing", "heat"] * 2, "docno": list("adbc"), "score": 9.0}
    )
    input_frame = input_frame.assign(note=list("pqrs")).set_axis([7, 7, 3, 0])
    results = DecibanRetriever(papers, "bm25", num_results=1)(input_frame)
    expected = [("2", "b", "r", 0), ("2", "a", "p", 1), ("1", "c", "s", 0), ("1", "d", "q", 1)]
    assert get_rows(results, "qid", "docno", "note", "rank") == expected
    assert list(results.score[:2]) == pytest.approx([papers.search("wing", model="bm25")[0].score, 0])
    assert list(input_frame.score) == [9] * 4
    with pytest.raises(UnknownDocumentError):
        DecibanRetriever(papers)(input_frame.assign(docno="z"))
    with pytest.raises(QueryError, match="where applies to retrieval"):
        DecibanRetriever(papers, where="year > 1960")(input_frame)


def test_retriever_supports_pipeline_inspection(papers):
    retriever = DecibanRetriever(papers, metadata="text", probability=True, threads=2)
    assert pt.inspect.transformer_inputs(retriever) == [["qid", "query"], ["qid", "docno", "query"]]
    for columns in pt.inspect.transformer_inputs(retriever):
        outputs = pt.inspect.transformer_outputs(retriever, columns)
        assert set(outputs) == {"qid", "query", "docno", "score", "rank", "probability", "text"}
    changed = pt.inspect.transformer_apply_attributes(retriever, num_results=1)
    assert (len(changed.search("flutter")), changed.options) == (1, retriever.options)
    with pytest.raises(pt.validate.InputValidationError):
        retriever(TOPICS.drop(columns="query"))


def test_indexing_and_experiments_need_no_java():
    indexer = pt.apply.text(lambda row: row["body"].replace("_", " ")) >> DecibanIndexer(Index.create(fields=["text"]))
    bodies = ["oak_oak_oak_elm_elm_elm_elm_elm_elm", "oak_fir", "ash"]
    index = indexer.index({"docno": f"d{n}", "id": 1, "body": body} for n, body in enumerate(bodies))
    unnormalized, normalized = DecibanRetriever(index, "bm25(b=0)"), DecibanRetriever(index, "bm25(b=1)")
    topics, judgments = pt.new.queries(["oak"]), pd.DataFrame({"qid": ["1"], "docno": ["d1"], "label": [1]})
    systems = [unnormalized, normalized, unnormalized >> normalized, unnormalized % 1 >> normalized]
    assert list(pt.Experiment(systems, topics, judgments, ["recip_rank"]).recip_rank) == [0.5, 1, 1, 0]
    assert not pt.java.started()
