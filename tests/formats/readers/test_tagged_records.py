import pytest

from deciban.core.errors import InputError
from deciban.formats import ReadOptions, read_file

RIS = """Provider: a database

TY  - JOUR
T1  - Panel flutter
AU  - Wing Group
AB  - It shakes
at speed.
AB  - Then it breaks.
ZZ  - kept
ER  -
"""
RIS_DOCUMENT = {
    "type_of_reference": "JOUR",
    "title": "Panel flutter",
    "authors": ["Wing Group"],
    "abstract": "It shakes at speed. Then it breaks.",
    "ZZ": "kept",
}
MEDLINE = """
PMID- 17
DP  - 1999 Mar
TI  - Otters in
      rivers.
AB  - AIM: To count them.
FAU - Surname, Forename
MH  - *Otters/physiology
AID - 10.1/x [doi]
"""
PUBMED_XML = """<?xml version="1.0"?>
<!DOCTYPE PubmedArticleSet PUBLIC "-//NLM//DTD PubMedArticle//EN" "pubmed.dtd">
<PubmedArticleSet><PubmedArticle><MedlineCitation><PMID>17</PMID><Article>
<Journal><JournalIssue><PubDate><Year>1999</Year></PubDate></JournalIssue></Journal>
<ArticleTitle><i>Otters</i> in rivers.</ArticleTitle>
<Abstract><AbstractText Label="AIM">To count them.</AbstractText></Abstract>
<AuthorList><Author><LastName>Surname</LastName><ForeName>Forename</ForeName></Author></AuthorList></Article>
<MeshHeadingList><MeshHeading><DescriptorName>Otters</DescriptorName></MeshHeading></MeshHeadingList></MedlineCitation>
<PubmedData><ArticleIdList><ArticleId IdType="doi">10.1/x</ArticleId></ArticleIdList></PubmedData>
</PubmedArticle></PubmedArticleSet>
"""


def test_smart_fields_are_named(read_documents):
    content = ".I 1\n.T\nFlutter\n.W\nIt shakes.\n.A\nOne\n.A \nTwo\n.X\n1 5 1\n.I 2\n.W\n.5 of it\n"
    assert read_documents("a.all", content) == {
        "1": {"docno": "1", "title": "Flutter", "text": "It shakes.", "author": "One\nTwo"},
        "2": {"docno": "2", "text": ".5 of it"},
    }


def test_trec_markup_is_removed(read_documents):
    content = "<DOC>\n<DOCNO> FT-1 </DOCNO><!-- x -->\n<TEXT><P>R&notes &amp; a <b</P><F P=1>c</F></TEXT>\n</DOC>"
    (document,) = read_documents("a.txt", content).values()
    assert document == {"docno": "FT-1", "text": "R&notes & a <b  c"}


def test_ris_fields_are_named(read_documents):
    assert read_documents("a.txt", RIS) == {"a.txt:1": RIS_DOCUMENT}


@pytest.mark.parametrize(("name", "content"), [("a.txt", MEDLINE), ("a.xml", PUBMED_XML)], ids=["tagged", "xml"])
def test_both_pubmed_formats_yield_the_same_fields(name, content, read_documents):
    assert read_documents(name, content)["17"] == {
        "id": "17",
        "title": "Otters in rivers.",
        "abstract": "AIM: To count them.",
        "authors": ["Surname, Forename"],
        "mesh": ["Otters"],
        "doi": "10.1/x",
        "year": 1999,
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.smart", "oak\n.I 1\n", "line 1: expected a SMART record"),
        ("a.smart", ".I 1\n.W\noak\n.I\n.W\nelm\n", "line 4: the id is empty"),
        ("a.trec", "\n<doc><docno>1</docno>\n<doc><docno>2</docno></doc>", "line 2: this <DOC> has no </DOC>"),
        ("a.ris", "TY  - JOUR\nTI  - Oak\nTY  - JOUR\nER  -\n", "line 1: .*end with 'ER  -'"),
        ("a.xml", "<PubmedArticleSet>\n<a></b>", "mismatched tag: line 2"),
    ],
)
def test_malformed_records_are_rejected(name, content, message, read_documents):
    with pytest.raises(InputError, match=message):
        read_documents(name, content)


def test_cranfield_has_the_same_words_in_every_format(shared, report):
    def read_words(name):
        batches = read_file(shared / "collections/cranfield" / name, name, ReadOptions(), report)
        pairs = (pair for batch in batches for pair in zip(batch.ids, batch.documents, strict=True))
        return {document_id: (document["title"].split(), document["text"].split()) for document_id, document in pairs}

    expected = read_words("corpus.jsonl")
    assert len(expected) == 1400
    assert read_words("original/cran.all.1400") == expected
    assert read_words("trec/cran.all.1400.xml") == expected


@pytest.mark.parametrize("separator", ["\xa0\xa0-\xa0", "  – ", " - "])
def test_ris_accepts_nonstandard_tag_separators(read_documents, separator):
    content = RIS.replace("  - ", separator).replace("ZZ" + separator, "ZZ  - ")
    assert read_documents("a.ris", content) == {"a.ris:1": RIS_DOCUMENT}
