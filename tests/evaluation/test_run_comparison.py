import json
import re

import pytest
from scipy.stats import ttest_rel

from deciban.core.errors import InputError
from deciban.evaluation import evaluate
from deciban.evaluation.comparison import apply_holm_correction, compute_paired_p_value

JUDGMENTS = {query: {"good": 1} for query in "abcd"}


def make_run(*ranks):
    """Return a run that has the relevant document at these ranks, for queries a to d."""
    return {q: {f"bad{n}": 1 for n in range(1, rank)} | {"good": 0} for q, rank in zip("abcd", ranks, strict=True)}


@pytest.fixture
def evaluation():
    runs = {"old": make_run(2, 2, 1, 4), "new": make_run(1, 1, 2, 4), "same": make_run(2, 2, 1, 4)}
    return evaluate(judgments=JUDGMENTS, runs=runs, measures="RR")


def test_query_without_hits_scores_zero():
    result = evaluate(judgments={"q1": {"a": 1}, "q2": {"b": 1}}, runs={"r": {"q1": {"a": 1}, "q3": {}, "q4": {}}})
    assert (result["RR"].value, result["RR"].per_query) == (0.5, {"q1": 1.0, "q2": 0.0})
    assert result.notes == ("r has no hits for 1 of 2 judged queries (q2); they count as zero",)


def test_first_system_is_the_default_baseline(evaluation):
    new, same = evaluation["new", "RR"], evaluation["same", "RR"]
    assert (new.difference, new.won, new.lost) == (0.125, 2, 1)
    assert (same.difference, same.won, same.lost, same.p_value) == (0, 0, 0, 1)
    assert evaluation["RR"].p_value is None


def test_p_values_are_holm_corrected():
    runs = {"old": make_run(2, 4, 4, 2), "new": make_run(1, 1, 1, 1), "other": make_run(1, 4, 4, 2)}
    result = evaluate(judgments=JUDGMENTS, runs=runs, measures="RR")
    assert result["new", "RR"].p_value == pytest.approx(2 * ttest_rel([1] * 4, [0.5, 0.25, 0.25, 0.5]).pvalue)


def test_holm_correction_is_monotonic():
    assert apply_holm_correction({"a": 0.04, "b": 0.01, "c": 0.03}) == pytest.approx({"a": 0.06, "b": 0.03, "c": 0.06})


@pytest.mark.parametrize(("differences", "p_value"), [([0.5], 1), ([0, 0], 1), ([0.5, 0.5], 0)])
def test_t_test_on_degenerate_samples(differences, p_value):
    assert compute_paired_p_value(differences) == p_value


def test_result_converts_to_table_json_and_data_frame(evaluation):
    assert str(evaluation).splitlines()[:3] == [
        "measure  system   value   change  won  lost       p",
        "RR       old     0.5625",
        "RR       new     0.6875  +0.1250    2     1  1.0000",
    ]
    assert json.loads(evaluation.to_json())["scores"][1]["per_query"]["c"] == 0.5
    assert evaluation.to_pandas()["value"].tolist() == [0.5625, 0.6875, 0.5625]
    assert evaluation.to_pandas(per_query=True).shape == (12, 4)


def test_measures_accept_ir_measures_and_trec_eval_names():
    names = ["ndcg_cut_10", "ndcg@10", "map", "P.5,10", "mrr@10", "recall_100", "Judged@5"]
    result = evaluate(judgments=JUDGMENTS, runs={"r": make_run(1, 1, 1, 1)}, measures=names)
    assert [score.measure for score in result.scores] == ["nDCG@10", "AP", "P@5", "P@10", "RR@10", "R@100", "Judged@5"]


@pytest.mark.parametrize("name", ["", "speed", "P@0", "P_0", "P@1.5", "P_5x", "nDCG(x=1)", "official", "gm_map", "R"])
def test_error_names_the_unsupported_measure(name):
    with pytest.raises(InputError, match=re.escape(f"can't compute the measure {name!r}")):
        evaluate(judgments=JUDGMENTS, runs={"r": {}}, measures=name)


def test_equivalent_id_formats_match():
    result = evaluate(judgments={"051": {"my notes": 1, 7: 1}}, runs={"r": {51: {"my%20notes": 2, "7": 1}}})
    assert result["AP"].value == 1


def test_grades_below_minus_one_are_not_relevant():
    result = evaluate(judgments={1: {"a": -2}, 2: {"a": 1}}, runs={"r": {1: {"a": 1}, 2: {"a": 1}}})
    assert result["nDCG@10"].value == 0.5


def test_run_with_mismatched_query_ids_is_rejected():
    runs = {"r": {query: {"good": 1} for query in "abxy"}}
    with pytest.raises(InputError, match=r"query ids don't match.*\(c, d\).*\(x, y\)"):
        evaluate(judgments=JUDGMENTS, runs=runs)
    assert evaluate(judgments=JUDGMENTS, runs=runs, strict=False)["RR"].value == 0.5


def test_run_without_judged_documents_is_noted():
    assert "retrieves no judged document" in str(evaluate(judgments=JUDGMENTS, runs={"r": {"a": {"x": 1}}}))


def test_unknown_baseline_is_rejected():
    with pytest.raises(InputError, match="not among the systems: r"):
        evaluate(judgments=JUDGMENTS, runs={"r": {}}, baseline="s")
