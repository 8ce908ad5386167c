import os

import pytest

from deciban.core.errors import InputError
from deciban.formats import ReadOptions, find_files, read_directory_file


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def list_files(directory, report):
    return [path.relative_to(directory).as_posix() for path in find_files(directory, report)]


def read_ids(directory, report, **options):
    files = (
        read_directory_file(directory / name, name, ReadOptions(**options), report)
        for name in list_files(directory, report)
    )
    return [document_id for batches in files for batch in batches for document_id in batch.ids]


def test_hidden_ignored_index_and_beir_files_are_excluded(tmp_path, report):
    names = ["z.md", "a.log", ".hidden/a", "build/a", "docs/b.log", "docs/keep.log", "docs/z.md", "i/deciban.manifest"]
    names += ["beir/corpus.jsonl", "beir/queries.jsonl", "beir/qrels/test.tsv"]
    write_files(tmp_path, dict.fromkeys(names, b""))
    write_files(tmp_path, {".gitignore": b"*.log\r\nbuild/\n!\nbad\\\n", "docs/.gitignore": b"!keep.log\n/z.md"})
    assert list_files(tmp_path, report) == ["beir/corpus.jsonl", "docs/keep.log", "z.md"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_symlink_loops_and_pipes_are_not_followed(tmp_path, report):
    write_files(tmp_path, {"docs/a.md": b""})
    (tmp_path / "docs/up").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to(tmp_path / "self")
    os.mkfifo(tmp_path / "pipe")
    assert list_files(tmp_path, report) == ["docs/a.md"]
    assert [skipped.location for skipped in report.skipped] == [str(tmp_path / "self")]


def test_unreadable_files_are_reported_as_skipped(tmp_path, report):
    readable_files = {"README": b"Oak", "main.py": b"print(1)", "package.json": b'{\n"name": "oak"}'}
    unreadable_files = {
        "a.pdf": b"%PDF-",
        "b.json": b"{\n// no\n}",
        "c.json": b"[1]",
        "d.png": b"\x89PNG\0",
        "e.txt": b"\xf1o",
    }
    unreadable_files |= {"f.md": b" \n", "g.csv": b"", "h.docx": b"PK", "i.xlsx": b"PK", "j.parquet": b"PAR1"}
    unreadable_files |= {"k.json": b'{"id": null}'}
    write_files(tmp_path, readable_files | unreadable_files)
    assert read_ids(tmp_path, report) == ["README", "main.py", "package.json:1"]
    assert [skipped.location for skipped in report.skipped] == list(unreadable_files)


def test_unknown_format_raises_instead_of_skipping_files(tmp_path, report):
    write_files(tmp_path, {"a.txt": b"oak"})
    with pytest.raises(InputError, match="unknown format"):
        read_ids(tmp_path, report, format="txet")


def test_invalid_record_raises_unless_skip_bad(tmp_path, report):
    write_files(tmp_path, {"a.jsonl": b'{"id": 1\n{"id": 2}\n'})
    with pytest.raises(InputError, match=r"a\.jsonl, line 1"):
        read_ids(tmp_path, report)
    assert read_ids(tmp_path, report, skip_bad=True) == ["2"]
