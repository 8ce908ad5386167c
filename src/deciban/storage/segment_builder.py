"""Encodes batches of documents as a segment file, for both flushes and merges."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deciban.analysis.analyzer import Analyzer
from deciban.core.arrays import Int64Array, UInt32Array
from deciban.storage.container import compress_value, encode_container
from deciban.storage.document_batch import DocumentBatch
from deciban.storage.inversion import invert_tokens
from deciban.storage.stored_documents import encode_documents
from deciban.storage.string_table import build_table
from deciban.storage.vectors import encode_vectors
from deciban.storage.vocabulary import PROBE_WORD_COUNT, build_vocabulary


def build_segment(batches: Sequence[DocumentBatch], analyzer: Analyzer) -> tuple[memoryview, int]:
    """Return the contents of the segment file, and the checksum of its footer."""
    vocabulary = build_vocabulary(
        [batch.text for batch in batches],
        _concatenate_integers(batch.instance_byte_counts for batch in batches),
        analyzer,
    )
    instance_counts = _concatenate_integers(batch.instance_counts for batch in batches)
    inversion = invert_tokens(vocabulary, instance_counts)
    field_names, instance_field_ids = _assign_ordinals(
        list(chain.from_iterable(batch.instance_fields for batch in batches))
    )
    source_infos, source_indices = _assign_ordinals([batch.source_info for batch in batches])
    sequence_numbers = _concatenate_integers(batch.sequence_numbers for batch in batches)
    ids = build_table(list(chain.from_iterable(batch.ids for batch in batches)))

    sections: dict[str, bytes | NDArray[Any]] = {
        "ids.text": ids.text,
        "ids.offsets": ids.offsets,
        "ids.slots": ids.slots,
        "terms.text": vocabulary.terms.text,
        "terms.offsets": vocabulary.terms.offsets,
        "terms.slots": vocabulary.terms.slots,
        "postings": inversion.postings.data,
        "postings.offsets": inversion.postings.offsets,
        "sequences": inversion.forward_index.data,
        "sequences.offsets": inversion.forward_index.offsets,
        "lengths": compress_value(inversion.lengths.tobytes()),
        "values": compress_value(
            [
                np.asarray(array, np.uint32).tobytes()
                for array in (instance_counts, instance_field_ids, *inversion.instance_sizes)
            ]
        ),
        "origins": compress_value(
            [source_infos, source_indices.repeat([len(batch.ids) for batch in batches]).tobytes()]
        ),
        "sequence_numbers": compress_value(np.diff(sequence_numbers, prepend=0).tobytes()),
        "stemmed": compress_value(" ".join(vocabulary.unstemmed_words)),
    }
    metadata = {
        "documents": len(instance_counts),
        "keys": list(dict.fromkeys(chain.from_iterable(batch.columns for batch in batches))),
        "fields": field_names,
        "postings": inversion.posting_count,
        "packed_bytes": sum(len(batch.packed) for batch in batches),
        "analyzer": analyzer.version,
        "probe": vocabulary.unstemmed_words[:PROBE_WORD_COUNT],
        "fingerprints": vocabulary.fingerprints,
    }
    del vocabulary
    sections |= encode_documents(
        [batch.packed for batch in batches], _concatenate_integers(batch.packed_lengths for batch in batches)
    )
    if vectors := [batch.vectors for batch in batches if batch.vectors is not None]:
        sections |= encode_vectors(vectors)
    return encode_container(sections | _encode_columns(batches), metadata)


def _encode_columns(batches: Sequence[DocumentBatch]) -> dict[str, bytes]:
    """Encode a column, as (first doc id, values) runs, for each key that no batch marks as long or sparse."""
    runs: dict[str, list[Any]] = {}
    for first_doc, batch in zip(accumulate((len(batch.ids) for batch in batches), initial=0), batches, strict=False):
        for key, values in batch.columns.items():
            runs.setdefault(key, []).append((first_doc, values))
    return {
        f"column:{key}": compress_value(key_runs)
        for key, key_runs in runs.items()
        if all(values for _, values in key_runs)
    }


def _concatenate_integers(lists: Iterable[Sequence[int]]) -> Int64Array:
    return np.fromiter(chain.from_iterable(lists), np.int64)


def _assign_ordinals[Item](items: list[Item]) -> tuple[list[Item], UInt32Array]:
    """Return the distinct items in order of first occurrence, and the index of each item among them."""
    ordinals = {item: ordinal for ordinal, item in enumerate(dict.fromkeys(items))}
    return list(ordinals), np.fromiter(map(ordinals.__getitem__, items), np.uint32, len(items))
