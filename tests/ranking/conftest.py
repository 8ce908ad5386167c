import pytest

from .support import build_index, generate_documents


@pytest.fixture
def index():
    return build_index(generate_documents(1200))
