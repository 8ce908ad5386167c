import pytest

import deciban
from deciban.core.errors import InputError
from deciban.evaluation import run_topics
from deciban.formats.experiments import write_run

TOPICS = {"q1": "plum", "q2": "xylograph", "unjudged": "rye"}
JUDGMENTS = {"q1": {"plum jam": 1}, "q2": {"rye": 1}}


@pytest.fixture(scope="module")
def index():
    texts = {"plum jam": "plum jam", "tie": "plum pie", "long": "plum plum " + "crumble " * 30, "rye": "rye loaf"}
    return deciban.Index.build(None, [{"id": id_, "text": text} for id_, text in texts.items()])[0]


def test_mean_includes_judged_queries_without_hits(index):
    result = deciban.evaluate(index, TOPICS, JUDGMENTS)
    assert (result["RR"].value, result.queries, result.notes) == (0.5, ("q1", "q2"), ())


def test_baseline_can_be_selected(index):
    result = deciban.evaluate(index, TOPICS, JUDGMENTS, models=["bm25(b=0)", "bm25"], baseline="bm25", measures="RR")
    unnormalized, baseline = result.scores
    assert result.baseline == baseline.system == repr(deciban.BM25())
    assert (unnormalized.value, unnormalized.won, unnormalized.lost) == (0.25, 0, 1)


def test_written_run_scores_like_its_model_despite_ties_and_spaces(index, tmp_path):
    write_run(run_topics(index, TOPICS), tmp_path / "run")
    model, run = deciban.evaluate(index, TOPICS, JUDGMENTS, runs=tmp_path / "run", measures="RR").scores[:2]
    assert model.per_query == run.per_query == {"q1": 1, "q2": 0}


def test_topic_subset_is_scored_with_a_note(index):
    result = deciban.evaluate(index, {"q1": "plum"}, JUDGMENTS)
    assert result["RR"].value == 1
    assert result.notes == ("1 of 2 judged queries have no topic (q2), and are left out",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"topics": {"1": "plum"}, "strict": False}, "topics' ids don't match"),
        ({"judgments": {"q1": {"D7": 1}}}, r"1 of 1 relevant documents are not in the index \(D7\)"),
        ({"judgments": {"q1": {"rye": 0}}}, "no grade is above 0"),
        ({"models": ["bm25", "bm25"]}, "duplicate system label"),
        ({"topics": None}, "requires an index with topics"),
    ],
)
def test_inconsistent_arguments_are_rejected(index, arguments, message):
    with pytest.raises(InputError, match=message):
        deciban.evaluate(index, **{"topics": TOPICS, "judgments": JUDGMENTS} | arguments)


def test_topics_accept_nodes_and_query_syntax(index):
    topics = {"q1": "plum -jam", "q2": deciban.Phrase("rye loaf")}
    assert deciban.evaluate(index, topics, JUDGMENTS, syntax="boolean")["RR"].per_query == {"q1": 0, "q2": 1}


def test_error_names_the_topic_only_if_the_topic_is_invalid(index):
    with pytest.raises(deciban.QueryError, match=r"^topic q2: Or combines"):
        deciban.evaluate(index, {"q1": "plum", "q2": "#or(a b)"}, JUDGMENTS, syntax="indri", models="bm25")
    with pytest.raises(deciban.QueryError, match=r"^k must"):
        deciban.evaluate(index, TOPICS, JUDGMENTS, k=-1)
