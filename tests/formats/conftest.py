import pytest

from deciban.formats import ReadOptions, ReadReport, read_file


@pytest.fixture
def report():
    return ReadReport()


@pytest.fixture
def read_documents(tmp_path, report):
    """A function that writes `content`, if any, to the file `name` and returns its documents by id."""

    def read_by_id(name, content=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        batches = read_file(tmp_path / name, name, ReadOptions(**options), report)
        return {
            document_id: document
            for batch in batches
            for document_id, document in zip(batch.ids, batch.documents, strict=True)
        }

    return read_by_id
