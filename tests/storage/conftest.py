import pytest
from storage.support import make_records

from deciban import Index


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index"


@pytest.fixture
def index(path):
    """An index on disk with the documents a and b."""
    return Index.build(path, make_records("ab"))[0]
