"""What each plot draws, and where."""

import math
from itertools import combinations, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.text import Annotation

from deciban import plots
from deciban.core.errors import InputError
from deciban.plots.layout import compute_layout
from deciban.probability import credible_interval, log_odds

pytestmark = pytest.mark.filterwarnings("error")


def get_strings(texts):
    return [text.get_text() for text in texts]


def get_arrows(axes):
    return [text for text in axes.texts if isinstance(text, Annotation)]


def make_leaf(label, value=0.5, count=1, weight=None):
    return SimpleNamespace(label=label, value=value, weight=weight, is_leaf=True, count=count, children=[])


def make_operator(label, value, *children):
    return SimpleNamespace(label=label, value=value, weight=None, is_leaf=False, count=0, children=children)


NEED = make_operator(
    "or",
    0.67,
    make_operator("sum", 0.55, make_leaf("a", 0.6, 3, weight=2), make_leaf("b", 0.5, 0, weight=7)),
    make_operator("and", 0.48, make_leaf("a", 0.6, 3), make_operator("not", 0.8, make_leaf("c", math.nan, 0))),
)


def test_precision_is_drawn_at_even_levels_of_recall():
    (axes,) = plots.precision_recall({"_old": [0.8, 0.5, 0.1], "new": [0.85, 0.2]}).axes
    assert [line.get_xydata().tolist() for line in axes.lines] == [
        [[0, 0.8], [0.5, 0.5], [1, 0.1]],
        [[0, 0.85], [1, 0.2]],
    ]
    assert get_strings(axes.get_legend().texts) == ["_old", "new"]
    assert axes.get_ylim() == (0, 0.9)


def test_posteriors_are_drawn_against_a_log_scale_of_priors():
    (axes,) = plots.posterior_curves([16, 96]).axes
    assert axes.get_xscale() == "log"
    assert [np.interp(0.01, *line.get_data()) for line in axes.lines] == pytest.approx([0.492, 0.139], abs=1e-3)
    assert get_strings(axes.get_legend().texts) == ["96 (+19.8 db)", "16 (+12.0 db)"]


def test_the_beta_posterior_follows_the_judgments():
    densities, estimates = plots.beta_posteriors([True, False, False, False], alpha=1).axes
    assert get_strings(densities.get_legend().texts) == ["prior", "1 of 1", "1 of 2", "1 of 3", "1 of 4"]
    p, density = densities.lines[-1].get_data()
    assert density == pytest.approx(20 * p * (1 - p) ** 3)
    means, present, absent = estimates.lines
    assert means.get_ydata() == pytest.approx([1 / 2, 2 / 3, 1 / 2, 2 / 5, 1 / 3])
    assert (list(present.get_xdata()), list(absent.get_xdata())) == ([1], [2, 3, 4])
    band = estimates.collections[0].get_paths()[0].vertices
    assert sorted(set(band[band[:, 0] == 4, 1])) == pytest.approx(credible_interval(1, 4, alpha=1))


@pytest.mark.parametrize("observations", [[], [True] * 500])
def test_the_beta_posterior_of_no_judgments_and_of_many(observations):
    densities, estimates = plots.beta_posteriors(observations).axes
    assert 1 <= len(densities.lines) <= 5
    assert estimates.lines[0].get_ydata()[-1] == (len(observations) + 0.5) / (len(observations) + 1)


def test_arrows_run_end_to_end_from_prior_to_posterior():
    steps = [("A", math.log(16)), ("B", math.log(6)), ("C", -1)]
    (axes,) = plots.evidence_arrows(steps, start=log_odds(0.01), log_odds=True, title="").axes
    ends = [x for arrow in get_arrows(axes) for x in (arrow.xyann[0], arrow.xy[0])]
    assert ends == pytest.approx([-4.5951, -1.8225, -1.8225, -0.0308, -0.0308, -1.0308], abs=1e-4)
    assert get_strings(axes.get_yticklabels()) == ["prior", "A", "B", "C", "posterior"]
    assert {"+2.77  (+12.0 db)", "−1.03  (P = 0.263)"} <= set(get_strings(axes.texts))


@pytest.mark.parametrize("span", [0, 5, 18])
def test_probabilities_and_decibans_line_up_with_the_log_odds(span):
    figure = plots.evidence_arrows([("A", span)], start=-span / 2, log_odds=True, title="")
    figure.draw_without_rendering()
    (axes,), (above, below) = figure.axes, figure.axes[0].child_axes
    marked = get_strings(above.get_xticklabels())
    assert len(marked) >= 3
    assert above.get_xticks() == pytest.approx(log_odds([float(mark.replace("10⁻⁴", "1e-4")) for mark in marked]))
    assert below.get_xlim() == pytest.approx(10 * np.log10(np.exp(axes.get_xlim())))


def test_smallest_steps_are_merged_without_changing_the_total():
    (axes,) = plots.evidence_arrows([(f"t{n}", n) for n in range(100)], start=0, log_odds=False, title="").axes
    assert get_strings(axes.get_yticklabels())[-3:] == ["t99", "21 others", "score"]
    assert get_arrows(axes)[-1].xy[0] == 4950
    assert not axes.child_axes


def test_a_repeated_leaf_is_drawn_once_with_an_arc_for_each_use():
    (axes,) = plots.network(NEED, title="").axes
    nodes = ["a", "0.6", "b", "0.5", "c", "–", "sum", "0.55", "not", "0.8", "and", "0.48", "or", "0.67"]
    assert sorted(filter(None, get_strings(axes.texts))) == sorted(["document", "×3", "2", "7", *nodes])
    a = axes.patches[1].get_bbox().padded(1e-6)
    assert sum(a.contains(*line.get_xydata()[0]) for line in axes.lines) == 2


def test_a_leaf_that_is_both_tested_and_scored_shows_both_values():
    (axes,) = plots.network(make_operator("filter", -3, make_leaf("a", 1), make_leaf("a", -3)), title="").axes
    assert "1 / −3" in get_strings(axes.texts)


def test_arcs_join_adjacent_columns_and_nodes_do_not_overlap():
    wide_network = make_operator(
        "root",
        1,
        NEED,
        make_leaf("b"),
        make_operator("empty", 1),
        *(make_operator("not", 1, make_leaf("a")) for _ in "123"),
    )
    columns = compute_layout(wide_network)
    assert [layout_node.node for layout_node in columns[-1]] == [wide_network]
    for before, column in pairwise(columns):
        assert {source for layout_node in column for source, _ in layout_node.inputs} == set(before)
        assert all(abs(one.row - other.row) >= 1 - 1e-9 for one, other in combinations(column, 2))


@pytest.mark.parametrize("terms", [1, 60])
def test_text_in_a_network_stays_in_the_figure_and_apart(terms):
    leaves = [make_leaf(f"{'long' * n} {n}", -1.2345e-5, n % 3, 1 / (n + 1)) for n in range(terms)]
    figure = plots.network(make_operator("sum", 1, *leaves), title="title " * 100)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in (*figure.texts, *figure.axes[0].texts) if text.get_text()]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.precision_recall({}), "at least one system"),
        (lambda: plots.precision_recall({"a": [2, 1]}), "from 0 to 1"),
        (lambda: plots.posterior_curves([]), "one or more"),
        (lambda: plots.posterior_curves([math.inf]), "one or more"),
        (lambda: plots.beta_posteriors([2]), "true or false"),
        (lambda: plots.beta_posteriors([1], alpha=0), "alpha"),
        (lambda: plots.evidence_arrows([("x", -math.inf)], start=0, log_odds=True, title=""), "x is -inf"),
        (
            lambda: plots.network(make_operator("sum", 1, *(make_leaf(str(n)) for n in range(999))), title=""),
            "too large",
        ),
    ],
)
def test_what_cant_be_drawn_is_refused(draw, message):
    with pytest.raises(InputError, match=message):
        draw()
