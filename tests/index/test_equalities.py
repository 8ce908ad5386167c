"""The five equalities: pruned = exhaustive, updated = rebuilt, reopened = saved, threaded = serial, and the top k is a
prefix of the top k + 1.

They are checked on one seeded corpus that crosses every boundary of the index format and of the top-k kernel, and
after random sequences of updates to a small index.
"""

import pickle
import shutil
import tempfile
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from reference import ReferenceIndex, assert_is_top_k, compute_bm25_scores

import deciban as d
from deciban import BM25, Index
from deciban.search.top_k.max_score import WINDOW_SIZE
from deciban.search.top_k.scored_postings import BLOCK_MAX_SIZE
from deciban.storage.codec import BLOCK_SIZE
from deciban.storage.container import PAGE_BITS

DOC_COUNT = 2 * WINDOW_SIZE + 2500
VOCABULARY = [f"w{rank}" for rank in range(600)]
# Three large commits that are not aligned with the windows, then enough small ones to trigger an automatic merge.
COMMIT_OFFSETS = [0, 15_000, 27_000, *range(DOC_COUNT - 200, DOC_COUNT + 1, 20)]
BLOCK_EDGE_DOC_FREQS = [size + delta for size in (BLOCK_MAX_SIZE, BLOCK_SIZE, 2 * BLOCK_SIZE) for delta in (-1, 0, 1)]
WINDOW_EDGE_DOC_IDS = [0, WINDOW_SIZE - 1, WINDOW_SIZE, 2 * WINDOW_SIZE - 1, 2 * WINDOW_SIZE, DOC_COUNT - 1]
DELETED_GROUP = 7
MAX_GROUPS = [None, None, 50, 3]
BM25_MODELS = [BM25(), BM25(0, 0), BM25(2, 1)]
MODELS = ["bm25", "dirichlet", "inquery", "fusion"]


def generate_documents(random, ids):
    """Return documents with Zipfian terms. Most are short, so that many scores tie, and a few are long."""
    cumulative_weights = np.cumsum(1 / np.arange(1, len(VOCABULARY) + 1) ** 1.1).tolist()
    documents = []
    for doc_id in ids:
        length = 400 if random.random() < 0.002 else int(random.lognormvariate(2, 0.7))
        terms = random.choices(VOCABULARY, cum_weights=cumulative_weights, k=length)
        documents.append({"id": str(doc_id), "text": " ".join(terms), "group": random.randrange(100)})
    return documents


def generate_query(random):
    def generate_term():
        return d.Term(random.choice(VOCABULARY[: random.choice([4, 30, 200, 600])]))

    def generate_leaf():
        if random.random() < 0.7:
            return generate_term()
        window_type, width = random.choice([(d.Ordered, 1), (d.Ordered, 3), (d.Unordered, 6), (d.Unordered, None)])
        return window_type(width, d.Term(random.choice(VOCABULARY[:8])), generate_term())

    leaves = [generate_leaf() for _ in range(random.randint(2, 7))]
    return random.choice(
        [
            d.Combine(*leaves),
            d.Combine(*leaves),
            d.Weight(*((random.choice([0.25, 1, 4]), leaf) for leaf in leaves)),
            d.AllOf(generate_term(), d.AnyOf(*leaves)),
            d.AllOf(d.AnyOf(*leaves), d.NoneOf(generate_leaf())),
            d.Require(leaves[0], d.Combine(*leaves)),
            d.Reject(generate_leaf(), d.Combine(*leaves)),
        ]
    )


def generate_queries():
    texts = [
        *(f"#combine(df{doc_freq} w0)" for doc_freq in BLOCK_EDGE_DOC_FREQS),
        *(f"#1(df{doc_freq} w1)" for doc_freq in BLOCK_EDGE_DOC_FREQS),
        *("edge", "#combine(edge w0 w1)", "#1(edge w0)", "#allof(edge w0)", "#filrej(edge w0)", "w0", "#1(w0 w1 w0)"),
        *("#allof(w0 w1 w2)", "#allof(w0 w150)", "#anyof(w300 #noneof(w0))", "#uw8(w0 w1 w2)", "#1(w0 w0)"),
    ]
    random = Random(1)
    return [*map(d.parse, texts), *(generate_query(random) for _ in range(50))]


QUERIES = generate_queries()
PLAIN_QUERIES = ["edge w0", "w0 w1 w2", "w3 w40 w500 df33", " ".join(VOCABULARY[::25])]


class Corpus:
    """The same live documents in three indexes: `updated`, its `merged` copy, and one `rebuilt` in a single commit."""

    def __init__(self, directory):
        random = Random(0)
        documents = generate_documents(random, range(DOC_COUNT))
        marked_doc_ids = set(WINDOW_EDGE_DOC_IDS)
        for doc_id in WINDOW_EDGE_DOC_IDS:
            documents[doc_id] |= {"text": "edge w0 w0 w0", "group": 0}
        for doc_freq in BLOCK_EDGE_DOC_FREQS:  # All in the first segment, since each segment has its own blocks.
            for doc_id in random.sample(range(1, COMMIT_OFFSETS[1]), doc_freq):
                documents[doc_id] |= {"text": f"{documents[doc_id]['text']} df{doc_freq} w1", "group": 1}
                marked_doc_ids.add(doc_id)
        unmarked_doc_ids = random.sample(sorted(set(range(DOC_COUNT)) - marked_doc_ids), 2500)
        replacements = generate_documents(random, unmarked_doc_ids[:500])

        self.updated = Index.create(directory / "updated", language=None, fields=["text"])
        for start, end in pairwise(COMMIT_OFFSETS):
            self.updated.add(documents[start:end])
        self.segment_count_after_adds = self.updated.info().segments
        self.updated.add(replacements)
        self.updated.delete(unmarked_doc_ids[500:])
        self.updated.delete(where={"group": DELETED_GROUP})

        removed_ids = set(map(str, unmarked_doc_ids))
        documents = [document for document in documents if document["id"] not in removed_ids] + replacements
        self.documents = [document for document in documents if document["group"] != DELETED_GROUP]
        self.groups = np.array([document["group"] for document in self.documents])
        self.reference = ReferenceIndex(self.documents)
        self.merged = Index.open(shutil.copytree(directory / "updated", directory / "merged"))
        self.merged.merge()
        self.rebuilt = Index.create(language=None, fields=["text"])
        self.rebuilt.add(self.documents)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("equalities"))


@pytest.fixture(params=["updated", "merged"])
def index(request, corpus):
    return getattr(corpus, request.param)


def make_filter(max_group):
    return None if max_group is None else f"group < {max_group}"


def search_all(index, model, k=20):
    """Return the hits of every query, searched one at a time, with a filter on half of them."""
    return [
        index.search(query, k, model=model, where=make_filter(MAX_GROUPS[number % len(MAX_GROUPS)]))
        for number, query in enumerate(PLAIN_QUERIES + QUERIES)
    ]


def has_bitmap(index: Index, term: str) -> bool:
    return index._get_searcher().run_with_cache(BM25(), lambda cache: cache.get_entry(term))["bitmap_offset"] >= 0


def assert_crosses_storage_boundaries(index: Index) -> None:
    container = index._get_searcher().snapshot.readers[0].segment.container
    assert len(container.read_bytes("documents.block_firsts").cast("I")) > 50
    for section in ("documents", "postings", "sequences"):
        assert len(container.read_bytes(section)) > 1 << PAGE_BITS, section


def find_doc_ids(index: Index, external_ids: list[str]) -> list[int]:
    return list(index._get_searcher().snapshot.find_doc_ids(external_ids))


def test_corpus_crosses_block_bitmap_window_and_page_boundaries(corpus, index):
    assert len(index) > 2 * WINDOW_SIZE
    assert [index.count(f"df{doc_freq}") for doc_freq in BLOCK_EDGE_DOC_FREQS] == BLOCK_EDGE_DOC_FREQS
    assert [has_bitmap(index, term) for term in ("w0", "w29", "w150", "edge")] == [True, True, False, False]
    assert index.count("w150") > 4 * BLOCK_SIZE
    assert index.count(d.Phrase("w0 w1")) > len(index) // 64  # A phrase's list is dense enough for a bitmap.
    assert corpus.reference.lengths.max() > 4 * BLOCK_SIZE
    assert_crosses_storage_boundaries(index)


def test_corpus_has_segments_merges_and_deletions(corpus):
    assert 3 < corpus.segment_count_after_adds < len(COMMIT_OFFSETS) - 1
    assert corpus.updated.info().segments > 3
    assert corpus.updated.info().deleted > 2500
    assert (corpus.merged.info().segments, corpus.merged.info().deleted) == (1, 0)
    assert find_doc_ids(corpus.updated, list(map(str, WINDOW_EDGE_DOC_IDS))) == WINDOW_EDGE_DOC_IDS


def test_pruned_equals_exhaustive(corpus, index):
    random, reference, pruned_count = Random(2), corpus.reference, 0
    for query in QUERIES:
        for model, max_group in [(BM25(), None), (random.choice(BM25_MODELS), random.choice(MAX_GROUPS))]:
            mask, scores = reference.evaluate_query(query, model)
            mask = mask & (corpus.groups < (max_group or 100))
            expected = dict(zip(reference.ids[mask].tolist(), scores[mask].tolist(), strict=True))
            k, where = random.choice([1, 10, 100, 1000]), make_filter(max_group)
            assert_is_top_k(index.search(query, k, model=model, where=where), expected, k, expected)
            assert index.count(query, model=model, where=where) == len(expected), query
            pruned_count += len(expected) > 10 * k
    assert pruned_count > len(QUERIES) // 2


@pytest.mark.parametrize("model", MODELS)
def test_updated_equals_rebuilt(corpus, index, model):
    expected = search_all(corpus.rebuilt, model)
    assert sum(map(bool, expected)) > 0.9 * len(expected)
    assert search_all(index, model) == expected


def test_reopened_equals_saved(corpus, index):
    reopened = Index.open(index.path)
    assert search_all(reopened, "bm25") == search_all(index, "bm25")
    assert search_all(pickle.loads(pickle.dumps(corpus.rebuilt)), "bm25") == search_all(index, "bm25")
    assert [document for _, document in reopened.documents()] == corpus.documents
    assert all(reopened[document["id"]] == document for document in corpus.documents[::37])


@pytest.mark.parametrize("model", ["bm25", "fusion"])
def test_threaded_equals_serial(index, model):
    queries = PLAIN_QUERIES + QUERIES
    expected = [index.search(query, model=model, where="group < 50") for query in queries]
    # The threads race to fill a new cache, which is also too small for all the queries' postings.
    reopened = Index.open(index.path, memory=4)
    assert reopened.search_many(queries, model=model, where="group < 50", threads=4) == expected


@pytest.mark.parametrize("model", ["bm25", BM25(0, 0), "dirichlet"], ids=str)
def test_top_k_is_a_prefix_of_top_k_plus_one(index, model):
    for query in PLAIN_QUERIES + QUERIES:
        ranking = index.search(query, len(index), model=model)
        ids, scores = ranking.ids, ranking.scores
        for k in (1, 2, 10, 11, 100, 101):  # The kernel's initial bound changes after k = 1, 10 and 100.
            hits = index.search(query, k, model=model)
            assert (hits.ids, list(hits.scores)) == (ids[:k], list(scores[:k])), (query, k)


WORDS = ["fig", "figs", "pear", "plum", "quince", "rye", "oak", "elm", "tart"]
IDS = st.integers(0, 25).map(str)
TEXTS = st.lists(st.sampled_from([*WORDS, "the", "of"]), max_size=8).map(" ".join)
DOCUMENTS = st.fixed_dictionaries(
    {"id": IDS, "text": TEXTS},
    optional={"title": TEXTS, "tags": st.lists(TEXTS, max_size=2), "group": st.integers(0, 3)},
)
BATCHES = st.lists(DOCUMENTS, max_size=12)
QUERY_TEXTS = st.lists(st.sampled_from([*WORDS, "absent"]), min_size=1, max_size=5).map(" ".join)
BM25_VARIANTS = st.builds(BM25, st.sampled_from([0, 0.9, 1.2, 5]), st.sampled_from([0, 0.4, 0.75, 1]))


class UpdateStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        # With this memory limit, about 12 documents fill a segment.
        self.index = Index.create(self.directory / "index", memory=0.03)
        self.live = {}

    def teardown(self):
        shutil.rmtree(self.directory, ignore_errors=True)

    @rule(batch=BATCHES)
    def add(self, batch):
        report = self.index.add(batch)
        batch_ids = {document["id"] for document in batch}
        assert (report.added, report.replaced) == (len(batch_ids), len(batch_ids & self.live.keys()))
        for document in batch:
            self.live.pop(document["id"], None)
            self.live[document["id"]] = document

    @rule(deleted_ids=st.lists(IDS, max_size=4))
    def delete(self, deleted_ids):
        assert self.index.delete(deleted_ids) == len(self.live.keys() & deleted_ids)
        self.live = {key: document for key, document in self.live.items() if key not in deleted_ids}

    @rule(group=st.integers(0, 3))
    def delete_by_filter(self, group):
        remaining = {key: document for key, document in self.live.items() if document.get("group") != group}
        assert self.index.delete(where={"group": group}) == len(self.live) - len(remaining)
        self.live = remaining

    @rule(updates=st.lists(st.tuples(BATCHES, st.lists(IDS, max_size=3)), max_size=3))
    def update_in_transaction(self, updates):
        with self.index.transaction():
            for batch, deleted_ids in updates:
                self.add(batch)
                self.delete(deleted_ids)

    @rule(batch=st.lists(DOCUMENTS, min_size=9, max_size=9))
    def commit_each_document(self, batch):
        for document in batch:
            self.add([document])

    @rule()
    def merge(self):
        self.index.merge()
        assert self.index.info().deleted == 0

    @rule(query=QUERY_TEXTS, use_pickle=st.booleans())
    def reopen(self, query, use_pickle):
        saved = self.index.search(query, 100)
        self.index = pickle.loads(pickle.dumps(self.index)) if use_pickle else Index.open(self.index.path, memory=0.03)
        assert self.index.search(query, 100) == saved

    @rule(query=QUERY_TEXTS, k=st.integers(0, 12), model=BM25_VARIANTS, group=st.none() | st.integers(0, 3))
    def search(self, query, k, model, group):
        where = None if group is None else {"group": {"<=": group}}
        hits = self.index.search(query, k, model=model, where=where)

        scores = compute_bm25_scores(self.live.values(), query, model.k1, model.b)
        scores = {
            key: score for key, score in scores.items() if group is None or self.live[key].get("group", 9) <= group
        }
        assert_is_top_k(hits, scores, k, self.live)
        assert self.index.count(query, where=where) == len(scores)

        rebuilt = Index.create()
        rebuilt.add(self.live.values())
        assert rebuilt.search(query, k, model=model, where=where) == hits
        for node in (d.Phrase(query), d.Unordered(4, *query.split()), d.AllOf(*query.split())):
            assert self.index.search(node, k, model=model, where=where) == rebuilt.search(
                node, k, model=model, where=where
            )
        assert self.index.search(query, k + 1, model=model, where=where).ids[:k] == hits.ids

    @rule(queries=st.lists(QUERY_TEXTS, max_size=8), threads=st.integers(1, 3))
    def search_in_threads(self, queries, threads):
        assert self.index.search_many(queries, threads=threads) == [self.index.search(query) for query in queries]

    @invariant()
    def check_live_documents(self):
        assert list(self.index.documents()) == list(self.live.items())
        assert len(self.index) == len(self.live)


TestUpdateSequences = UpdateStateMachine.TestCase
TestUpdateSequences.settings = settings(max_examples=settings().max_examples // 5, stateful_step_count=25)
