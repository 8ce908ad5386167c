"""Builds the speed corpus: about 312,000 passages of real English from Debian's packages.

Passage lengths follow MS MARCO's (log-normal, mean 52 words). Each further copy cuts the same text at other places,
so ten copies make a corpus ten times as large with no passage repeated.
"""

import gzip
import json
import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

PACKAGES = {
    "dict-gcide": "*.dict.dz",
    "dict-wn": "*.dict.dz",
    "dict-foldoc": "*.dict.dz",
    "linux-doc-6.1": "*.rst.txt",
    "python3.11-doc": "*.rst.txt",
    "perl-doc": "*.pod",
}


def make_corpus(out: Path, copies: int) -> None:
    texts = {package: list(_read_words(package, pattern)) for package, pattern in PACKAGES.items()}
    lengths, count = random.Random(0), 0
    with out.open("w", encoding="utf-8") as file:
        for _ in range(copies):
            for package, words in texts.items():
                start = 0
                while start < len(words):
                    end = start + max(5, int(lengths.lognormvariate(3.85, 0.45)))
                    passage = {"_id": f"p{count}", "source": package, "text": " ".join(words[start:end])}
                    file.write(json.dumps(passage, ensure_ascii=False) + "\n")
                    start, count = end, count + 1


def read_corpus(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def write_corpus(path: Path, records: Iterator[dict]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return path


def _read_words(package: str, pattern: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["apt-get", "download", package], cwd=directory, check=True, capture_output=True)
        subprocess.run(["dpkg", "-x", next(Path(directory).glob("*.deb")), directory], check=True)
        for path in sorted(Path(directory).rglob(pattern)):
            if path.is_file() and not path.is_symlink():
                data = path.read_bytes()
                yield from (gzip.decompress(data) if path.suffix == ".dz" else data).decode(errors="replace").split()
