"""The input forms and validation of user-supplied vectors."""

import json

import numpy as np
import pandas as pd
import pytest
from analysis.embeddings.support import get_stored_vectors, normalize_rows

from deciban import Index, InputError
from deciban.cli.app import run

VECTORS = np.array([[1.0, 0], [3, 4], [-1, 1]])
DOCUMENTS = [{"id": document_id, "text": "oak elm"} for document_id in "abc"]


def attach_vectors(field):
    return [document | {field: vector} for document, vector in zip(DOCUMENTS, VECTORS.tolist(), strict=True)]


def yield_in_reused_buffer(rows):
    buffer = np.zeros(2)
    for row in rows:
        buffer[:] = row
        yield buffer


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("vectors.npy", VECTORS.astype(np.float16))
    pd.DataFrame(attach_vectors("dense")).to_parquet("a.parquet")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, attach_vectors("embedding"))))
    return Index.create(embeddings=2)


@pytest.mark.parametrize(
    ("sources", "vectors"),
    [
        ([DOCUMENTS], VECTORS),
        ([DOCUMENTS[:1], DOCUMENTS[1:]], VECTORS.tolist()),
        ([DOCUMENTS], yield_in_reused_buffer(VECTORS)),
        ([DOCUMENTS], pd.DataFrame(VECTORS)),
        ([DOCUMENTS], pd.Series(list(VECTORS))),
        ([["oak", "elm", "ash"]], "vectors.npy"),
        ([attach_vectors("vector")], None),
        ([pd.DataFrame(DOCUMENTS).assign(dense=list(VECTORS))], "dense"),
        (["a.jsonl"], None),
        (["a.parquet"], "dense"),
    ],
)
def test_all_input_forms_store_the_same_vectors(index, sources, vectors):
    assert index.add(*sources, vectors=vectors).without_vector == 0
    assert get_stored_vectors(index) == pytest.approx(normalize_rows(VECTORS), abs=0.005)


def test_missing_vectors_are_counted_and_stored_as_zeros(index, caplog):
    report = index.add([{"vector": [0, 2]}, {"text": "oak"}, {"vector": None}, {"vector": [0, 0]}])
    assert (report.added, report.without_vector, caplog.text) == (4, 3, "")
    assert get_stored_vectors(index) == pytest.approx(np.array([[0, 1], [0, 0], [0, 0], [0, 0]]))
    index.add(attach_vectors("dense"), vectors="dnese")
    assert "'dnese'" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vectors": np.ones((3, 5))}, "document 'a': the vector has 5 dimensions, but the index has 2"),
        ({"vectors": [[1, 2], [1], [1, 2]]}, "document 'b': the vector has 1 dim"),
        ({"vectors": [[1, 2], None, [1, np.inf]]}, "document 'c': the vector contains NaN or an infinity"),
        ({"vectors": "text"}, "document 'a': a vector must be a flat list of numbers, not 'oak elm'"),
        ({"vectors": np.ones(3)}, "flat list of numbers"),
        ({"vectors": VECTORS[:2]}, "more documents than the 2 vectors"),
        ({"vectors": np.ones((4, 2))}, "more vectors than the 3 documents"),
        ({"vectors": {"a": [1, 2]}}, "not a dict"),
        ({"vectors": 2}, "vectors must be"),
        ({"vectors": "missing.npy"}, "missing.npy: No such file"),
        ({"vectors": "pickled.npy"}, "not a .npy file of numbers"),
        ({"vectors": VECTORS, "skip_bad": True}, "skipped or split"),
        ({"vectors": VECTORS, "passages": 1}, "skipped or split"),
    ],
)
def test_invalid_vectors_leave_the_index_unchanged(index, options, message):
    np.save("pickled.npy", np.array([[1, None]] * 3))
    index.add([{"id": "a", "vector": [0, 1]}])
    with index.transaction(), pytest.raises(InputError, match=message):
        index.add(DOCUMENTS, **options)
    assert (list(index), get_stored_vectors(index).tolist()) == (["a"], [[0, pytest.approx(1)]])


def test_skipped_record_keeps_its_previous_version(index):
    index.add(attach_vectors("vector"))
    report = index.add([{"id": "a", "vector": [1]}, {"id": "b", "vector": [0, 1]}], skip_bad=True)
    assert [skipped.location for skipped in report.skipped] == ["document 'a'"]
    assert get_stored_vectors(index, ["a", "b"]) == pytest.approx(np.eye(2))


def test_directory_is_reread_if_the_vector_field_changes(index, tmp_path):
    (tmp_path / "directory").mkdir()
    (tmp_path / "a.parquet").rename("directory/a.parquet")
    assert index.add("directory").without_vector == 3
    assert [index.add("directory", vectors="dense").unchanged for _ in range(2)] == [0, 1]
    assert get_stored_vectors(index) == pytest.approx(normalize_rows(VECTORS), abs=0.005)


@pytest.mark.parametrize("embeddings", [0, -1, 10**6, True, 2.5, VECTORS, "", "no such directory"])
def test_invalid_embeddings_argument_creates_no_index(embeddings, tmp_path):
    with pytest.raises(InputError, match="embeddings"):
        Index.create(tmp_path / "i", embeddings=embeddings)
    assert not (tmp_path / "i").exists()


def test_vectors_require_an_index_with_embeddings():
    with pytest.raises(InputError, match="created without embeddings"):
        Index.create().add(DOCUMENTS, vectors=VECTORS)


def test_cli_indexes_supplied_vectors(index, capsys):
    assert run(["index", "i", "a.parquet", "--embeddings", "2"]) == 0
    assert "without a vector: 3 documents" in capsys.readouterr().out
    assert run(["index", "i", "a.parquet", "--embeddings", "2", "--vectors", "dense"]) == 0
    assert get_stored_vectors(Index.open("i")) == pytest.approx(normalize_rows(VECTORS), abs=0.005)
    assert run(["index", "i", "a.jsonl", "--embeddings", "3"]) == 1
    assert "was created with embeddings: 2" in capsys.readouterr().err
    assert run(["info", "i"]) == 0
    assert "2 dimensions" in capsys.readouterr().out
