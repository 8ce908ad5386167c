from datetime import date

import openpyxl
import polars as pl
import pytest

from deciban.core import limits
from deciban.core.errors import InputError

EXPECTED = {"007": {"id": "007", "text": "oak, elm", "year": "1962"}, "8": {"id": "8", "text": "ash"}}
STANDARD_CSV = 'id,text,year\n007,"oak, elm",1962\n8,ash,\n'
FILE_VARIANTS = {
    "clean.csv": STANDARD_CSV,
    "semicolons.csv": "id;text;year\r\n007;oak, elm;1962\r\n8;ash;\r\n",
    "hinted.csv": "sep=|\nid|text|year\n007|oak, elm|1962\n8|ash|\n",
    "titled.csv": "Trees,,\nExported,today,\n,,\n" + STANDARD_CSV,
    "spaced.csv": 'id , text, year,\n007 , "oak, elm", 1962,\n\n8, ash\n',
    "joined.csv": STANDARD_CSV.replace("8,", "id,text,year\n8,"),
    "tabs.tsv": "id\ttext\tyear\n007\toak, elm\t1962\n8\tash\t\n",
    "pasted.csv": f"```csv\n{STANDARD_CSV}```\n",
    "unnamed": STANDARD_CSV,
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_all_variants_yield_the_same_documents(name, read_documents):
    assert read_documents(name, FILE_VARIANTS[name]) == EXPECTED


def test_unnamed_and_duplicate_columns_get_unique_names(read_documents):
    assert read_documents("a.csv", ",note,note\n0,oak,elm\n") == {
        "a.csv:1": {"column 1": "0", "note": "oak", "note (column 3)": "elm"}
    }


def test_one_column_with_a_long_cell(read_documents):
    documents = read_documents("a.csv", f"review\n{'x' * 200_000}\nfine; good\n")
    assert [document["review"] for document in documents.values()] == ["x" * 200_000, "fine; good"]


def test_tsv_without_header_or_quoting(read_documents):
    documents = read_documents("a.tsv", '0\t"Oak" he said\n1\t"unclosed\n2\telm\n')
    assert [document["text"] for document in documents.values()] == ['"Oak" he said', '"unclosed', "elm"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,text\na,"two\nlines"\nb,oak, elm\n', "line 4: the row has 3 cells, but the header has 2"),
        ('id,text\na,"oak\nb,elm\n', "line 2: a quoted cell is not closed"),
        ("id,text\n,oak\nb,elm\n", "line 2: the record has no id"),
        ("1,oak,tall\n2,elm,short\n", "line 1: this looks like data"),
    ],
)
def test_malformed_tables_are_rejected(content, message, read_documents):
    with pytest.raises(InputError, match=f"^a.csv, {message}"):
        read_documents("a.csv", content)


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    for name, row in {"Old": [1, "oak", date(1962, 3, 1)], "New": [2, "elm", None]}.items():
        sheet = book.create_sheet(name)
        for cells in [[], ["id", "text", "felled"], row]:
            sheet.append(cells)
    book.save(tmp_path / "a.xlsx")
    return "a.xlsx"


def test_sheets_with_the_same_columns_are_read(workbook, read_documents, report):
    assert read_documents(workbook) == {
        "1": {"id": 1, "text": "oak", "felled": date(1962, 3, 1)},
        "2": {"id": 2, "text": "elm"},
    }
    assert [skipped.location for skipped in report.skipped] == ["a.xlsx, sheet 'Sheet'"]
    with pytest.raises(InputError, match=r"a\.xlsx, sheet 'Old', row 3: an id must be"):
        read_documents(workbook, id_field="felled")


def test_zip_bomb_is_rejected(workbook, read_documents, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WHOLE_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="once unzipped, the file is larger"):
        read_documents(workbook)


def test_parquet_omits_missing_cells(read_documents, tmp_path):
    pl.DataFrame({"id": [1, 2], "tags": [["oak"], None]}).write_parquet(tmp_path / "a.parquet")
    assert read_documents("a.parquet") == {"1": {"id": 1, "tags": ["oak"]}, "2": {"id": 2}}


def test_unbalanced_quote_does_not_merge_tsv_rows(read_documents):
    documents = read_documents("a.tsv", 'id\ttext\na\t"twelve\nb\tnail 3"\nc\t"two\n\tlines"\n')
    assert [document["text"] for document in documents.values()] == ['"twelve', 'nail 3"', "two\n\tlines"]


def test_total_row_is_reported_as_skipped(read_documents, report):
    documents = read_documents("a.csv", "id,text,price\nTotal,An oil company,1\nb,elm,2\nTotal,,$3.00\n")
    assert [document["text"] for document in documents.values()] == ["An oil company", "elm"]
    assert report.skipped == [("a.csv, line 4", "it is a row of totals")]
