"""The L2 norms of documents' tf-idf vectors, computed by a scan of all postings."""

import numpy as np

from deciban.analysis.analyzer import STOP_PREFIX
from deciban.core.arrays import Float32Array, Float64Array, Int64Array, UInt32Array
from deciban.core.jit import callable_from_kernels, kernel
from deciban.storage.postings import BufferFullError, PostingsReader
from deciban.storage.snapshot import Snapshot
from deciban.storage.string_table import list_strings

_POSTINGS_PER_BATCH = 1 << 22


@callable_from_kernels
def compute_smoothed_idf(doc_count: float, doc_freq: float) -> float:
    """Return 1 + log((1 + N) / (1 + df)), the idf of scikit-learn's `TfidfVectorizer`."""
    return float(1 + np.log((1 + doc_count) / (1 + doc_freq)))


def compute_tf_idf_norms(snapshot: Snapshot) -> Float32Array:
    """Return the norm of each document, excluding stop words. Any commit changes the idfs, and so every norm."""
    terms = {term for reader in snapshot.readers for term in list_strings(reader.segment.terms)}
    capacity = max(snapshot.max_doc, min(_POSTINGS_PER_BATCH, snapshot.posting_count))
    doc_ids, term_freqs = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    postings, squared_norms = PostingsReader(snapshot), np.zeros(snapshot.max_doc)
    # The terms are sorted so that the order of summation does not depend on the segment structure.
    pending_batches = [sorted(term for term in terms if not term.startswith(STOP_PREFIX))]
    while pending_batches:
        batch = pending_batches.pop()
        offsets = np.zeros(len(batch) + 1, np.int64)
        try:
            postings.read_term_freqs(batch, doc_ids, term_freqs, offsets)
        except BufferFullError:
            pending_batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        else:
            _add_squared_weights(doc_ids, term_freqs, offsets, snapshot.live_doc_count, squared_norms)
    return np.sqrt(squared_norms).astype(np.float32)


@kernel()
def _add_squared_weights(
    doc_ids: UInt32Array, term_freqs: Float32Array, offsets: Int64Array, doc_count: int, squared_norms: Float64Array
) -> None:
    """Add (tf · idf)² to `squared_norms[doc_id]` for each posting. Term i has the postings `offsets[i:i + 2]`."""
    for term_index in range(len(offsets) - 1):
        idf = compute_smoothed_idf(doc_count, offsets[term_index + 1] - offsets[term_index])
        for i in range(offsets[term_index], offsets[term_index + 1]):
            squared_norms[doc_ids[i]] += (term_freqs[i] * idf) ** 2
