"""Adding a directory again, and records that are split into passages."""

import contextlib
import os
from pathlib import Path
from random import Random

import pytest
from storage.support import make_records, read_files, read_texts

from deciban import DecibanError, Index, InputError

THREE_PARAGRAPHS = "One two three.\n\nFour five six.\n\nSeven eight nine."


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


@pytest.fixture
def notes(tmp_path):
    return write_files(tmp_path / "notes", {"a.txt": "alder", "b.txt": "birch", "sub/c.txt": "cedar"})


def get_counts(report):
    return report.added, report.replaced, report.removed, report.unchanged


def test_only_new_modified_and_removed_files_are_processed(index, notes):
    index.add(notes)
    write_files(notes, {"a.txt": "aspen", "d.txt": "damson"})
    (notes / "b.txt").unlink()
    assert get_counts(index.add(notes)) == (2, 1, 1, 1)
    assert list(read_texts(index).values()) == ["kite wa", "kite wb", "cedar", "aspen", "damson"]


@pytest.mark.parametrize("passages", [None, 3])
def test_no_commit_when_no_content_changed(path, index, notes, passages):
    write_files(notes, {"empty.txt": ""})
    index.add(notes, passages=passages)
    index.merge()
    before = read_files(path)
    os.utime(notes / "a.txt", (1, 1))
    assert get_counts(index.add(notes, passages=passages)) == (0, 0, 0, 3)
    assert read_files(path) == before


def test_modification_with_the_same_size_and_mtime_is_detected(index, notes):
    index.add(notes)
    stat_result = (notes / "a.txt").stat()
    write_files(notes, {"a.txt": "elder"})
    os.utime(notes / "a.txt", ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    index.add(notes)
    assert index["notes/a.txt"]["text"] == "elder"


@pytest.mark.parametrize(("method", "name"), [("open", "c.txt"), ("iterdir", "sub"), ("iterdir", "notes")])
def test_unreadable_path_keeps_its_documents(index, notes, monkeypatch, method, name):
    index.add(notes)
    before, original = read_texts(index), getattr(Path, method)

    def deny_access(file, *arguments, **options):
        if file.name == name:
            raise PermissionError(13, "Permission denied")
        return original(file, *arguments, **options)

    monkeypatch.setattr(Path, method, deny_access)
    assert [skipped.reason for skipped in index.add(notes).skipped] == ["Permission denied"]
    assert read_texts(index) == before


def test_emptied_file_loses_its_documents(index, notes):
    index.add(notes)
    assert get_counts(index.add(write_files(notes, {"a.txt": ""}))) == (0, 0, 1, 2)


def test_moved_directory_is_recognized(tmp_path, notes):
    index = Index.build(None, notes)[0]
    (tmp_path / "elsewhere").mkdir()
    moved = notes.rename(tmp_path / "elsewhere" / "notes")
    assert get_counts(index.add(moved)) == (0, 0, 0, 3)
    assert get_counts(index.add(write_files(moved, {"a.txt": "aspen"}))) == (1, 1, 0, 2)


@pytest.mark.parametrize(("second", "label"), [("other/notes", "other/notes"), ("drafts", "drafts")])
def test_directories_with_similar_names_are_separate_sources(tmp_path, notes, second, label):
    other = write_files(tmp_path / second, {"a.txt": "apple", "b.txt": "beech"})
    index = Index.build(None, notes, other)[0]
    (other / "b.txt").unlink()
    assert get_counts(index.add(other)) == (0, 0, 1, 1)
    assert get_counts(index.add(notes)) == (0, 0, 0, 3)
    assert list(index) == ["notes/a.txt", "notes/b.txt", "notes/sub/c.txt", f"{label}/a.txt"]


def test_index_inside_its_source_is_not_indexed(notes):
    index = Index.build(notes / "index", notes)[0]
    report = index.add(notes)
    assert (get_counts(report), report.skipped, len(index)) == ((0, 0, 0, 3), [], 3)


def test_empty_string_is_not_the_working_directory(index, notes, monkeypatch):
    monkeypatch.chdir(notes)
    with pytest.raises(InputError, match="no such file"):
        index.add("")


@pytest.mark.parametrize("source", ["", "a.txt"], ids=["directory", "file"])
def test_obsolete_passages_of_a_file_are_removed(tmp_path, source):
    notes = write_files(tmp_path / "notes", {"a.txt": THREE_PARAGRAPHS})
    index = Index.build(None, notes / source, passages=3)[0]
    write_files(notes, {"a.txt": "Ten."})
    assert get_counts(index.add(notes / source, passages=3)) == (1, 1, 2, 0)
    assert list(read_texts(index).values()) == ["Ten."]


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "ids"), [(3, None, ["x"]), (None, 3, ["x#1", "x#2", "x#3"]), (3, 50, ["x#1"])]
)
def test_record_replaces_all_passages_of_its_previous_version(index, in_transaction, first, second, ids):
    with index.transaction() if in_transaction else contextlib.nullcontext():
        for passages in (first, second):
            index.add([{"id": "x", "text": THREE_PARAGRAPHS}], passages=passages)
    assert list(index) == ["a", "b", *ids]


@pytest.mark.parametrize("memory", [512, 0.001])
def test_repeated_record_drops_its_extra_passages(memory):
    long_records = [{"id": key, "text": THREE_PARAGRAPHS} for key in "xy"]
    index, report = Index.build(None, long_records, make_records("x"), passages=3, memory=memory)
    assert list(index) == ["y#1", "y#2", "y#3", "x#1"]
    assert (report.added, report.repeated) == (4, 3)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_deleting_a_record_or_file_deletes_its_passages(tmp_path, index, in_transaction):
    with index.transaction() if in_transaction else contextlib.nullcontext():
        index.add(
            write_files(tmp_path / "notes", {"a.txt": THREE_PARAGRAPHS}),
            [{"id": key, "text": THREE_PARAGRAPHS} for key in "xy"],
            passages=3,
        )
        assert [index.delete(key) for key in ("x", "notes/a.txt", "y#2")] == [3, 3, 1]
    assert list(index) == ["a", "b", "y#1", "y#3"]
    commit = index.info().commit
    assert (index.delete("x"), index.info().commit) == (0, commit)


@pytest.mark.parametrize(
    ("fields", "searched", "unsearched"),
    [
        (None, ["title", "tags"], ["year", "by"]),
        (["by.name", "year", "absent"], ["by.name", "year"], ["title", "tags"]),
    ],
)
def test_report_lists_searched_and_unsearched_fields(fields, searched, unsearched):
    documents = [{"_id": 1, "title": "Kites", "year": 1962}, {"_id": 2, "tags": ["red"], "by": {"name": "Ann"}}]
    report = Index.build(None, documents, fields=fields)[1]
    assert (report.id_fields, report.fields, report.unsearched) == (["_id"], searched, unsearched)


def format_csv(*ids, text):
    return "id,text\n" + "".join(f"{id_},{text}\n" for id_ in ids)


@pytest.mark.parametrize("first", [(1, 2), (1, 2, 3)], ids=["all", "some"])
def test_id_conflicts_are_reported_and_resolved_stably(tmp_path, first):
    notes = write_files(
        tmp_path / "notes", {"a.csv": format_csv(*first, text="ash"), "b.csv": format_csv(1, 2, text="box")}
    )
    index, report = Index.build(None, write_files(notes, {"0.txt": ""}))
    assert report.skipped[1:] == [("notes/a.csv", "2 of its ids, such as '1', were replaced by notes/b.csv")]
    assert (report.added, report.repeated) == (len(first), 2)
    index.merge()
    commit = index.info().commit
    assert get_counts(index.add(notes)) == (0, 0, 0, 2)
    assert (index["1"]["text"], index.info().commit) == ("box", commit)


@pytest.mark.parametrize(("passages", "memory"), [(None, 512), (1, 512), (None, 0.001)])
def test_updated_directory_equals_a_rebuilt_one(tmp_path, passages, memory):
    rng, index = Random(1), Index.create(memory=memory)
    for step in range(30):
        name, ids = rng.choice("abcd"), rng.sample(range(9), rng.randrange(4))
        write_files(tmp_path, {f"{name}.csv": format_csv(*ids, text=f"{name}{step} " * rng.randint(1, 2))})
        if not ids:
            (tmp_path / f"{name}.csv").unlink()
        index.add(tmp_path, passages=passages)
        assert read_texts(index) == read_texts(Index.build(None, tmp_path, passages=passages)[0])


def test_id_conflicts_are_rejected_if_files_cannot_be_read_again(tmp_path):
    notes = write_files(tmp_path / "notes", {"a.csv": format_csv(1, text="ash"), "b.csv": format_csv(1, 2, text="box")})
    index = Index.create(embeddings=1)
    for sources, vectors in [([notes], [[1]] * 3), ([notes, make_records("2")], None)]:
        with (
            index.transaction(),
            pytest.raises(InputError, match=r"were replaced by notes/b\.csv; make the ids unique"),
        ):
            index.add(*sources, vectors=vectors)
    assert len(index) == 0


def test_failed_build_removes_only_the_directories_that_it_created(tmp_path):
    (tmp_path / "old").mkdir()
    for path in ("old/a/b/i", f"old/a/{'b' * 999}", "old"):
        with pytest.raises(DecibanError):
            Index.build(tmp_path / path, tmp_path / "absent.csv")
        assert list(tmp_path.rglob("*")) == [tmp_path / "old"]
