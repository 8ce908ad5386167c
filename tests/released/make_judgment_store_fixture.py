"""Writes the fixture judgment store for the current format. Run it once for each new format.

python tests/released/make_judgment_store_fixture.py
"""

import shutil
import tempfile
from pathlib import Path

from deciban import Index
from deciban.storage.judgments.database import FORMAT_VERSION, STORE_FILE_NAME

WORDS = [f"word{number}" for number in range(120)]


def add_sources(index, directory, *, is_edited):
    """Add records without ids, a whole file, and passages. Editing moves or changes each kind."""
    prefix = "new text " * 14 * is_edited
    (directory / "records.csv").write_text("name,size\n" + "owl,3\n" * is_edited + "kite,1\nheron,2\n")
    (directory / "whole.txt").write_text(prefix + "A heron stands in the marsh.")
    (directory / "long.txt").write_text(prefix + " ".join(WORDS))
    index.add(directory / "records.csv", directory / "whole.txt", [{"id": "given", "text": prefix + "plum jam"}])
    index.add(directory / "long.txt", passages=40)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        index = Index.create(Path(temporary) / "index")
        add_sources(index, Path(temporary), is_edited=False)
        index.judge("birds", {"records.csv:2": 1, "whole.txt": 2, "given": 0})
        index.judge("birds", {"long.txt#2": 3})
        shutil.copy(index.path / STORE_FILE_NAME, Path(__file__).with_name(f"ledger-{FORMAT_VERSION}.sqlite"))
