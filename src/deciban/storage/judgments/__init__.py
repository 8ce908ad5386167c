"""The judgment store: relevance judgments and saved queries, which can't be rebuilt from the documents."""

from deciban.storage.judgments.entries import JudgedQuery, StoreContents, get_query_key
from deciban.storage.judgments.sqlite_store import SqliteJudgmentStore
from deciban.storage.judgments.store import JudgmentStore, JudgmentUpdate

__all__ = ["JudgedQuery", "JudgmentStore", "JudgmentUpdate", "SqliteJudgmentStore", "StoreContents", "get_query_key"]
