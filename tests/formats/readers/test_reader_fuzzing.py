"""For any file content, a reader yields documents with valid ids or raises a one-line `InputError`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deciban.core.errors import InputError
from deciban.formats import to_id

COMMON_FRAGMENTS = ["\n", "\r", " ", "\t", "oak", "1", "熊", "\0", "\ufeff", "\f"]
JSON_FRAGMENTS = [
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    '"id"',
    '"data"',
    '{"id": 1}',
    '{"0": {}}',
    "NaN",
    "1e999",
    '"\\ud800"',
    "null",
]
FRAGMENTS = {
    "csv": [",", ";", '"', "id", "sep=", "id,text\n"],
    "tsv": ['"', "id\ttext\n"],
    "json": JSON_FRAGMENTS,
    "jsonl": JSON_FRAGMENTS,
    "smart": [".I 1\n", ".I", ".W\n", ".T", ".X\n"],
    "trec": ["<DOC>", "</DOC>", "<DOCNO>", "</DOCNO>", "<a b=c/>", "<!--", "<![CDATA[", "&#xD800;", "&", "<"],
    "ris": ["TY  - JOUR\n", "ER  -\n", "AB  - ", "UR  - ", "UK  - ", "ZZ  - "],
    "nbib": ["PMID- 1\n", "TI  - ", "MH  - ", "      ", "<PubmedArticle>", "</PubmedArticle>"],
    "md": ["# ", "---\n", "title: ", "```", "> ", "="],
    "html": [
        "<p>",
        "<h1>",
        "<pre>",
        "<title>",
        "<frameset>",
        "<!--",
        "<svg>",
        "<meta charset=",
        "utf-16",
        "hz-gb-2312",
    ],
}


@pytest.mark.parametrize("suffix", FRAGMENTS)
@given(data=st.data(), skip_bad=st.booleans(), passage_words=st.sampled_from([None, 2]))
def test_readers_raise_only_input_errors(suffix, read_documents, data, skip_bad, passage_words):
    fragments = st.lists(
        st.sampled_from(FRAGMENTS[suffix]) | st.sampled_from(COMMON_FRAGMENTS), min_size=3, max_size=30
    )
    content = data.draw(fragments.map("".join) | st.binary())
    message = f"a.{suffix}"
    try:
        assert all(
            document_id == to_id(document_id)
            for document_id in read_documents(f"a.{suffix}", content, skip_bad=skip_bad, passage_words=passage_words)
        )
    except InputError as error:
        message = str(error)
    assert message.startswith(f"a.{suffix}")
    assert "\n" not in message
