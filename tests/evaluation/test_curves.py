import pytest

import deciban

RUN = {"1": {"a": 5, "x": 4, "y": 3, "b": 2, "c": 1}, "2": {"x": 2, "a": 1}}
JUDGMENTS = {"1": dict.fromkeys("abcd", 1), "2": {"a": 1, "x": 0}, "3": {"a": 1}}


def test_curve_matches_trec_eval():
    result = deciban.evaluate(judgments=JUDGMENTS, runs={"run": RUN}, measures=[f"IPrec@{n / 10}" for n in range(11)])
    assert result.curves["run"] == pytest.approx([1.5 / 3] * 3 + [1.1 / 3] * 5 + [0.5 / 3] * 3)
    assert result.curves["run"] == pytest.approx([score.value for score in result.scores])


def test_plot_draws_the_curve(tmp_path):
    result = deciban.evaluate(judgments=JUDGMENTS, runs={"my run": RUN})
    (line,) = result.plot(tmp_path / "curve.svg").axes[0].get_lines()
    assert tuple(line.get_ydata()) == result.curves["my run"]
    assert "my run" in (tmp_path / "curve.svg").read_text()
