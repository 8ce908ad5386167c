import json
import math

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss

from deciban import Index, InputError, evaluate
from deciban.evaluation.reliability import brier_skill, calibration_error, compute_bins
from deciban.plots import reliability_diagram

TOPICS = {"1": "flutter", "2": "heat", "3": "unheard"}
JUDGMENTS = {"1": {"f0": 1, "f3": 2, "f4": 0, "f13": 1}, "2": {"h1": 1, "h2": -1}, "3": {"f1": 1}}


@pytest.fixture
def index():
    documents = [{"id": f"f{n}", "text": "flutter " + f"wing{n} " * n} for n in range(14)]
    documents += [{"id": f"h{n}", "text": "heat " + f"slab{n} " * n} for n in range(4)]
    return Index.build(None, documents)[0]


def test_measures_match_hand_computed_values():
    probabilities, truths = [0.1, 0.15, 0.9, 1.0], [0, 1, 2, 0]
    assert compute_bins(probabilities, truths) == ((2, 0.125, 0.5), (2, 0.95, 0.5))
    assert calibration_error(probabilities, truths) == pytest.approx((0.375 + 0.45) / 2)
    assert brier_skill(probabilities, truths) == pytest.approx(1 - (0.01 + 0.7225 + 0.01 + 1) / 4 / 0.25)
    assert calibration_error([0.25] * 4, [1, 0, 0, 0]) == brier_skill([0.25] * 4, [1, 0, 0, 0]) == 0
    assert math.isnan(brier_skill([0.5, 0.2], [1, 1]))


def test_measures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    predicted = rng.beta(1, 3, 500)
    labels = rng.random(500) < predicted**1.5
    relevant_fractions, means = calibration_curve(labels, predicted, n_bins=10, strategy="uniform")
    counts = np.histogram(predicted, 10, (0, 1))[0]
    assert calibration_error(predicted, labels) == pytest.approx(
        np.average(abs(relevant_fractions - means), weights=counts[counts > 0])
    )
    reference_score = brier_score_loss(labels, np.full(500, labels.mean()))
    assert brier_skill(predicted, labels) == pytest.approx(1 - brier_score_loss(labels, predicted) / reference_score)


@pytest.mark.parametrize(("probabilities", "truths"), [([], []), ([0.5], [1, 0]), ([1.5], [1]), ([math.nan], [1])])
def test_invalid_probabilities_are_rejected(probabilities, truths):
    with pytest.raises(InputError):
        calibration_error(probabilities, truths)


@pytest.mark.parametrize("k", [3, 1000])
def test_calibration_uses_the_top_ten_hits_of_systems_with_probabilities(index, k):
    result = evaluate(index, TOPICS, JUDGMENTS, models={"default": None, "bm25": "bm25"}, measures="RR", k=k)
    hits = [(topic, hit) for topic, query in TOPICS.items() for hit in index.search(query, min(k, 10))]
    pooled = [hit.probability for _, hit in hits], [JUDGMENTS[topic].get(hit.id, 0) > 0 for topic, hit in hits]
    assert result["ECE"].value == pytest.approx(calibration_error(*pooled))
    assert result["Brier skill"].value == pytest.approx(brier_skill(*pooled))
    rows = [("default", "RR"), ("bm25", "RR"), ("default", "ECE"), ("default", "Brier skill")]
    assert list(result.to_pandas()[["system", "measure"]].itertuples(index=False, name=None)) == rows
    assert sum(bin["hits"] for bin in json.loads(result.to_json())["reliability"]["default"]) == len(hits)
    assert f"{result['ECE'].value:.4f}" in str(result)


def test_undefined_brier_skill_is_omitted(index):
    result = evaluate(index, {"2": "heat"}, {"2": {"h0": 1}}, measures="ece", k=1)
    assert [score["measure"] for score in json.loads(result.to_json())["scores"]] == ["ECE"]


def test_calibration_without_probabilities_raises(index):
    with pytest.raises(InputError, match="probabilities"):
        evaluate(index, TOPICS, JUDGMENTS, models="bm25", measures="ECE")
    with pytest.raises(InputError, match="probabilities"):
        evaluate(index, TOPICS, JUDGMENTS, models="bm25").plot_reliability()


def test_simulated_feedback_measures_only_unseen_hits(index):
    result = evaluate(index, {"1": "flutter"}, JUDGMENTS, feedback=2)
    unseen = index.search("flutter", 12)[2:]
    pooled = [hit.probability for hit in unseen], [JUDGMENTS["1"].get(hit.id, 0) for hit in unseen]
    assert result["ECE"].value == pytest.approx(calibration_error(*pooled))
    assert list(result.reliability) == result.systems


@pytest.mark.parametrize("feedback", [None, 2])
def test_evaluation_holds_out_stored_judgments(index, feedback):
    def compute_scores():
        return evaluate(index, {"1": "flutter"}, {"1": JUDGMENTS["1"]}, feedback=feedback).scores

    before, unjudged = compute_scores(), index.search("flutter").ids
    index.judge(" Flutter", JUDGMENTS["1"], complete=True)
    assert index.search("flutter").ids != unjudged
    assert compute_scores() == before


def test_diagram_shows_each_bin_with_its_interval_and_count():
    figure = reliability_diagram({"_a": [(10, 0.3, 0.0), (100, 1.0, 0.5)]}, captions={"_a": "ECE 0.482"})
    curves, counts = figure.axes
    assert curves.get_lines()[1].get_xydata().tolist() == [[0.3, 0.0], [1.0, 0.5]]
    intervals = [segment[:, 1] for segment in curves.collections[0].get_segments()]
    assert np.ravel(intervals) == pytest.approx([0, 0.2775, 0.4038, 0.5962], abs=1e-4)
    assert [(int(bar.get_x() * 10), bar.get_height()) for bar in counts.patches] == [(3, 10), (9, 100)]
    assert curves.get_legend().get_texts()[0].get_text() == "_a\nECE 0.482"
