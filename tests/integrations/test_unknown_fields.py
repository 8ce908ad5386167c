import pytest
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

from deciban import FilterWarning, Index, QueryError, UnknownFieldError
from deciban.integrations import langchain, llama_index


def make_pyterrier_retriever(index, **options):
    from deciban.integrations import pyterrier

    return pyterrier.DecibanRetriever(index, **options)


RETRIEVERS = {
    "langchain": lambda index, field: langchain.DecibanRetriever(index=index).invoke("flutter", filter={field: "1962"}),
    "llama_index": lambda index, field: llama_index.DecibanRetriever(
        index, filters=MetadataFilters(filters=[MetadataFilter(key=field, value="1962")])
    ).retrieve("flutter"),
    "pyterrier": lambda index, field: make_pyterrier_retriever(index, where={field: "1962"}).search("flutter"),
}


@pytest.mark.parametrize(
    "name", ["langchain", "llama_index", pytest.param("pyterrier", marks=pytest.mark.requires("pyterrier"))]
)
def test_filters_are_validated(papers, name):
    retrieve = RETRIEVERS[name]
    assert len(retrieve(papers, "year")) == 1
    with pytest.raises(UnknownFieldError, match="did you mean 'year'"):
        retrieve(papers, "Year")
    with pytest.warns(FilterWarning, match="colour"):
        assert len(retrieve(papers, "colour")) == 0


def test_langchain_does_not_drop_one_of_two_filters(papers):
    with pytest.raises(QueryError, match="pass only one"):
        langchain.DecibanRetriever(index=papers).invoke("flutter", filter={"year": 1962}, where={"tags": "x"})


@pytest.mark.requires("pyterrier")
def test_pyterrier_metadata_may_have_a_lone_surrogate():
    index = Index.build(None, [{"id": "a", "text": "flutter \ud83d"}])[0]
    assert make_pyterrier_retriever(index, metadata=["text"]).search("flutter")["text"].tolist() == ["flutter \ud83d"]
