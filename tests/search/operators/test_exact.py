"""Exact inference, compared with enumerating every state of the terms."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from search.operators.support import (
    BELIEF_MODELS,
    DOCUMENTS,
    WORDS,
    build_index,
    compute_leaf_scores,
    score_all_documents,
    search_scores,
)
from search.operators.trees import generate_links, generate_operators, generate_weighted, make_weighted_need

import deciban as d
from deciban.search import plan
from deciban.search.exact_inference import InferenceNetwork


def extend_tree(operands):
    plain = [generate_operators(node, operands) for node in (d.And, d.Or, d.Sum, d.Need)]
    with_weights = [generate_weighted(node, operands) for node in (d.WeightedSum, make_weighted_need)]
    return st.one_of(*plain, *with_weights, operands.map(d.Not), generate_links(operands))


def compute_probability(node, state):
    """Return P(node | state), where `state` maps each word to 0 or 1."""
    if isinstance(node, d.Term):
        return state[node.word]
    parents = [compute_probability(operand, state) for operand in node.operands]
    if isinstance(node, d.Link):
        a, b = parents
        return np.dot(node.matrix, [(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b])
    weights = getattr(node, "weights", None)
    if isinstance(node, d.Sum) or weights:
        return np.average(parents, weights=weights)
    if isinstance(node, d.And):
        return math.prod(parents)
    return 1 - parents[0] if isinstance(node, d.Not) else 1 - math.prod(1 - parent for parent in parents)


@pytest.mark.parametrize("model", BELIEF_MODELS)
def test_beliefs_equal_the_sum_over_all_states(index, model):
    leaves = np.array([compute_leaf_scores(model, DOCUMENTS, word) for word in WORDS]).T

    @given(st.recursive(st.sampled_from(WORDS).map(d.Term), extend_tree, max_leaves=10))
    def check_network(network):
        expected = sum(
            compute_probability(network, dict(zip(WORDS, state, strict=True)))
            * np.where(state, leaves, 1 - leaves).prod(1)
            for state in itertools.product([0, 1], repeat=len(WORDS))
        )
        assert score_all_documents(index, network, model) == pytest.approx(expected, abs=1e-6)
        if model == "boolean":
            assert set(search_scores(index, network, model=model)) == set(map(str, np.flatnonzero(expected > 1e-12)))

    check_network()


class LinearBelief(d.Model):
    scale = d.Scale.BELIEF

    @staticmethod
    def score(count, length, term):
        return count / 10


def test_shared_evidence_counts_once():
    index = build_index(["a " * 6 + "b " * 5 + "c " * 8])
    need = d.Need(d.Sum("a", "b"), d.And("a", "c"))
    assert index.search(need, model=LinearBelief())[0].score == pytest.approx(0.67)
    assert index.search(d.Independent(need), model=LinearBelief())[0].score == pytest.approx(0.766)


def test_rounding_error_produces_no_hit():
    index = build_index([{"id": "all", "text": "a b c"}, {"id": "one", "text": "a"}])
    assert search_scores(index, d.Not("a b c"), model="boolean") == {"one": pytest.approx(2 / 3)}


def test_or_preserves_beliefs_below_machine_epsilon(index):
    unknown = [f"w{n}" for n in range(120)]
    actual = score_all_documents(index, d.Or(d.And(*unknown[:60]), d.And(*unknown[60:])), "inquery")
    assert actual == pytest.approx([2 * 0.4**60] * len(index), abs=0, rel=1e-9)


VOCABULARY = [f"w{n}" for n in range(40)]


def test_text_and_boolean_formulations_can_share_twenty_terms():
    words = VOCABULARY[:20]
    index = build_index([" ".join(words[::3]), " ".join(words[:7]), "other"])
    groups = [words[start : start + 4] for start in range(0, 20, 4)]
    boolean_query = d.parse(" AND ".join(f"({' OR '.join(group)})" for group in groups), "boolean")
    complements = 1 - np.array([score_all_documents(index, d.Term(word), "inquery") for word in words])

    def compute_false_probability(word):
        return 1 - (1 - np.where(np.arange(20)[:, None] == word, 1, complements).reshape(5, 4, -1).prod(1)).prod(0)

    expected = 1 - np.mean([complements[word] * compute_false_probability(word) for word in range(20)], axis=0)
    assert score_all_documents(index, d.Need(" ".join(words), boolean_query), "inquery") == pytest.approx(expected)


def test_step_limit_error_suggests_independent():
    index, random = build_index([" ".join(VOCABULARY)]), np.random.default_rng(0)
    connected_network = d.And(*(d.Or(*random.choice(VOCABULARY, 3, replace=False).tolist()) for _ in range(120)))
    with pytest.raises(d.QueryError, match=r"limit of 500,000 steps; Independent\(query\)"):
        index.search(connected_network, model="inquery")
    assert len(index.search(d.Independent(connected_network), model="inquery")) == 1


def test_network_size_is_linear_without_repeated_leaves():
    def get_network_size(count):
        pairs = [[plan.PlanNode(plan.LEAF, (), f"{side}{n}") for side in "ab"] for n in range(count)]
        root = plan.PlanNode(plan.OR, tuple(plan.PlanNode(plan.AND, tuple(pair)) for pair in pairs))
        return len(InferenceNetwork(root, independent=False))

    assert get_network_size(3000) - get_network_size(2000) == get_network_size(2000) - get_network_size(1000) <= 4000


def test_thousands_of_leaves(index):
    unknown = d.Or(*(d.And(f"a{n}", f"b{n}", f"c{n}", f"d{n}") for n in range(500)))
    expected = [belief * (1 - (1 - 0.4**4) ** 500) for belief in compute_leaf_scores("inquery", DOCUMENTS, "ant")]
    assert score_all_documents(index, d.And("ant", unknown), "inquery") == pytest.approx(expected)


def test_links_nest_to_the_limit(index):
    query = d.Term("elk")
    for _ in range(60):
        query = d.Link([1, 0], query)
    assert search_scores(index, query, model="boolean") == search_scores(index, "elk", model="boolean")
