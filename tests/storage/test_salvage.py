"""Salvage keeps every readable document, and reports those that are lost or unverified."""

import json
import random
import shutil

import numpy as np
import pytest
from storage.support import read_files, sample_cases

from deciban import Index, IndexNotFoundError
from deciban.cli.app import run


def make_documents(prefix, count):
    generator = random.Random(prefix)
    words = [f"{generator.getrandbits(32):x}" for _ in range(3000)]
    return [{"id": f"{prefix}{n}", "text": " ".join(generator.choices(words, k=60))} for n in range(count)]


@pytest.fixture(scope="module")
def intact_path(tmp_path_factory):
    """A segment with many pages and a compression dictionary, then one that fits in a page."""
    path = tmp_path_factory.mktemp("intact") / "index"
    index = Index.create(path, language="german", embeddings=4)
    for prefix, count in (("large", 4000), ("small", 5)):
        index.add(make_documents(prefix, count), vectors=np.random.default_rng(0).normal(size=(count, 4)))
    index.delete(["large7", "small1"])
    index.judge("kite", {"large1": 1})
    return path


@pytest.fixture(scope="module")
def expected(intact_path):
    return dict(Index.open(intact_path).documents())


@pytest.fixture
def path(intact_path, tmp_path):
    return shutil.copytree(intact_path, tmp_path / "damaged")


def get_segment_path(path, size):
    return {"small": min, "large": max}[size](path.glob("*.segment"), key=lambda file: file.stat().st_size)


def flip_bit(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 4
    file.write_bytes(data)


def salvage_and_check(path, expected, **settings):
    """Check what must hold after any damage, and return the report and the new index."""
    before, output_path = read_files(path), path.with_name("salvaged")
    shutil.rmtree(output_path, ignore_errors=True)
    report = Index.salvage(path, output_path, **settings)
    salvaged = Index.open(output_path)
    salvaged.check()
    documents = dict(salvaged.documents())
    assert read_files(path) == before
    assert report.documents == len(documents)
    if not report.may_include_deleted:
        assert {id_ for id_ in documents if documents[id_] != expected.get(id_)} <= set(report.unverified_ids)
        assert report.documents + report.lost_documents == len(expected)
    return report, salvaged


def test_intact_index_is_copied_completely(path, expected):
    report, salvaged = salvage_and_check(path, expected)
    assert (report.lost_documents, report.unverified_ids, report.damaged_files, report.judgments) == (0, (), (), 1)
    assert list(salvaged) == list(expected)


def test_damaged_postings_lose_nothing(path, intact_path, expected):
    segment = get_segment_path(path, "large")
    flip_bit(
        segment,
        Index.open(intact_path)._store.get_snapshot().readers[0].segment.container.extents["postings"][0] + 99_999,
    )
    report, salvaged = salvage_and_check(path, expected)
    assert (report.lost_documents, report.unverified_ids, report.damaged_files) == (0, (), (segment.name,))
    query = {"query": expected["large9"]["text"][:30], "vector": [1, 0, 0, 0]}
    assert salvaged.search(**query).ids[0].startswith("large")
    assert [(hit.id, hit.score) for hit in salvaged.search(**query)] == [
        (hit.id, hit.score) for hit in Index.open(intact_path).search(**query)
    ]


@pytest.mark.parametrize("size", ["small", "large"])
def test_flipped_bit_loses_at_most_one_block(path, expected, size):
    segment = get_segment_path(path, size)
    for offset in sample_cases(range(0, segment.stat().st_size, 1 if size == "small" else 9973), 12):
        flip_bit(segment, offset)
        report, _ = salvage_and_check(path, expected)
        assert report.lost_documents <= 20, offset
        assert report.damaged_files == (segment.name,)
        flip_bit(segment, offset)


@pytest.mark.parametrize("size", ["small", "large"])
def test_segment_without_its_footer_loses_no_document(path, expected, size):
    segment = get_segment_path(path, size)
    segment.write_bytes(segment.read_bytes()[:-300])
    report, salvaged = salvage_and_check(path, expected)
    assert dict(salvaged.documents()) == expected
    assert set(report.unverified_ids) == {id_ for id_ in expected if id_.startswith(size)}


def test_segment_truncated_anywhere_keeps_the_other_segment(path, expected):
    segment = get_segment_path(path, "small")
    data = segment.read_bytes()
    for length in sample_cases(range(len(data)), 12):
        segment.write_bytes(data[:length])
        assert salvage_and_check(path, expected)[0].lost_documents <= 4


def test_missing_segment_is_counted(path, expected):
    get_segment_path(path, "large").unlink()
    report, salvaged = salvage_and_check(path, expected)
    assert (report.lost_documents, list(salvaged)) == (3999, ["small0", "small2", "small3", "small4"])


def test_manifest_with_a_bad_checksum_still_gives_settings_and_deletions(path, expected):
    flip_bit(path / "deciban.manifest", -1)
    report, salvaged = salvage_and_check(path, expected)
    assert (report.damaged_files, report.may_include_deleted) == (("deciban.manifest",), True)
    assert (dict(salvaged.documents()), salvaged.info().language) == (expected, "german")


def test_manifest_damaged_anywhere_keeps_every_document(tmp_path):
    index = Index.build(tmp_path / "index", make_documents("small", 5), stopwords=["the"], embeddings=2)[0]
    manifest, expected = index.path / "deciban.manifest", dict(index.documents())
    for offset in sample_cases(range(manifest.stat().st_size), 25):
        flip_bit(manifest, offset)
        assert dict(salvage_and_check(index.path, expected)[1].documents()) == expected, offset
        flip_bit(manifest, offset)


def test_missing_manifest_keeps_the_latest_version_of_each_document(path, expected):
    Index.open(path).add([{"id": "large3", "text": "revised"}], vectors=[[1, 0, 0, 0]])
    (path / "deciban.manifest").unlink()
    report, salvaged = salvage_and_check(path, expected, language="french")
    assert (salvaged["large3"]["text"], salvaged.info().language) == ("revised", "french")
    assert (len(salvaged), report.may_include_deleted) == (len(expected) + 2, True)


def test_directory_without_an_index_is_rejected(tmp_path):
    with pytest.raises(IndexNotFoundError):
        Index.salvage(tmp_path, tmp_path / "output")
    assert list(tmp_path.iterdir()) == []


def test_salvage_command_reports_losses(path, tmp_path, capsys):
    segment = get_segment_path(path, "small")
    segment.write_bytes(segment.read_bytes()[:100])
    (path / "deciban.ledger").unlink()
    assert run(["salvage", str(path), str(tmp_path / "text")]) == 0
    output, errors = capsys.readouterr()
    assert "Salvaged 3,999 documents and 0 judgments" in output
    assert "lost: 4 documents" in output
    assert "judgments or saved queries may be lost" in errors
    assert run(["salvage", str(path), str(tmp_path / "json"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["damaged_files"] == [segment.name, "deciban.ledger"]
