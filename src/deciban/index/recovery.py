"""Copies an index and its judgments: backup of an intact index, and salvage of a damaged one."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from deciban.storage.backup import copy_segment, create_output_directory, publish_manifest
from deciban.storage.judgments import JudgmentStore, SqliteJudgmentStore
from deciban.storage.judgments.database import STORE_FILE_NAME
from deciban.storage.manifest import Settings
from deciban.storage.salvage import DamagedIndex
from deciban.storage.store import Store


@dataclass(frozen=True)
class SalvageReport:
    """The result of `Index.salvage`.

    Attributes:
        documents: The number of documents in the new index.
        lost_documents: The number of documents that could not be read.
        lost_ids: The ids of the lost documents, where those are still readable.
        unverified_ids: The documents that were copied without a valid checksum. Their text, id or vector may be
            corrupt.
        judgments: The number of judgments recovered.
        saved_queries: The number of saved queries recovered.
        damaged_files: The names of the damaged files.
        may_have_lost_judgments: Whether the judgment store was damaged.
        may_include_deleted: Whether the manifest was damaged. It is the only record of deletions and of the index's
            settings.
    """

    documents: int
    lost_documents: int
    lost_ids: tuple[str, ...]
    unverified_ids: tuple[str, ...]
    judgments: int
    saved_queries: int
    damaged_files: tuple[str, ...]
    may_have_lost_judgments: bool
    may_include_deleted: bool


def write_backup(store: Store, judgment_store: JudgmentStore, path: Path) -> None:
    """Copy the latest commit and the judgments to the new or empty directory `path`."""
    # A new Store verifies every page again. Judgments are copied last, so they are no older than the documents.
    commit = Store(store.directory).open_latest_commit()
    manifest = replace(commit.manifest, is_shard=False)
    with create_output_directory(path, manifest.settings.shard_count) as output:
        for reader in commit.snapshot.readers:
            copy_segment(reader, output, manifest)
        judgment_store.write_backup(Path(output.get_display_name("")))
        publish_manifest(output, manifest)


def salvage_index(path: Path, output_path: Path, default_settings: Settings, timeout: float) -> SalvageReport:
    """Build an index at `output_path` from the readable contents of `path`.

    `default_settings` apply only if the manifest is unreadable.
    """
    path = path.expanduser().absolute()
    damaged_index = DamagedIndex(path, default_settings)
    with create_output_directory(output_path, damaged_index.manifest.settings.shard_count) as output:
        manifest = damaged_index.salvage_segments(output)
        judgment_report = SqliteJudgmentStore(path, timeout).salvage_rows(Path(output.get_display_name("")))
        publish_manifest(output, manifest)
    outcome = damaged_index.losses
    return SalvageReport(
        documents=manifest.live_doc_count,
        lost_documents=outcome.lost_count,
        lost_ids=tuple(outcome.lost_ids),
        unverified_ids=tuple(outcome.unverified_ids),
        judgments=judgment_report.judgments,
        saved_queries=judgment_report.saved_queries,
        damaged_files=(*outcome.damaged_files, *([] if judgment_report.is_lossless else [STORE_FILE_NAME])),
        may_have_lost_judgments=not judgment_report.is_lossless,
        may_include_deleted=not damaged_index.is_manifest_intact,
    )
