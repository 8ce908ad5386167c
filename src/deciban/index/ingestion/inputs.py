"""The unit of reading in `Index.add`: one file, stream or iterable of documents."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from deciban.formats import Batch, ReadOptions, ReadReport
from deciban.index.ingestion.vector_assigner import VectorAssigner
from deciban.storage.document_batch import SourceInfo


class Input(NamedTuple):
    """An unread input. If it has a `path`, it can be pickled and read by a process with another working directory."""

    read: Callable[[ReadOptions, ReadReport], Iterator[Batch]]
    origin: SourceInfo
    options: ReadOptions
    path: Path | None = None
    name: str = ""
    """The file's name in generated ids and in messages."""
    is_atomic: bool = False
    """Whether a read error omits all of the file's documents instead of failing the call."""

    def read_batches(
        self, report: ReadReport, vector_assigner: VectorAssigner | None
    ) -> Iterator[tuple[Batch, SourceInfo, float]]:
        """Yield each batch with its input vectors, its origin, and the fraction of the last read that is now done.

        It updates `report`, and lists this input in `incomplete_files` if a record is skipped for an invalid vector.
        """
        for full_batch in self.read(self.options, report):
            skipped_count = len(report.skipped)
            chunks = (
                vector_assigner.split_batch(full_batch, self.options, report.skipped)
                if vector_assigner
                else [(full_batch, 1.0)]
            )
            for batch, fraction in chunks:
                yield batch, self.origin._replace(id_field=batch.id_field), fraction
            if len(report.skipped) > skipped_count:
                report.incomplete_files.add(self.name)
