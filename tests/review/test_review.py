import pytest

import deciban
from deciban import Index, InputError, QueryError, Review, UnknownDocumentError, parse

TEXTS = {
    "jam": "plum jam",
    "car1": "jaguar engine",
    "cat1": "jaguar stalks prey in the rainforest",
    "car2": "jaguar dealer sells a big old engine today",
    "blank": "",
    "tea": "green tea",
    "cat2": "rainforest cats hunt prey position night",
}
DOCUMENTS = [{"id": key, "text": text, "shelf": position % 2} for position, (key, text) in enumerate(TEXTS.items())]


@pytest.fixture
def index():
    return Index.build(None, DOCUMENTS)[0]


def answer_all(review, is_relevant=lambda key: key.startswith("cat")):
    order = []
    while hit := review.next():
        order.append(hit.id)
        review.answer(hit.id, is_relevant(hit.id))
    return order


def test_feedback_reorders_the_pool_and_unmatched_documents_come_last(index):
    review = Review(index, "jaguar")
    assert answer_all(review) == ["car1", "cat1", "cat2", "car2", "jam", "blank", "tea"]
    progress = review.progress()
    assert (progress.read, progress.found, progress.unread, progress.curve) == (7, 2, 0, (0, 1, 2, 2, 2, 2, 2))
    assert (progress.low, progress.remaining, progress.high) == (0, 0, 0)


@pytest.mark.parametrize("is_relevant", [True, False])
@pytest.mark.parametrize(
    ("query", "where", "pool"),
    [
        ("xylograph", None, set(TEXTS)),
        ("the", None, set(TEXTS)),
        ("jaguar", {"shelf": 0}, {"jam", "cat1", "blank", "cat2"}),
        ("jaguar", ["shelf = 0", {"id": ["jam", "car1"]}], {"jam"}),
        ("jaguar", "shelf = 7", set()),
        (parse("jaguar AND NOT engine", "boolean"), None, {"cat1"}),
        (parse("jaguar OR tea", "boolean"), "shelf = 1", {"car1", "car2", "tea"}),
        (parse("NOT jaguar", "boolean"), None, {"jam", "blank", "tea", "cat2"}),
        (parse('"stalks prey"', "boolean"), None, {"cat1"}),
        (parse("#filrej(engine jaguar)"), None, set(TEXTS) - {"car1", "car2"}),
        (parse("#filreq(prey #or(jaguar tea))"), None, {"cat1", "cat2"}),
        (deciban.Given(deciban.Popularity("shelf"), parse("prey AND NOT cats", "boolean")), None, {"cat1"}),
        (deciban.Need("tea", parse("jaguar AND prey", "boolean")), None, set(TEXTS)),
    ],
)
def test_each_pool_document_is_presented_exactly_once(index, query, where, pool, is_relevant):
    review = Review(index, query, where)
    assert review.progress().unread == len(pool)
    assert sorted(answer_all(review, lambda _: is_relevant)) == sorted(pool)
    assert review.progress().read == len(pool)


def test_review_resumes_from_stored_judgments(tmp_path):
    first = Review(Index.build(tmp_path / "idx", DOCUMENTS)[0], "jaguar")
    first.answer("car1", False)
    first.index.judge("jaguar", {"cat1": 3})
    resumed = Review(Index.open(tmp_path / "idx"), "jaguar")
    assert resumed.next().id == "cat2"
    assert resumed.progress().curve == (0, 1)


def test_undo_withdraws_one_answer_at_a_time(index):
    review = Review(index, "jaguar")
    order = answer_all(review)
    for key in reversed(order):
        assert review.undo() == key == review.next().id
    assert review.undo() is None
    assert index.judgments() == []


def test_judgments_outside_the_pool_affect_ranking_but_not_progress(index):
    index.judge("jaguar", {"cat1": 1})
    review = Review(index, "jaguar", {"id": ["jam", "cat2"]})
    assert review.next().id == "cat2"
    assert (review.progress().read, review.progress().unread, review.undo()) == (0, 2, None)


def test_review_reflects_index_changes(index):
    review = Review(index, "jaguar")
    answer_all(review)
    index.delete(["cat1"])
    index.add([{"id": "cat3", "text": "ocelot"}])
    assert (review.progress().read, review.progress().found) == (6, 1)
    assert answer_all(review) == ["cat3"]


def test_upcoming_is_ranked_and_snippets_mark_only_query_terms(index):
    review = Review(index, "jaguar")
    review.answer("car1", True)
    assert review.upcoming(50) == ["car2", "cat1", "jam", "blank", "tea", "cat2"]
    assert review.next().snippet.marked == ["jaguar"]


def test_invalid_input_is_rejected_and_not_stored(index):
    for query, where in [(" ", None), (None, None), ("jaguar", "shelf >")]:
        with pytest.raises(QueryError):
            Review(index, query, where)
    with pytest.raises(InputError, match="True or False"):
        Review(index, "jaguar").answer("jam", "no")
    with pytest.raises(UnknownDocumentError):
        Review(index, "jaguar").answer("unknown", True)
    assert index.judgments() == []


def test_plot_shows_the_curve_and_the_last_interval():
    review = Review(Index.build(None, [{"id": n, "text": "otter"} for n in range(200)])[0], "otter")
    assert len(review.plot().axes[0].get_lines()) == 1
    review.index.judge("otter", {n: int(n % 4 == 0) for n in range(30)})
    progress, (found, median, interval) = review.progress(), review.plot().axes[0].get_lines()
    assert tuple(found.get_ydata()) == (0, *progress.curve)
    assert median.get_ydata()[-1] == 8 + progress.remaining
    assert list(interval.get_ydata()) == [8 + progress.low, 8 + progress.high]
