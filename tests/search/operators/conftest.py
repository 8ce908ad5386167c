import pytest
from search.operators.support import DOCUMENTS, build_updated_index


@pytest.fixture(scope="session")
def index():
    return build_updated_index(DOCUMENTS)
