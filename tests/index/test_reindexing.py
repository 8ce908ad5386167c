"""Adding a source again neither deletes nor duplicates documents unintentionally."""

import contextlib
import gzip
import json
import shutil
from random import Random

import fpdf
import msgspec
import pytest
from cluster.support import FlakyWorkers
from storage.support import make_records, read_texts

from deciban import Index, InputError
from deciban.storage.directory import MANIFEST
from deciban.storage.manifest import decode_manifest

PARAGRAPHS = "\n\n".join(" ".join(f"p{paragraph}w{word}" for word in range(5)) + "." for paragraph in range(40))
NOTES = {"a.txt": "alder", "b.txt": "birch", "sub/c.txt": "cedar"}


@pytest.fixture(params=[None, 2], ids=["single", "sharded"])
def index(request, path, monkeypatch):
    """An empty index. With `memory=0.1`, the sharded index reads JSON Lines in slices."""
    monkeypatch.setattr("deciban.cluster.index.RayWorkers", FlakyWorkers)
    return Index.create(path, shards=request.param, memory=0.1 if request.param else 512)


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def encode_lines(documents):
    return "".join(json.dumps(document) + "\n" for document in documents).encode()


def encode_ris(*titles):
    return "".join(f"TY  - JOUR\nTI  - {title}\nER  - \n\n" for title in titles)


def encode_pdf(text):
    pdf = fpdf.FPDF()
    pdf.set_font("helvetica")
    pdf.add_page()
    pdf.multi_cell(0, text=text)
    return bytes(pdf.output())


def list_titles(index):
    return [document["title"] for _, document in index.documents()]


@contextlib.contextmanager
def write_as_first_release(index):
    """Simulate the first release, which stored no options, and no fingerprint for a directly added file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deciban.index.ingestion.source_updates.compute_fingerprint", lambda *_: OSError())
        yield
    file = index.path / MANIFEST
    manifest = decode_manifest(file.read_bytes(), "")
    file.write_bytes(msgspec.structs.replace(manifest, sources=b"", id_fields=None).encode())


@pytest.fixture(params=["current", "first release"])
def writer_version(request):
    return write_as_first_release if request.param == "first release" else contextlib.nullcontext


LINES = encode_lines(make_records(range(600)))
DAMAGED_FILES = {
    "truncated.json": (json.dumps(make_records("xyz")).encode(), lambda data: data[:-5]),
    "zeroed.json": (json.dumps(make_records("xyz")).encode(), lambda _: b""),
    "zeroed.csv": (b"text\noak\nelm\n", lambda _: b""),
    "undecodable.txt": (b"oak", lambda data: data + b"\xff"),
    "undecodable.jsonl": (LINES, lambda data: data.replace(b"kite", b"crow") + b"\xff\n"),
    "truncated.jsonl.gz": (gzip.compress(LINES), lambda data: data[:-30]),
    "truncated.html": (b"<html><head></head><body>oak</body>", lambda data: data[:12]),
    "truncated.pdf": (encode_pdf("oak"), lambda data: data[: len(data) // 2]),
    "binary.log": (b"oak", lambda _: b"\0\1\2"),
}


@pytest.mark.parametrize("skip_bad", [False, True])
@pytest.mark.parametrize("name", DAMAGED_FILES)
def test_an_unreadable_file_keeps_its_documents(tmp_path, index, name, skip_bad):
    content, damage = DAMAGED_FILES[name]
    directory = write_files(tmp_path / "notes", {name: content})
    index.add(directory)
    expected = read_texts(index) | {"notes/new.txt": "yew"}
    write_files(directory, {name: damage(content), "new.txt": "yew"})
    for _ in range(2):
        assert [skipped.location for skipped in index.add(directory, skip_bad=skip_bad).skipped] == [f"notes/{name}"]
        assert read_texts(index) == expected
    (directory / name).unlink()
    index.add(directory)
    assert list(index) == ["notes/new.txt"]


def test_a_file_too_large_to_buffer_is_still_read_atomically(tmp_path, monkeypatch):
    monkeypatch.setattr("deciban.formats.directories._MAX_BUFFERED_BYTES", 10)
    directory, modified = write_files(tmp_path, {"a.jsonl": LINES}), LINES.replace(b"kite", b"crow")
    index = Index.build(None, directory)[0]
    assert index.add(write_files(directory, {"a.jsonl": modified + b"\xff"})).added == 0
    assert index.add(write_files(directory, {"a.jsonl": modified})).replaced == 600


@pytest.mark.parametrize("source", ["", "search.ris"], ids=["directory", "file"])
def test_truncated_record_keeps_the_files_other_documents(tmp_path, index, source):
    content = encode_ris("oak", "elm", "ash", "yew")
    directory = write_files(tmp_path / "in", {"search.ris": content})
    index.add(directory / source)
    write_files(directory, {"search.ris": content[: content.index("ash")]})
    with pytest.raises(InputError, match=r"search\.ris, line 9"):
        index.add(directory / source)
    assert len(index.add(directory / source, skip_bad=True).skipped) == 1
    assert sorted(list_titles(index)) == ["ash", "elm", "oak", "yew"]
    write_files(directory, {"search.ris": "TY  - JOUR\n" + encode_ris("yew", "ash")})
    index.add(directory / source, skip_bad=True)
    assert sorted(list_titles(index)) == ["ash", "oak", "yew"], "the bad record may be the first one"
    index.add(write_files(directory, {"search.ris": encode_ris("yew")}) / source)
    assert list_titles(index) == ["yew"]


def test_unreadable_file_keeps_its_conflicting_ids(tmp_path, index):
    directory = write_files(tmp_path / "in", {"a.csv": "id,text\n1,ash\n2,ash\n", "b.csv": "id,text\n1,box\n"})
    index.add(directory)
    index.add(write_files(directory, {"b.csv": b"id,text\n1,box\xff\n"}))
    assert read_texts(index) == {"1": "box", "2": "ash"}
    (directory / "b.csv").unlink()
    index.add(directory)
    assert read_texts(index) == {"1": "ash", "2": "ash"}


def test_empty_source_is_rejected(tmp_path, index, writer_version):
    directory = write_files(tmp_path / "notes", NOTES)
    with writer_version(index):
        index.add(directory)
    shutil.rmtree(directory)
    write_files(directory, {".keep": ""})
    with pytest.raises(InputError, match=r"notes has no files.*--allow-empty"):
        index.add(directory)
    assert len(index) == 3
    assert (index.add(directory, allow_empty=True).removed, len(index)) == (3, 0)


def test_an_empty_subdirectory_keeps_its_documents(tmp_path, index):
    directory = write_files(tmp_path / "notes", NOTES | {"sub/deep/d.txt": "damson"})
    index.add(directory)
    shutil.rmtree(directory / "sub")
    (directory / "sub").mkdir()
    ((name, cause),) = index.add(directory).skipped
    assert (name, "--allow-empty" in cause, len(index)) == (str(directory / "sub"), True, 4)
    assert index.add(directory, allow_empty=True).removed == 2


@pytest.mark.parametrize("change", ["delete", "ignore", "move"])
def test_deleted_ignored_and_moved_files_are_removed(tmp_path, index, change):
    directory = write_files(tmp_path / "notes", NOTES)
    index.add(directory)
    if change == "delete":
        shutil.rmtree(directory / "sub")
    elif change == "ignore":
        write_files(directory, {".gitignore": "c.txt"})
    else:
        (directory / "sub/c.txt").rename(directory / "c.txt")
    assert index.add(directory).skipped == []
    assert "notes/sub/c.txt" not in index


def test_direct_file_loses_only_records_without_ids(tmp_path, index, writer_version):
    write_files(tmp_path, {"search.ris": encode_ris("oak", "elm", "ash"), "delta.csv": "id,title\nx,fir\n"})
    with writer_version(index):
        index.add(tmp_path / "search.ris", tmp_path / "delta.csv")
    write_files(tmp_path, {"search.ris": encode_ris("ash", "oak"), "delta.csv": "id,title\ny,yew\n"})
    assert index.add(tmp_path / "search.ris", tmp_path / "delta.csv").removed == 1
    assert list_titles(index) == ["fir", "ash", "oak", "yew"]
    write_files(tmp_path, {"search.ris": ""})
    with pytest.raises(InputError, match="--allow-empty"):
        index.add(tmp_path / "search.ris")
    assert index.add(tmp_path / "search.ris", allow_empty=True).removed == 2


def test_id_field_persists(tmp_path, index, writer_version):
    files = {"products.csv": "sku,text\nA,ant\nB,bee\n", "delta.csv": "sku,text\nB,bat\n"}
    write_files(tmp_path, files | {"reviews.csv": "id,sku,text\nr1,A,good\n"})
    with writer_version(index):
        index.add(tmp_path / "products.csv", id_field="sku")
    index = Index.open(index.path)
    index.add(tmp_path / "delta.csv", tmp_path / "reviews.csv", [{"sku": "C", "text": "cod"}], ["elk"])
    assert list(read_texts(index).items())[:4] == [("A", "ant"), ("B", "bat"), ("r1", "good"), ("C", "cod")]
    index.add(tmp_path / "delta.csv", id_field=False)
    assert ("delta.csv:1" in index, "B" in index) == (True, False)
    assert index.add([{"sku": "A", "text": "asp"}]).replaced == 0


def test_id_field_that_overrode_the_default_keeps_precedence(index, writer_version):
    with writer_version(index):
        index.add([{"id": 1, "sku": "A", "text": "ant"}], id_field="sku")
    index.add([{"id": 2, "sku": "A", "text": "asp"}])
    assert read_texts(index) == {"A": "asp"}


def test_known_source_ignores_later_id_fields(tmp_path, index):
    write_files(tmp_path, {"reviews.csv": "sku,text\nA,good\n"})
    index.add(tmp_path / "reviews.csv")
    index.add([{"sku": "A", "text": "ant"}], id_field="sku")
    index.add(tmp_path / "reviews.csv")
    assert read_texts(index) == {"A": "ant", "reviews.csv:1": "good"}


@pytest.mark.parametrize("source", ["", "a.txt"], ids=["directory", "file"])
@pytest.mark.parametrize("is_modified", [False, True])
def test_passage_size_persists_until_changed(tmp_path, index, writer_version, source, is_modified):
    directory = write_files(tmp_path / "notes", {"a.txt": PARAGRAPHS})
    with writer_version(index):
        index.add(directory / source, passages=15)
    write_files(directory, {"a.txt": PARAGRAPHS + "\n\nMore." * is_modified})
    index.add(directory / source)
    assert read_texts(index) == read_texts(Index.build(None, directory / source, passages=15)[0])
    for passages in (50, False):
        index.add(directory / source, passages=passages)
        index.add(directory / source)
        assert read_texts(index) == read_texts(Index.build(None, directory / source, passages=passages)[0])


@pytest.mark.parametrize("passages", [50, 75, 128, 200])
def test_a_passage_size_is_recovered_without_a_fingerprint(tmp_path, path, passages):
    rng, index = Random(0), Index.create(path)
    text = "\n\n".join(f"w{number} " * rng.randint(5, 60) for number in range(100))
    with write_as_first_release(index):
        index.add(write_files(tmp_path, {"a.txt": text}) / "a.txt", passages=passages)
    expected = read_texts(index)
    index.add(tmp_path / "a.txt")
    assert read_texts(index) == expected


def test_options_persist_per_source(tmp_path, index, writer_version):
    tables = write_files(tmp_path / "tables", {"a.dat": "code,text\nA,café\n".encode("cp1252")})
    notes = write_files(tmp_path / "notes", {"a.txt": PARAGRAPHS})
    with writer_version(index):
        index.add(tables, format="csv", encoding="cp1252", id_field="code")
        index.add(notes, passages=37)
    expected = read_texts(index)
    assert index.add(tables, notes).unchanged == 2
    index.add(write_files(tables, {"b.dat": "code,text\nB,thé\n".encode("cp1252")}), notes)
    assert read_texts(index) == expected | {"B": "thé"}


def test_format_of_a_direct_file_persists(tmp_path, index, writer_version):
    with writer_version(index):
        index.add(write_files(tmp_path, {"a.dat": "text,year\noak,1\n"}) / "a.dat", format="csv")
    index.add(write_files(tmp_path, {"a.dat": "text,year\nelm,2\noak,1\n"}) / "a.dat")
    assert read_texts(index) == {"a.dat:1": "elm", "a.dat:2": "oak"}


def test_vector_field_persists(tmp_path):
    directory = write_files(tmp_path, {"a.jsonl": encode_lines([{"id": 1, "text": "oak", "v": [1, 2]}])})
    index = Index.build(None, directory, embeddings=2, vectors="v")[0]
    report = index.add(write_files(directory, {"b.jsonl": encode_lines([{"id": 2, "text": "elm", "v": [2, 1]}])}))
    assert (report.added, report.without_vector) == (1, 0)


def test_same_file_names_with_other_content_are_a_new_source(tmp_path, index, writer_version):
    with writer_version(index):
        index.add(write_files(tmp_path / "y2023/reports", NOTES))
    expected = read_texts(index)
    shutil.rmtree(tmp_path / "y2023")
    index.add(write_files(tmp_path / "y2024/reports", {"a.txt": "alder", "b.txt": "beech", "sub/c.txt": "cork"}))
    assert read_texts(index).items() > expected.items()
    assert index["y2024/reports/b.txt"]["text"] == "beech"


@pytest.mark.parametrize("passages", [None, 15])
def test_renamed_directory_equals_a_rebuilt_one(tmp_path, index, writer_version, passages):
    notes = write_files(tmp_path / "notes", NOTES | {"long.txt": PARAGRAPHS, "t.csv": "id,text\n1,ash\n"})
    with writer_version(index):
        index.add(notes, passages=passages)
    journal = write_files(notes.rename(tmp_path / "journal"), {"a.txt": "aspen"})
    index.add(journal)
    assert list(index.documents()) == list(Index.build(None, journal, passages=passages)[0].documents())
    assert index.search("cedar")[0].location["path"] == "journal/sub/c.txt"
    assert index.add(journal).unchanged == 5


def test_a_file_damaged_during_a_rename_is_kept_until_it_is_repaired(tmp_path, index):
    index.add(write_files(tmp_path / "notes", NOTES))
    journal = write_files((tmp_path / "notes").rename(tmp_path / "journal"), {"a.txt": b"\xff"})
    index.add(journal)
    assert list(index) == ["notes/a.txt", "journal/b.txt", "journal/sub/c.txt"]
    index.add(write_files(journal, NOTES))
    assert sorted(index) == [f"journal/{name}" for name in NOTES]


def test_renamed_file_is_recognized_only_if_it_has_all_its_documents(tmp_path, index, writer_version):
    write_files(tmp_path, {"a.ris": encode_ris("oak", "elm", "ash")})
    with writer_version(index):
        index.add(tmp_path / "a.ris")
    index.add((tmp_path / "a.ris").rename(tmp_path / "b.ris"))
    assert list(index) == ["b.ris:1", "b.ris:2", "b.ris:3"]
    (tmp_path / "b.ris").unlink()
    index.add(write_files(tmp_path, {"c.ris": encode_ris("oak", "elm", "yew")}) / "c.ris")
    assert len(index) == 6


def test_sources_copied_with_the_index_are_recognized(tmp_path, writer_version):
    original = write_files(tmp_path / "home", {"search.ris": encode_ris("oak", "elm")})
    write_files(original / "notes", NOTES)
    index = Index.create(original / "index")
    with writer_version(index):
        index.add(original / "notes", original / "search.ris")
    expected = sorted(index)
    copy = shutil.copytree(original, tmp_path / "copy")
    index = Index.open(copy / "index")
    assert index.add(write_files(copy / "notes", {"a.txt": "aspen"}), copy / "search.ris").unchanged == 2
    index.add(write_files(copy / "notes", dict.fromkeys(NOTES, "rewritten")))
    assert sorted(index) == expected


def test_modified_copy_of_an_existing_source_is_a_new_source(tmp_path, index, writer_version):
    with writer_version(index):
        index.add(write_files(tmp_path / "v1/docs", NOTES))
    index.add(write_files(tmp_path / "v2/docs", NOTES | {"a.txt": "aspen"}))
    assert (len(index), index["docs/a.txt"]["text"]) == (6, "alder")


def test_merge_removes_the_paths_of_deleted_sources(tmp_path, index):
    index.add(write_files(tmp_path / "notes", NOTES))
    index.delete(list(index))
    index.merge()
    assert decode_manifest((index.path / MANIFEST).read_bytes(), "").sources == b""


@pytest.mark.parametrize("grouping", ["commits", "transaction", "call"])
@pytest.mark.parametrize("count", [2, 300])
def test_an_explicit_id_does_not_replace_an_automatic_one(index, grouping, count):
    automatic, explicit = [f"auto {number}" for number in range(count)], make_records(range(count))
    with index.transaction() if grouping == "transaction" else contextlib.nullcontext():
        for sources in [(automatic, explicit)] if grouping == "call" else [(automatic,), (explicit,)]:
            report = index.add(*sources)
    assert (report.added, report.replaced, report.repeated) == (count * (1 + (grouping == "call")), 0, 0)
    assert sorted(read_texts(index).values()) == sorted(automatic + [record["text"] for record in explicit])
    assert index["0"] == explicit[0]
    assert index.add(explicit).replaced == count


@pytest.mark.parametrize("passages", [None, 15])
@pytest.mark.parametrize("is_explicit_first", [False, True])
def test_an_explicit_id_and_a_path_do_not_replace_each_other(tmp_path, index, passages, is_explicit_first):
    notes, explicit = write_files(tmp_path / "notes", {"a.txt": "alder"}), [{"id": "notes/a.txt", "text": "mine"}]
    for source in (explicit, notes) if is_explicit_first else (notes, explicit):
        index.add(source, passages=passages)
    assert sorted(read_texts(index).values()) == ["alder", "mine"]
    index.add(write_files(notes, {"a.txt": "aspen"}))
    assert sorted(read_texts(index).values()) == ["aspen", "mine"]
    assert index["notes/a.txt#1" if passages else "notes/a.txt"]["text"] == "mine"


def test_an_explicit_id_does_not_replace_a_passage(index):
    index.add([{"id": "x", "text": "oak elm"}], passages=1)
    index.add([{"id": "x#2", "text": "mine"}])
    assert list(read_texts(index).values()) == ["oak", "mine", "elm"]
    assert (index.delete("x"), list(index)) == (2, ["x#2"])


def test_a_renumbered_document_keeps_its_vector():
    index = Index.build(None, ["oak", "elm"], embeddings=2, vectors=[[1, 0], [0, 1]])[0]
    index.add(make_records([0]), vectors=[[-1, 0]])
    assert index.search("tree", vector=[1, 0])[0].document == {"text": "oak"}
