"""Reads the released fixtures as docs/reference/index-format.md specifies, without importing deciban."""

import contextlib
import sqlite3
import struct
from bisect import bisect_right
from compression import zstd
from functools import reduce
from itertools import accumulate, islice, pairwise
from operator import xor
from pathlib import Path

import msgpack
import pytest
from xxhash import xxh3_64_digest, xxh3_64_intdigest

UINT64_MASK = 2**64 - 1
PAGE_BYTES = 65_536


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def manifest(version):
    data = (Path(__file__).with_name(f"format-{version}") / "deciban.manifest").read_bytes()
    header, _, body = data[:-8].partition(b"\n")
    assert (header, data[-8:]) == (b"deciban index format %d" % version, xxh3_64_digest(data[:-8]))
    return msgpack.unpackb(body)


@pytest.fixture
def sections(version, manifest):
    """The sections of the first segment, by name."""
    entry = manifest["segments"][0]
    name = f"{manifest['identity']}-{entry['token']}.segment"
    data = (Path(__file__).with_name(f"format-{version}") / name).read_bytes()
    body = data[: -8 - int.from_bytes(data[-8:], "little")]
    assert (len(data), xxh3_64_intdigest(data[len(body) :])) == (entry["file_bytes"], entry["checksum"])
    footer = msgpack.unpackb(data[len(body) : -8])
    pages = (body[start : start + PAGE_BYTES] for start in range(0, len(body), PAGE_BYTES))
    assert footer["pages"] == b"".join(xxh3_64_intdigest(page).to_bytes(8, "little") for page in pages)
    return {name: body[offset : offset + length] for name, (offset, length) in footer["sections"].items()}


def decode_uint32s(data):
    return struct.unpack(f"<{len(data) // 4}I", data)


def read_strings(sections, name):
    ranges = pairwise(decode_uint32s(sections[f"{name}.offsets"]))
    return [sections[f"{name}.text"][start : end - 1].decode() for start, end in ranges]


def find_ordinal(sections, name, string):
    *slots, hash_value = decode_uint32s(sections[f"{name}.slots"])
    for start in range(0, len(string.encode()), 8):
        chunk = string.encode()[start : start + 8]
        word = int.from_bytes(chunk, "little") << (64 - 8 * len(chunk))
        hash_value = (hash_value ^ word) * 0x9E3779B97F4A7C15 & UINT64_MASK
        hash_value ^= hash_value >> 29
    slot = ((hash_value * 0xD6E8FEB86659FD93 & UINT64_MASK) >> 32) * len(slots) >> 32
    strings = read_strings(sections, name)
    while slots[slot] and strings[slots[slot] - 1] != string:
        slot = (slot + 1) % len(slots)
    return slots[slot] - 1


def read_varint(stream):
    byte = next(stream)
    return byte if byte < 0x80 else byte & 0x7F | read_varint(stream) << 7


def read_block(stream, count):
    bit_width = next(stream)
    bits = int.from_bytes(islice(stream, (count * bit_width + 7) // 8), "little")
    return [bits >> (index * bit_width) & (2**bit_width - 1) for index in range(count)]


def list_block_sizes(count):
    return [min(32, count - start) for start in range(0, count, 32)]


def decode_postings(data):
    """Return the term's positions by doc id."""
    stream, gaps, term_freqs = iter(data), [], []
    for size in list_block_sizes(read_varint(stream)):
        gaps += read_block(stream, size)
        term_freqs += [value + 1 for value in read_block(stream, size)]
    deltas = iter([value for size in list_block_sizes(sum(term_freqs)) for value in read_block(stream, size)])
    assert next(stream, None) is None
    doc_ids = [total - 1 for total in accumulate(gap + 1 for gap in gaps)]
    return {doc: list(accumulate(islice(deltas, freq))) for doc, freq in zip(doc_ids, term_freqs, strict=True)}


def read_document(sections, doc_id):
    offsets, first_docs, block_offsets = (
        decode_uint32s(sections[f"documents.{name}"]) for name in ("offsets", "block_firsts", "block_offsets")
    )
    block, dictionary = bisect_right(first_docs, doc_id) - 1, sections["documents.dictionary"]
    frame = sections["documents"][block_offsets[block] : block_offsets[block + 1]]
    data, base = zstd.decompress(frame, zstd.ZstdDict(dictionary) if dictionary else None), offsets[first_docs[block]]
    return msgpack.unpackb(data[offsets[doc_id] - base : offsets[doc_id + 1] - base])


def test_ids_and_deletions(manifest, sections):
    ids = read_strings(sections, "ids")
    assert ids == ["bridge", "7", *(f"t{number}" for number in range(100))]
    assert [find_ordinal(sections, "ids", id_) for id_ in [*ids, "absent"]] == [*range(102), -1]
    bitmap = zstd.decompress(manifest["segments"][0]["deletions"])
    assert [id_ for doc, id_ in enumerate(ids) if not bitmap[doc >> 3] >> (7 - (doc & 7)) & 1] == ["t3", "t5", "t50"]


def test_every_term_is_found_by_its_hash(sections):
    terms = read_strings(sections, "terms")
    assert {"~the", "covid-19", "inform"} <= set(terms)
    assert [find_ordinal(sections, "terms", term) for term in terms] == list(range(len(terms)))


def test_postings_match_the_stored_text(sections):
    term_id = find_ordinal(sections, "terms", "oak")
    start, end = decode_uint32s(sections["postings.offsets"])[term_id : term_id + 2]
    words = {doc_id: read_document(sections, doc_id)["text"].split() for doc_id in range(102)}
    expected = {doc: [i for i, word in enumerate(words[doc]) if word == "oak"] for doc in words if "oak" in words[doc]}
    assert len(expected) > 2 * 32
    assert decode_postings(sections["postings"][start:end]) == expected


def test_postings_example_of_the_specification():
    assert decode_postings(bytes.fromhex("02 0208 0101 022D")) == {0: [1, 4], 3: [2]}


def test_stored_document(sections):
    assert read_document(sections, 1) == {
        "id": 7,
        "text": "piñon C++ covid-19 熊猫 informações",
        "day": msgpack.ExtType(1, b"2020-01-31"),
        "price": msgpack.ExtType(3, b"1.10"),
    }


def test_judgment_rows(version):
    uri = Path(__file__).with_name(f"ledger-{version}.sqlite").absolute().as_uri()
    with contextlib.closing(sqlite3.connect(f"{uri}?mode=ro", uri=True)) as connection:
        assert connection.execute("PRAGMA user_version").fetchall() == [(version,)]
        rows = connection.execute("SELECT checksum, body FROM entries ORDER BY revision").fetchall()
        assert connection.execute("SELECT digest FROM head").fetchall() == [(reduce(xor, (row[0] for row in rows)),)]
    grades = {}
    for checksum, body in rows:
        row = msgpack.unpackb(body)
        assert (checksum, row[2:5]) == (xxh3_64_intdigest(body) >> 1, ["birds", "birds", True])
        grades |= {key.partition("@")[0]: grade for key, grade in row[5].items()}
    assert grades == {"records.csv:2": 1, "whole.txt": 2, "given": 0, "long.txt#2": 3}
