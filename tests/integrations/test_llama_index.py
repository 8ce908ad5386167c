import asyncio

import pytest
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.llms import MockLLM
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.schema import Document, IndexNode, NodeRelationship, QueryBundle, TextNode
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.utils import build_metadata_filter_fn

from deciban import Index, InputError, QueryError
from deciban.integrations.llama_index import DecibanRetriever


def get_ids(nodes):
    return [node.node_id for node in nodes]


def test_retriever_returns_the_hits_of_the_index(papers):
    retriever, hits = (
        DecibanRetriever(papers, 3, search_kwargs={"model": "bm25"}),
        papers.search("flutter", model="bm25"),
    )
    nodes = retriever.retrieve("flutter")
    assert [(node.node_id, node.score) for node in nodes] == [(hit.id, hit.score) for hit in hits]
    assert (nodes[0].text, nodes[0].metadata["year"]) == ("The flutter of thin panels", 1962)
    assert asyncio.run(retriever.aretrieve("flutter")) == nodes


def test_nodes_round_trip(tmp_path):
    source = Document(text="oak elm", id_="trees")
    oak = TextNode(
        text="oak",
        metadata={"z": 1, "text": "elm", "doc_id": "mine", "id": 3},
        excluded_llm_metadata_keys=["z"],
        relationships={NodeRelationship.SOURCE: source.as_related_node_info()},
        start_char_idx=0,
    )
    store = SimpleDocumentStore()
    store.add_documents([oak, Document(text="ash", id_="whole")])
    DecibanRetriever.from_defaults(docstore=store, path=tmp_path / "i")
    index = Index.open(tmp_path / "i")
    retriever = DecibanRetriever(index)
    (result,) = retriever.retrieve("oak")
    assert (result.node, result.node.hash) == (oak, oak.hash)  # QueryFusionRetriever identifies nodes by hash.
    assert [(node.node_id, node.text) for node in retriever.retrieve("ash elm")] == [("whole", "ash")]
    assert index.delete(where={"ref_doc_id": "trees", "doc_id": "mine"}) == 1
    with pytest.raises(InputError, match="either nodes or a docstore"):
        DecibanRetriever.from_defaults()


def test_retriever_composes_with_other_retrievers(papers):
    inner = DecibanRetriever(papers, 1)
    outer = DecibanRetriever.from_defaults(nodes=[IndexNode(text="wing", index_id="p")], object_map={"p": inner})
    assert get_ids(outer.retrieve("wing")) == ["b"]
    fusion_retriever = QueryFusionRetriever([inner, outer], MockLLM(), num_queries=1, mode="reciprocal_rerank")
    assert get_ids(fusion_retriever.retrieve("wing")) == ["b"]


@pytest.mark.parametrize("condition", ["and", "or", "not"])
@pytest.mark.parametrize(
    "comparisons",
    [
        [],
        *([("year", operator, 1962)] for operator in ("==", "!=", "<", "<=", ">", ">=")),
        [("year", "in", [1958, 1970]), ("tags", "contains", "x")],
        [("year", "nin", [1958]), ("score", "!=", 5)],
        [("tags", "any", ["y", "z"])],
        [("tags", "all", ["x", "y"])],
        [("tags", "is_empty", None)],
    ],
)
def test_filters_match_llama_index_semantics(papers, comparisons, condition):
    metadata_filters = [MetadataFilter(key=key, operator=operator, value=value) for key, operator, value in comparisons]
    filters = MetadataFilters(filters=metadata_filters, condition=condition)
    matches_filter = build_metadata_filter_fn(papers.__getitem__, filters)
    assert set(get_ids(DecibanRetriever(papers, 9, filters=filters).retrieve("flutter nozzle"))) == set(
        filter(matches_filter, papers)
    )


def test_nested_filters_combine_with_where(papers):
    inner = MetadataFilters(filters=[MetadataFilter(key="year", value=1962)], condition="not")
    retriever = DecibanRetriever(papers, filters=MetadataFilters(filters=[inner]), search_kwargs={"where": "tags = x"})
    assert get_ids(retriever.retrieve("flutter")) == ["b"]
    retriever.filters = MetadataFilters(filters=[MetadataFilter(key="title", value="W", operator="text_match")])
    with pytest.raises(QueryError, match="'title' uses text_match"):
        retriever.retrieve("flutter")


class StubEmbedding(MockEmbedding):
    def _get_text_embedding(self, text):
        return [1, 0] if text in ("doctor", "physician") else [0, 1]

    _get_query_embedding = _get_text_embedding


def test_llama_index_embeddings_work_and_scores_are_probabilities():
    nodes = [TextNode(text=text, id_=text) for text in ("physician", "volcano")]
    retriever = DecibanRetriever.from_defaults(nodes=nodes, embed_model=StubEmbedding(2))
    (result,) = retriever.retrieve("doctor")
    assert (result.node_id, result.score) == (
        "physician",
        retriever.index.search("doctor", vector=[1, 0])[0].probability,
    )
    assert get_ids(retriever.retrieve(QueryBundle("doctor", embedding=[0, 1]))) == ["volcano"]
    retriever.search_kwargs["model"] = "bm25"
    assert retriever.retrieve("doctor") == []
