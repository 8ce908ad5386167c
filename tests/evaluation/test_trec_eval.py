"""Agreement with the expected outputs that trec_eval publishes."""

import re

import pytest

from deciban.evaluation import evaluate

SHARED_MEASURES = re.compile(
    r"num_(q|ret|rel|rel_ret)|map|Rprec|bpref|recip_rank|infAP|ndcg|set_(P|recall|map|F|relative_P)"
    r"|(P|recall|ndcg_cut|map_cut|success)_\d+"
)


@pytest.mark.parametrize(
    ("output_file", "qrels", "run"),
    [
        ("out.test", "qrels.test.with-comments", "results.test"),
        ("out.test.aq", "qrels.test", "results.test"),
        ("out.test.aqc", "qrels.test", "results.trunc"),
    ],
)
def test_values_match_trec_eval(shared, output_file, qrels, run):
    directory = shared / "trec-formats/trec_eval"
    rows = [line.split() for line in (directory / output_file).read_text().splitlines()]
    expected_values = {(name, query): float(value) for name, query, value in rows if SHARED_MEASURES.fullmatch(name)}
    names = list(dict.fromkeys(name for name, _ in expected_values))
    scores = dict(
        zip(names, evaluate(judgments=directory / qrels, runs=directory / run, measures=names).scores, strict=True)
    )
    actual_values = {
        (name, query): (scores[name].per_query | {"all": scores[name].value})[query] for name, query in expected_values
    }
    assert len(actual_values) > 15
    assert actual_values == pytest.approx(expected_values, abs=5.1e-5)


def test_values_match_trec_eval_at_a_higher_relevance_level(shared):
    directory = shared / "trec-formats/trec_eval"
    result = evaluate(
        judgments=directory / "qrels.rel_level", runs=directory / "results.test", measures=["AP(rel=2)", "ndcg"]
    )
    for name, score in zip(["map", "ndcg"], result.scores, strict=True):
        assert re.search(rf"^{name}\s+all\s+{score.value:.4f}$", (directory / "out.test.aql").read_text(), re.MULTILINE)
