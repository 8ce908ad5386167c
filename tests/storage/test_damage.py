"""With any file truncated, removed or bit-flipped, each operation is correct or raises an error naming the file."""

import random
import shutil

import pytest
from storage.support import THOROUGH, read_files, sample_cases

from deciban import DamagedIndexError, DecibanError, IncompatibleIndexError, Index
from deciban.storage.container import PAGE_BITS

QUERY = "w1 w2 w3 w40"


def add_document(index):
    index.add([{"id": "1", "text": "w1 heron"}])
    return index.search("heron").ids, len(index)


def merge_segments(index):
    index.merge()
    return list(index.documents())


READS = [
    lambda index: [(hit.id, hit.score) for hit in index.search(QUERY)],
    lambda index: index.search(QUERY, where={"year": {">=": 1950}}).ids,
    lambda index: [str(hit.snippet) for hit in index.search(QUERY, k=3)],
    lambda index: list(index.documents()),
    lambda index: index["3"],
]
WRITES = [add_document, merge_segments]


class DamageHarness:
    """An index of two segments with a deletion, and the result of each operation on it when undamaged."""

    def __init__(self, path, doc_count, word_count):
        generator = random.Random(0)
        records = [
            {
                "id": n,
                "year": 1948 + n % 7,
                "text": " ".join(f"w{generator.randrange(word_count**2)}" for _ in range(word_count)),
            }
            for n in range(doc_count)
        ]
        index = Index.build(path, records[:-2])[0]
        index.add(records[-2:])
        index.delete(2)
        self.path, self.files = path, read_files(path)
        self.names = index.check()
        self.expected_results = {operation: operation(self._write_and_open(self.files)) for operation in READS + WRITES}
        assert all(self.expected_results.values())

    def check_damaged_file(self, name, data):
        """Replace the file `name` with `data`, or remove it if None, and check every operation."""
        files = {key: value for key, value in (self.files | {name: data}).items() if value is not None}
        with pytest.raises((DamagedIndexError, IncompatibleIndexError), match=name):
            self._write_and_open(files).check()
        for operation, expected in self.expected_results.items():
            try:
                actual = operation(self._write_and_open(files) if operation in WRITES else Index.open(self.path))
            except DecibanError as error:
                actual = expected if name in str(error) else error
            assert actual == expected

    def _write_and_open(self, files):
        shutil.rmtree(self.path)
        self.path.mkdir()
        for name, data in files.items():
            (self.path / name).write_bytes(data)
        return Index.open(self.path)

    def sample_offsets(self, name):
        """Return byte offsets to damage: a sample and, in a large file, the page boundaries and the footer's end."""
        size, page_size = len(self.files[name]), 1 << PAGE_BITS
        if size < page_size:
            return sample_cases(range(size), 25)
        page_boundaries = [boundary + delta for boundary in range(page_size, size, page_size) for delta in (-1, 0)]
        return [0, *page_boundaries, size - 9, size - 1, *random.Random(0).sample(range(size), 60 if THOROUGH else 5)]


@pytest.fixture(scope="module", params=[(8, 6), (1500, 50)], ids=["small", "several pages"])
def harness(request, tmp_path_factory):
    harness = DamageHarness(tmp_path_factory.mktemp("damage") / "index", *request.param)
    assert request.param[0] < 100 or max(map(len, harness.files.values())) > 4 << PAGE_BITS
    return harness


def test_removed_file_is_detected(harness):
    for name in harness.names:
        harness.check_damaged_file(name, None)


def test_truncated_or_extended_file_is_detected(harness):
    for name in harness.names:
        harness.check_damaged_file(name, harness.files[name] + b"\0")
        for length in [0, *sample_cases(harness.sample_offsets(name), 8)]:
            harness.check_damaged_file(name, harness.files[name][:length])


def test_flipped_bit_is_detected(harness):
    for name in harness.names:
        for offset in harness.sample_offsets(name):
            data = bytearray(harness.files[name])
            data[offset] ^= 1 << offset % 8
            harness.check_damaged_file(name, data)


def test_swapped_segment_file_is_detected(harness):
    _, first, second = harness.names
    harness.check_damaged_file(first, harness.files[second])


def test_newer_format_is_rejected_with_its_version(path, index):
    (path / "deciban.manifest").write_bytes(b"deciban index format 99\nwhatever comes next")
    for operation in (lambda: Index.open(path), lambda: index.search("kite"), lambda: index.delete("a")):
        with pytest.raises(IncompatibleIndexError, match=r"deciban\.manifest is in index format 99"):
            operation()
