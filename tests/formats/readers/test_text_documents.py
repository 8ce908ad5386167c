import docx
import fpdf
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given
from hypothesis import strategies as st

from deciban.core.errors import InputError
from deciban.formats import ReadOptions, read_records
from deciban.formats.passages import split_text

MARKDOWN = "---\ntitle: 'Trees'\n---\n# Guide\n\n## Oak\n\nTall.\n```\n# no heading\n```\n\nElm\n---\nShort.\n"


def get_texts_and_locations(passages, *keys):
    return [(passage["text"], *map(passage["_location"].get, keys)) for passage in passages.values()]


def split_passages(text, passage_words):
    return [text[start:end].strip() for start, end in split_text(text, 0, len(text), passage_words)]


def write_pdf(path, pages):
    pdf = fpdf.FPDF()
    pdf.set_font("helvetica")
    for text in pages:
        pdf.add_page()
        pdf.multi_cell(0, text=text)
    pdf.output(path)


def test_whole_markdown_file(read_documents):
    assert read_documents("a.md", MARKDOWN) == {
        "a.md": {"title": "Trees", "text": MARKDOWN, "_location": {"parent": "a.md", "path": "a.md", "line": 1}}
    }
    assert read_documents("b.md", "Intro\n\n# C# notes #\n")["b.md"]["title"] == "C# notes"


def test_markdown_passages(read_documents):
    passages = read_documents("a.md", MARKDOWN, passage_words=50)
    assert list(passages) == ["a.md#1", "a.md#2", "a.md#3"]
    assert get_texts_and_locations(passages, "heading", "line")[1:] == [
        ("# Guide\n\n## Oak\n\nTall.\n```\n# no heading\n```", "Oak", 4),
        ("Elm\n---\nShort.", "Elm", 13),
    ]


def test_html_yields_visible_text_and_headings(read_documents):
    page = """<meta charset="windows-1252"><title>Trees</title><style>p {}</style><script>hidden()</script>
        <p>A <b>ni</b>ño &amp;\n co<br>too<h2>Oak</h2><table><tr><td>tall<td>old</table>end"""
    document = read_documents("a.html", page.encode("cp1252"))["a.html"]
    assert (document["title"], document["text"]) == ("Trees", "A niño & co\ntoo\n\nOak\n\ntall old\n\nend")
    assert get_texts_and_locations(read_documents("a.html", passage_words=50), "heading", "line")[1] == (
        "Oak\n\ntall old\n\nend",
        "Oak",
        None,
    )


@pytest.mark.parametrize("label", ["utf-16", "hz-gb-2312", "unheard-of"])
def test_unusable_html_encoding_declaration_is_ignored(label, read_documents):
    assert read_documents("a.html", f"<meta charset={label}><p>niño")["a.html"]["text"] == "niño"


def test_pdf_passages_have_page_numbers(read_documents, tmp_path):
    write_pdf(tmp_path / "a.pdf", ["an exam-\nple\nof oak", "", "elm"])
    assert read_documents("a.pdf")["a.pdf"]["text"] == "an example\nof oak\f\felm"
    assert get_texts_and_locations(read_documents("a.pdf", passage_words=50), "page") == [
        ("an example\nof oak", 1),
        ("elm", 3),
    ]


def test_pdf_without_text_is_rejected(read_documents, tmp_path):
    write_pdf(tmp_path / "a.pdf", [""])
    with pytest.raises(InputError, match="needs OCR"):
        read_documents("a.pdf")


def test_docx_yields_title_headings_and_tables(read_documents, tmp_path):
    document = docx.Document()
    document.add_heading("Trees", 0)
    document.add_heading("Oak", 1)
    document.add_table(1, 1).cell(0, 0).text = "tall"
    document.add_paragraph("and ").add_run("old")
    document.save(tmp_path / "a.docx")
    passages = read_documents("a.docx", passage_words=50)
    assert passages["a.docx#1"]["title"] == "Trees"
    assert get_texts_and_locations(passages, "heading") == [("Trees", None), ("Oak\n\ntall\n\nand old", "Oak")]


def test_docx_note_follows_its_first_reference(read_documents, tmp_path):
    document = docx.Document()
    for note_type, heading in [("footnote", "Oak"), ("endnote", "Elm")]:
        note = '<w:{0} w:id="{1}"><w:p><w:r><w:t>{0} {1}</w:t></w:r></w:p></w:{0}>'
        notes = (
            f"<w:{note_type}s {nsdecls('w')}>{note.format(note_type, 1)}{note.format(note_type, 2)}</w:{note_type}s>"
        )
        part = Part(PackURI(f"/word/{note_type}s.xml"), "application/xml", notes.encode(), document.part.package)
        document.part.relate_to(part, getattr(RELATIONSHIP_TYPE, f"{note_type}s".upper()))
        document.add_heading(heading, 1)
        for text in ("tall", "old"):
            run = document.add_paragraph().add_run(text)
            run.element.append(parse_xml(f'<w:{note_type}Reference {nsdecls("w")} w:id="2"/>'))
    document.save(tmp_path / "a.docx")
    assert get_texts_and_locations(read_documents("a.docx", passage_words=50), "heading") == [
        ("Oak\n\ntall\n\nfootnote 2\n\nold", "Oak"),
        ("Elm\n\ntall\n\nendnote 2\n\nold", "Elm"),
    ]


def test_passages_of_a_record_keep_its_other_fields(read_documents):
    passages = read_documents("a.csv", "id,title,body\nx,Trees,Oak is tall. Elm is short.\n", passage_words=3)
    location = {"parent": "x", "path": "a.csv"}
    assert passages == {
        "x#1": {"id": "x", "title": "Trees", "body": "Oak is tall.", "_location": location},
        "x#2": {"id": "x", "title": "Trees", "body": "Elm is short.", "_location": location},
    }


def test_passages_of_records_without_ids_share_a_parent(report):
    (batch,) = read_records(["oak elm", "ash"], ReadOptions(passage_words=1), report)
    oak, elm, ash = (passage["_location"]["parent"] for passage in batch.documents)
    assert batch.ids is None
    assert oak == elm != ash


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b c\n\nd. E f g", ["a b c", "d. E f g"]),
        ("A b c. D e.g. f g", ["A b c.", "D e.g. f g"]),
        ("a b c d e f", ["a b c d", "e f"]),
        ("我们明天去。他在厨房做饭。", ["我们明天去。", "他在厨房做饭。"]),
        ("熊猫" * 6, ["熊猫" * 4, "熊猫" * 2]),
    ],
)
def test_paragraph_and_sentence_boundaries_are_preferred(text, expected):
    assert split_passages(text, 4) == expected


@given(st.text("aB .\n\f熊。ก\u0e31\u0301\x1c") | st.text(), st.integers(1, 6))
def test_splitting_preserves_all_non_whitespace(text, passage_words):
    assert "".join("".join(split_passages(text, passage_words)).split()) == "".join(text.split())
