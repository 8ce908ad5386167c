"""The same passages in each format, from the file to a durable index."""

import csv
import gzip
import html
import json
import re
import tempfile
import textwrap
from itertools import islice

from benchmarks.bench import create_once
from benchmarks.corpus import read_corpus, write_corpus
from benchmarks.engines import Deciban
from benchmarks.measurement import time_call
from benchmarks.report import Row, call_or_report

_PASSAGES = 10_000
_PASSAGES_IN_A_FILE = 100


def run(bench):
    # Plain ASCII, which every one of the writers below can hold. A spreadsheet would take a leading = for a formula.
    records = [
        {"id": str(number), "text": re.sub(r"[^ -~]", "", record["text"]).lstrip("= ")}
        for number, record in enumerate(islice(read_corpus(bench.corpus), _PASSAGES), 1)
    ]
    megabytes = sum(len(record["text"]) for record in records) / 1e6
    for name, (suffix, write) in _WRITERS.items():
        elapsed = call_or_report(name, _time_format, bench, records, suffix, write)
        yield Row(f"Indexing {name}", "MB of text/s", {"deciban": megabytes / elapsed})


def _time_format(bench, records, suffix, write):
    sample, full_source = (
        create_once(bench.cache_directory / f"{bench.corpus.stem}-{name}.{suffix}", write, subset)
        for name, subset in (("sample", records[:_PASSAGES_IN_A_FILE]), ("source", records))
    )
    with tempfile.TemporaryDirectory(dir=bench.temp_directory) as directory:
        return bench.call(Deciban, _index, sample, full_source, directory)


def _index(sample, full_source, directory):
    from deciban import Index

    Index.create().add(sample)
    return time_call(Index.create(directory).add, full_source)


def _make_record_writer(template):
    def write(path, records):
        path.write_text("".join(template(record["id"], record["text"]) for record in records))

    return write


def _make_directory_writer(suffix, write_file):
    def write(path, records):
        path.mkdir()
        for first in range(0, len(records), _PASSAGES_IN_A_FILE):
            write_file(path / f"{first}.{suffix}", [r["text"] for r in records[first : first + _PASSAGES_IN_A_FILE]])

    return write


def _write_csv(path, records):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *(record.values() for record in records)])


def _make_frame_writer(method):
    def write(path, records):
        import pandas

        getattr(pandas.DataFrame(records), method)(path, index=False)

    return write


def _write_paragraphs(path, texts):
    path.write_text("\n\n".join(texts))


def _write_html(path, texts):
    path.write_text("<!doctype html>" + "".join(f"<p>{html.escape(text)}</p>" for text in texts))


def _write_docx(path, texts):
    import docx

    document = docx.Document()
    for text in texts:
        document.add_paragraph(text)
    document.save(path)


def _write_pdf(path, texts):
    import fpdf

    document = fpdf.FPDF()
    document.set_font("Helvetica", size=10)
    for number, line in enumerate(textwrap.wrap(" ".join(texts), 100)):
        if number % 55 == 0:
            document.add_page()
        document.text(10, 10 + number % 55 * 5, line)
    document.output(path)


_WRITERS = {
    "JSON Lines": ("jsonl", write_corpus),
    "JSON Lines, gzipped": (
        "jsonl.gz",
        lambda p, r: p.write_bytes(gzip.compress("\n".join(map(json.dumps, r)).encode())),
    ),
    "JSON": ("json", lambda path, records: path.write_text(json.dumps(records))),
    "CSV": ("csv", _write_csv),
    "Parquet": ("parquet", _make_frame_writer("to_parquet")),
    "xlsx": ("xlsx", _make_frame_writer("to_excel")),
    "TREC": (
        "trec",
        _make_record_writer(
            lambda key, text: f"<DOC>\n<DOCNO>{key}</DOCNO>\n<TEXT>{html.escape(text)}</TEXT>\n</DOC>\n"
        ),
    ),
    "SMART": ("smart", _make_record_writer(lambda key, text: f".I {key}\n.W\n {text}\n")),
    "RIS": ("ris", _make_record_writer(lambda key, text: f"TY  - JOUR\nID  - {key}\nAB  - {text}\nER  - \n\n")),
    "PubMed": ("nbib", _make_record_writer(lambda key, text: f"PMID- {key}\nAB  - {text}\n\n")),
    "text files": ("texts", _make_directory_writer("txt", _write_paragraphs)),
    "Markdown files": ("markdown", _make_directory_writer("md", _write_paragraphs)),
    "HTML files": ("pages", _make_directory_writer("html", _write_html)),
    "docx files": ("letters", _make_directory_writer("docx", _write_docx)),
    "PDF files": ("papers", _make_directory_writer("pdf", _write_pdf)),
}
