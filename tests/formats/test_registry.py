from collections import Counter

from deciban.formats.chunks import create_chunks
from deciban.formats.registry import FILE_FORMATS, FileFormat


def read_word_list(source):
    return create_chunks((number, {"text": line.strip()}) for number, line in enumerate(source, 1) if number > 1)


def test_new_format_needs_only_a_reader_and_an_entry(read_documents, monkeypatch):
    monkeypatch.setitem(FILE_FORMATS, "words", FileFormat(read_word_list, signature="WORDS\n"))
    assert read_documents("detected", "WORDS\noak\n") == {"detected:1": {"text": "oak"}}
    assert read_documents("named", "header\nelm\n", format="words") == {"named:1": {"text": "elm"}}


def test_each_suffix_belongs_to_one_format():
    counts = Counter(suffix for entry in FILE_FORMATS.values() for suffix in entry.suffixes)
    assert set(counts.values()) == {1}
