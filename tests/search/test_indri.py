"""Scores compared with rankings that Indri produced."""

import json

import pytest

from deciban import Dirichlet, Index, JelinekMercer, parse


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_scores_and_match_counts_equal_those_of_indri(shared):
    priors = {prior["_id"]: prior for prior in read_records(shared / "indri/priors.jsonl")}
    index = Index.create(language=None, field_gap=0, fields=["title", "text"], memory=8)
    index.add(document | priors[document["_id"]] for document in read_records(shared / "indri/corpus.jsonl"))
    cases = read_records(shared / "indri/cases.jsonl")
    assert len(cases) == 152
    for case in cases:
        smoothing, query = case["smoothing"], parse(case["query"])
        model = Dirichlet(smoothing["mu"]) if "mu" in smoothing else JelinekMercer(smoothing["lambda"])
        expected = [score for _, score in case["hits"]]
        scores_by_id = {hit.id: hit.score for hit in index.search(query, len(index), model=model)}
        assert len(scores_by_id) == index.count(query, model=model) == case["total"], case["query"]
        assert [scores_by_id[key] for key, _ in case["hits"]] == pytest.approx(expected, abs=1e-5), case["query"]
        assert list(index.search(query, 20, model=model).scores) == pytest.approx(expected, abs=1e-5), case["query"]
        assert parse(str(query)) == query
