from statistics import fmean

import pytest

import deciban
from deciban.core.errors import InputError

TEXTS = {"a 1": "plum plum jam", "b": "plum pie crust", "c": "plum tart crust pie", "d": "jam jar", "e": "rye"}
TOPICS = {"jam": "plum", "rye": "rye"}
JUDGMENTS = {"jam": {"a 1": 1, "d": 1}, "rye": {"e": 1}}


@pytest.fixture(scope="module")
def index():
    return deciban.Index.build(None, [{"id": id_, "text": text} for id_, text in TEXTS.items()])[0]


def test_only_unseen_documents_are_scored(index):
    result = deciban.evaluate(index, TOPICS, JUDGMENTS, models={"m": "bm25"}, feedback=1, measures=["R@10", "NumRet"])
    assert result["m", "R@10"].per_query == {"jam": 0, "rye": 0}
    assert result["m + feedback", "R@10"].per_query == {"jam": 1, "rye": 0}
    assert [result[system, "NumRet"].value for system in result.systems] == [2, 3]
    assert "no relevant document unseen for 1 of 2 queries" in result.notes[0]
    assert "top 1 judged" in str(result)


@pytest.mark.parametrize(("rounds", "expected_unseen_count"), [(1, 3), (2, 2), (3, 1)])
def test_each_round_judges_new_documents(index, rounds, expected_unseen_count):
    result = deciban.evaluate(
        index, {"jam": "plum"}, JUDGMENTS, models="bm25", feedback=1, rounds=rounds, measures="NumRet"
    )
    assert result.scores[1].value == expected_unseen_count


def test_each_model_is_its_own_baseline(index):
    result = deciban.evaluate(index, TOPICS, JUDGMENTS, models=["bm25", "dirichlet"], feedback=1, measures="R@10")
    assert [score.difference for score in result.scores] == [None, 0.5, None, 0.5]


def test_system_can_be_a_dict_of_search_options(index):
    models = ["bm25", {"model": "bm25", "feedback": deciban.Feedback(top=1)}, {"model": "bm25", "discount": True}]
    result = deciban.evaluate(index, TOPICS, JUDGMENTS, models=models, measures="R@10")
    assert [label.removeprefix(repr(deciban.BM25())) for label in result.systems] == [
        "",
        " + Feedback(top=1)",
        " + discount",
    ]
    assert [score.value for score in result.scores] == [0.75, 1, 0.75]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feedback": 0}, "feedback must be a whole number"),
        ({"rounds": 2}, "rounds=2 requires feedback"),
        ({"feedback": 1, "runs": {"old": {"jam": {"d": 1}}}}, "takes no runs"),
        ({"models": [{"modle": "bm25"}]}, "not 'modle'"),
    ],
)
def test_invalid_feedback_arguments_are_rejected(index, arguments, message):
    with pytest.raises(InputError, match=message):
        deciban.evaluate(index, TOPICS, JUDGMENTS, **arguments)


def test_ten_judgments_raise_precision_among_unseen_documents_by_60_percent(shared):
    gains = []
    for name in ("cranfield", "cisi", "cacm", "med", "nfcorpus"):
        directory = shared / "collections" / name
        index = deciban.Index.build(None, directory / "corpus.jsonl", fields=["title", "text"])[0]
        before, after = deciban.evaluate(index, directory, models="bm25", feedback=10, measures="P@10", k=10).scores
        gains.append(after.value / before.value - 1)
    assert fmean(gains) >= 0.6
