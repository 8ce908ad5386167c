import pickle

import pytest

import deciban
from deciban import FilterWarning, Index, QueryError, Require, Review, UnknownFieldError, Where
from deciban.cluster import ShardedIndex
from deciban.cluster.workers import Workers

pytestmark = pytest.mark.filterwarnings("error::deciban.FilterWarning")

DOCUMENTS = [
    {"id": 1, "text": "tea", "tenant": "acme", "year": 1962, "author": {"name": "Li", "x": 1}, "sales_2024": 1},
    {"id": 2, "text": "tea", "tenant": "zeta", "year": 1958, "author": [{"address": {"city": "Oslo"}}], "rare": None},
    *({"id": number, "text": "cup", "tenant": "zeta"} for number in range(3, 12)),
]
OPERATIONS = {
    "search": lambda index, field: index.search("tea", where=f"{field} != acme"),
    "bm25": lambda index, field: index.search("tea", model="bm25", where={field: "acme"}),
    "search_many": lambda index, field: index.search_many(["tea", "cup"], where=f"{field} = 1", threads=2),
    "count": lambda index, field: index.count(where=f"not {field} exists"),
    "facets_filter": lambda index, field: index.facets("tea", "year", where=f"{field} = 1"),
    "facets": lambda index, field: index.facets("tea", field),
    "facets_list": lambda index, field: index.facets("tea", ["year", field]),
    "explain": lambda index, field: index.explain("tea", 1, where=f"{field} = 1"),
    "expand": lambda index, field: index.expand("tea", where=f"{field} = 1"),
    "documents": lambda index, field: index.documents(f"{field} = 1"),
    "delete": lambda index, field: index.delete(where=f"{field} = 1"),
    "node": lambda index, field: index.search(Require(Where({field: 1}), "tea")),
    "within": lambda index, field: index.count("tea", within=Where({field: 1})),
    "field_node": lambda index, field: index.search(deciban.Field(field, "tea")),
    "scope": lambda index, field: index.search(deciban.parse(f"tea NOT {field}:acme", "boolean")),
    "collapse": lambda index, field: index.search("tea", collapse=field),
    "review": lambda index, field: Review(index, "tea", where=f"{field} = 1"),
}


@pytest.fixture(params=["single", "sharded"])
def index(request, tmp_path, monkeypatch):
    monkeypatch.setattr("deciban.cluster.index.RayWorkers", lambda config, *_: Workers(config))
    index = Index.create() if request.param == "single" else ShardedIndex.create(tmp_path / "index", 3)
    index.add(DOCUMENTS)
    return index


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_rejects_a_typo_and_reports_any_other_unknown_field(index, name):
    for _ in range(2):  # The second call uses cached results.
        with pytest.raises(UnknownFieldError, match="no document has the field 'tennant'; did you mean 'tenant'"):
            OPERATIONS[name](index, "tennant")
        with pytest.warns(FilterWarning, match="field 'colour'; the index has 'author', 'id', ") as caught:
            OPERATIONS[name](index, "colour")
        assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("field", "nearest"),
    [
        ("Year", "year"),
        ("yaer", "year"),
        ("years", "year"),
        ("tennnant", "tenant"),
        ("_id", "id"),
        ("author.nmae", "author.name"),
        ("Author.name", "author.name"),
        ("auhtor.name", "author.name"),
        ("author_name", "author.name"),
        ("author.adress.city", "author.address.city"),
    ],
)
def test_the_error_names_the_nearest_field(index, field, nearest):
    with pytest.raises(UnknownFieldError) as caught:
        index.count(where={field: 1})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.field, error.nearest) == (field, nearest)


@pytest.mark.parametrize("field", ["author.y", "author.email", "text.a1", "sales_2025", "x"])
def test_a_different_name_is_not_reported_as_a_typo(index, field):
    with pytest.warns(FilterWarning, match=field):
        assert index.count(where={field: 1}) == 0


def test_a_field_of_one_shard_or_with_only_null_values_is_known(index):
    index.delete([5])
    assert index.search("tea", where="author.address.city = Oslo and rare = null").ids == ["2"]


def test_an_empty_index_accepts_any_field():
    index = Index.create()
    assert (index.count(where="Year = 1"), index.facets(None, "Year")) == (0, {})
    index.add(DOCUMENTS)
    index.delete(list(index))
    assert index.search("tea", where="Year = 1").ids == []


@pytest.mark.parametrize("field", ["sales_2024", "author.name"])
def test_fields_of_deleted_documents_are_unknown_before_and_after_a_merge(index, field):
    index.delete([1])
    for _ in range(2):
        for name in (field, field.upper()):
            with pytest.warns(FilterWarning, match="'tenant', 'text', 'year'") as caught:
                assert index.count(where={name: 1}) == 0
            assert "'rare', 'tenant'" in str(caught[0].message)
        index.merge()


@pytest.mark.parametrize("where", ["customer != acme and year < 1960", "author.email != x", "not colour exists"])
def test_delete_rejects_a_negated_unknown_field(index, where):
    with pytest.warns(FilterWarning), pytest.raises(QueryError, match="nothing was deleted"):
        index.delete(where=where)
    assert len(index) == len(DOCUMENTS)
