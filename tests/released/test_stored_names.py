"""The names that are written to disk. Renaming an identifier must not change any of them."""

from compression import zstd

import msgpack
import msgspec
import pytest

from deciban import Index
from deciban.storage.manifest import SegmentEntry, Settings
from deciban.storage.sources import SourceRecord


@pytest.fixture(scope="module")
def index_path(tmp_path_factory):
    """An index with vectors, a deletion, a column and a source directory whose files have an id in common."""
    directory = tmp_path_factory.mktemp("names")
    (directory / "source").mkdir()
    for name, ids in (("a.csv", range(10)), ("b.csv", range(9, 20))):
        (directory / "source" / name).write_text("id,text\n" + "".join(f"{id_},kite\n" for id_ in ids))
    index = Index.create(directory / "index", embeddings=2)
    index.add(directory / "source")
    index.delete("0")
    return index.path


@pytest.fixture(scope="module")
def manifest(index_path):
    return msgpack.unpackb((index_path / "deciban.manifest").read_bytes().partition(b"\n")[2][:-8])


def test_manifest_keys(manifest):
    assert " ".join(manifest) == "identity settings commit next_sequence_number segments is_shard sources id_fields"
    assert " ".join(manifest["settings"]) == "language stopwords fields field_gap space"
    assert " ".join(manifest["segments"][0]) == "token file_bytes checksum documents deleted deletions"


@pytest.mark.parametrize(
    ("struct", "key"), [(Settings, "shards"), (SegmentEntry, "shard"), (SourceRecord, "is_superseded")]
)
def test_keys_that_the_fixture_omits(struct, key):
    assert key in [field.encode_name for field in msgspec.structs.fields(struct)]


def test_source_record_keys(manifest):
    (record,) = msgpack.unpackb(zstd.decompress(manifest["sources"])).values()
    assert " ".join(record) == "path is_directory options index_path conflicting_files fingerprint"


def test_footer_keys_and_section_names(index_path, manifest):
    data = (index_path / f"{manifest['identity']}-{manifest['segments'][0]['token']}.segment").read_bytes()
    footer = msgpack.unpackb(data[-8 - int.from_bytes(data[-8:], "little") : -8])
    assert " ".join(footer) == "sections pages facts"
    assert " ".join(footer["facts"]) == "documents keys fields postings packed_bytes analyzer probe fingerprints"
    assert " ".join(footer["sections"]) == (
        "ids.text ids.offsets ids.slots terms.text terms.offsets terms.slots postings postings.offsets "
        "sequences sequences.offsets lengths values origins sequence_numbers stemmed "
        "documents documents.dictionary documents.offsets documents.block_firsts documents.block_offsets "
        "vectors vectors.scales column:text"
    )
