import pytest

from deciban import Index

PAPERS = [
    {"id": "a", "title": "Panel flutter", "text": "The flutter of thin panels", "year": 1962, "tags": ["x", "y"]},
    {"id": "b", "title": "Wings", "text": "Wing flutter in a wind tunnel at high speed", "year": 1958, "tags": ["x"]},
    {"id": "c", "title": "Heat", "text": "Heat in slabs, and flutter", "year": 1970, "score": 5},
    {"id": "d", "title": "Nozzles", "text": "Flow in a nozzle", "year": 1962},
]


@pytest.fixture
def papers(tmp_path):
    return Index.build(tmp_path / "papers.idx", PAPERS, fields=["title", "text"])[0]


@pytest.fixture(autouse=True)
def _disable_tracing(monkeypatch):
    """Unset the environment variables that would send each run to LangSmith."""
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.delenv(name, raising=False)
