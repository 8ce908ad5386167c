import pytest

from deciban import Index

DOCUMENTS = [{"id": str(number), "text": f"panel flutter {number}"} for number in range(100)]


@pytest.fixture(params=["disk", "memory"])
def index(request, tmp_path):
    return Index.build(tmp_path / "a.idx" if request.param == "disk" else None, DOCUMENTS)[0]


@pytest.fixture
def disk_index(tmp_path):
    return Index.build(tmp_path / "odd ?#%41 é.idx", DOCUMENTS)[0]
