"""A damaged file of any format is indexed and searchable, or raises a DecibanError."""

import gzip
import io
import zipfile
from contextlib import suppress
from datetime import UTC, date, datetime
from random import Random

import docx
import fpdf
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from deciban import DecibanError, Index
from deciban.formats.experiments import read_judgments, read_run, read_topics
from fuzzing import strategies

TEXT_SAMPLES = {
    "csv": 'id,text,year\n1,"oak, ""elm""",1962\n2,"ash\nyew",1.5e3\n',
    "tsv": "1\toak elm\n2\tash yew\n",
    "json": '{"data": [{"id": 1, "text": ["oak", "elm"], "a": {"b": 1.5}}, {"id": "b", "text": "\\u00e9 ash"}]}',
    "jsonl": '{"id": 1, "text": "oak elm", "_location": {"line": 1}}\n{"id": 2, "text": "ash", "n": [1e3, null]}\n',
    "smart": ".I 1\n.T\noak\n.W\nelm ash\n.I 2\n.W\nyew\n",
    "trec": '<?xml encoding="utf-8"?><DOC><DOCNO>1</DOCNO><TEXT a=b>oak &#101;lm<![CDATA[ash]]></TEXT></DOC>\n',
    "ris": "TY  - JOUR\nTI  - oak\nAU  - Elm, A.\nUR  - a; b\nPY  - 1962\nZZ  - ash\nER  - \n",
    "nbib": "PMID- 1\nTI  - oak\n      elm\nDP  - 1962\nMH  - Ash/*yew\nAID - 10.1/a [doi]\n\nPMID- 2\nBTI - ash\n",
    "xml": "<PubmedArticle><A><PMID>1</PMID><ArticleTitle>oak</ArticleTitle><Abstract>"
    '<AbstractText Label="a">elm</AbstractText></Abstract></A></PubmedArticle>',
    "md": "---\ntitle: Oak\n---\n# Elm\n\nash yew\n\n> quote\n\nOak\n===\n```\n# code\n```\n",
    "html": '<meta charset="utf-8"><title>Oak</title><h1>Elm</h1><p>ash<br>yew<pre> oak </pre><!-- a --><td>1',
    "txt": "oak elm.\n\nash yew. 熊猫\n",
}
SUFFIXES = [*TEXT_SAMPLES, "docx", "xlsx", "parquet", "pdf"]
EXPERIMENT_SAMPLES = [
    "<parameters><count>10</count><rule>method:dirichlet,mu:1000</rule><runID>a</runID>"
    "<query><number>1</number><text>#combine(oak)</text></query></parameters>",
    "<top>\n<num> Number: 001\n<title> oak\n<desc> Description:\nelm\n</top>",
    '{"1": {"a": 1, "b": 0.5}}',
    '[{"qid": 1, "query": "oak", "docid": "a", "relevance": 1}]',
    "query,id,grade\noak,a,1\n",
    "1 0 a 1\n2 0 b -1\n",
    "1 Q0 a 1 2.5 t\n1 Q0 b 2 1e3 t\n",
]
TOKENS = [
    *(token.encode("utf-8", "surrogatepass") for token in [*strategies.TOKENS, *strategies.VALUES, *"\r\t\f;=&/"]),
    *[b"\xff", b"\xff\xfe", b"\xef\xbb\xbf", b"\xff\xff\xff\x7f", b"\0\0\0\0", b"[" * 2000, b"<a>" * 2000, b"NaN"],
    *[b"utf-7", b"utf-16", b"idna", b"hex", b"&#" + b"9" * 30 + b";", b"\\u0000", b"\\ud800", b"\xe2\x80\xa8"],
]
quick_settings = settings(max_examples=settings().max_examples // 4)
seeds = st.integers(0, 2**64)


@pytest.fixture(scope="module")
def samples():
    buffers = {suffix: io.BytesIO() for suffix in ("docx", "xlsx", "parquet", "pdf")}
    document = docx.Document()
    document.add_heading("Oak")
    document.add_paragraph("elm ash")
    document.save(buffers["docx"])
    workbook = openpyxl.Workbook()
    for row in [["id", "text", "felled"], [1, "oak", date(1962, 3, 1)], [2, "elm", 1.5]]:
        workbook.active.append(row)
    workbook.save(buffers["xlsx"])
    table = pa.table({"id": [1, 2], "text": ["oak", "elm"], "felled": [date(1962, 3, 1), None], "sizes": [[1.5], []]})
    pq.write_table(table, buffers["parquet"], compression="none")
    pdf = fpdf.FPDF()
    pdf.set_compression(False)
    pdf.set_creation_date(datetime(2000, 1, 1, tzinfo=UTC))
    pdf.set_font("helvetica")
    pdf.add_page()
    pdf.cell(text="oak elm")
    buffers["pdf"].write(pdf.output())
    binary_samples = {suffix: buffer.getvalue() for suffix, buffer in buffers.items()}
    return binary_samples | {suffix: text.encode() for suffix, text in TEXT_SAMPLES.items()}


def mutate_archive_member(random: Random, content: bytes) -> bytes:
    """Return a valid ZIP archive in which one member is mutated."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(output, "w") as target:
        names = source.namelist()
        mutated_name = random.choice(names + [name for name in names if "sheet" in name or "document" in name] * 4)
        for name in names:
            member = source.read(name)
            target.writestr(name, strategies.mutate(random, member, TOKENS) if name == mutated_name else member)
    return output.getvalue()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_unmodified_sample_is_searchable(samples, tmp_path, suffix):
    """The fuzz test alone would pass if a reader rejected every file."""
    path, index = tmp_path / f"sample.{suffix}", Index.create()
    path.write_bytes(samples[suffix])
    index.add(path)
    assert index.search("oak elm")


@pytest.mark.parametrize("suffix", SUFFIXES)
@quick_settings
@given(seed=seeds)
def test_a_damaged_file_is_searchable_or_rejected(samples, tmp_path_factory, suffix, seed):
    random, path = Random(seed), tmp_path_factory.getbasetemp() / f"damaged.{suffix}"
    if suffix in ("docx", "xlsx") and random.random() < 0.7:
        content = mutate_archive_member(random, samples[suffix])
    else:
        content = strategies.mutate(random, samples[suffix], TOKENS)
    if random.random() < 0.1:
        path, content = path.with_name(f"{path.name}.gz"), gzip.compress(content, mtime=0)
        content = random.choice([content, strategies.mutate(random, content, TOKENS)])
    note(repr(content[:1000]))
    path.write_bytes(content)
    index = Index.create()
    with suppress(DecibanError):
        index.add(path, skip_bad=random.random() < 0.5, passages=random.choice([None, 2]))
    for hit in index.search("oak elm"):
        assert 0 <= hit.probability <= 1
        assert isinstance(hit.snippet, str)
    assert all(isinstance(index[document_id], dict) for document_id in index)


def test_a_table_in_the_last_cells_of_a_worksheet_is_read(tmp_path):
    workbook, index = openpyxl.Workbook(), Index.create()
    workbook.active["XFD1048575"], workbook.active["XFD1048576"] = "text", "oak"
    workbook.save(tmp_path / "corner.xlsx")
    index.add(tmp_path / "corner.xlsx")
    assert [hit.document["text"] for hit in index.search("oak")] == ["oak"]


@pytest.mark.parametrize("read", [read_topics, read_judgments, read_run])
@given(seed=seeds)
def test_a_damaged_experiment_file_is_read_or_rejected(tmp_path_factory, read, seed):
    random, path = Random(seed), tmp_path_factory.getbasetemp() / "damaged-experiment.txt"
    content = strategies.mutate(random, random.choice(EXPERIMENT_SAMPLES).encode(), TOKENS)
    note(repr(content[:1000]))
    path.write_bytes(content)
    with suppress(DecibanError):
        assert read(path)
