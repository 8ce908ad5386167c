"""`Index`, the public interface to searching and updating, and the write path behind it."""

from deciban.index.index import Index, Info
from deciban.index.ingestion.addition import AddReport
from deciban.index.judgments import JudgeReport
from deciban.index.recovery import SalvageReport

__all__ = ["AddReport", "Index", "Info", "JudgeReport", "SalvageReport"]
