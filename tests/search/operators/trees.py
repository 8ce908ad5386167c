"""Hypothesis strategies for query trees."""

from hypothesis import strategies as st
from search.operators.support import BELIEF_MODELS, SCORE_MODELS, WORDS

import deciban as d

POSITIVE_WEIGHTS = st.sampled_from([0.25, 1, 3])
FIELDS = st.sampled_from(["title", "text"])
PRIORS = st.sampled_from([d.Popularity("cited"), d.Recency("year", 700), d.Prior("cited")])


def generate_operators(node, operands, max_operands=3):
    return st.lists(operands, min_size=1, max_size=max_operands).map(lambda items: node(*items))


def generate_weighted(node, operands, weights=POSITIVE_WEIGHTS):
    pairs = st.lists(st.tuples(weights, operands), min_size=1, max_size=3)
    return pairs.filter(lambda items: any(weight for weight, _ in items)).map(lambda items: node(*items))


def generate_links(operands):
    entries = st.lists(st.sampled_from([0, 0.3, 1]), min_size=4, max_size=4)
    return st.builds(d.Link, entries, operands, operands)


def make_weighted_synonyms(*pairs):
    return d.Synonyms(*(match for _, match in pairs), weights=[weight for weight, _ in pairs])


def make_weighted_need(*pairs):
    return d.Need(*(query for _, query in pairs), weights=[weight for weight, _ in pairs])


def generate_windows(operands):
    kinds, widths = st.sampled_from([d.Ordered, d.Unordered]), st.sampled_from([1, 2, 4, None])
    lists = st.lists(operands, min_size=2, max_size=3)
    return st.builds(lambda kind, width, items: kind(width, *items), kinds, widths, lists)


def generate_queries(model):
    """Return a strategy for the trees that are valid under `model`."""
    words = st.sampled_from([*WORDS, "yak"])
    terms = words.map(d.Term)
    others = st.sampled_from([d.Wildcard("an"), d.Where("year > 1962"), d.Text("ant elk"), d.AnyField("title")])
    leaves = st.one_of(
        terms, generate_windows(terms), generate_operators(d.Synonyms, terms), others,
        st.builds(d.Field, FIELDS, words), st.builds(d.Context, FIELDS, words),
    )  # fmt: skip
    weights = st.sampled_from([0, 0.25, 1, 3] + [-2, -0.5] * (model not in BELIEF_MODELS))
    nodes = [d.Combine, d.Sum, d.Max, d.Need, d.AllOf, d.AnyOf, d.NoneOf] + [d.And, d.Or] * (model not in SCORE_MODELS)

    def extend_tree(operands):
        return st.one_of(
            st.sampled_from(nodes).flatmap(lambda node: generate_operators(node, operands)),
            generate_weighted(d.Weight, operands, weights),
            st.builds(d.Require, operands, operands),
            st.builds(d.Reject, operands, operands),
            st.builds(d.Scope, FIELDS, operands),
        )

    return st.recursive(leaves, extend_tree, max_leaves=6)
