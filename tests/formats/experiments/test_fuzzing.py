from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deciban.core.errors import InputError
from deciban.formats.experiments import read_judgments, read_run, read_topics

SAMPLES = [
    '{"_id": "1", "text": "a"}\n{"qid": 2, "docid": "b", "score": 1}\n',
    'id,text\n1,"a, b"\n2,c\n',
    "1\ta\n2\tb\n",
    "1. a\n2. b\n",
    ".I 1\n.W\na\n.I 2\n.T\nb\n",
    '<top><num>1<title>a &amp; b</top>\n<topic number="2"><query><![CDATA[c]]></query></topic>',
    "query-id\tcorpus-id\tscore\n1\ta\t1\n",
    "1 0 a 1\n01 2 0 0\n",
    "1 Q0 a 1 2.5 t\n1 Q0 b 2 1e3 t\n",
]
FRAGMENTS = st.sampled_from(
    [*'\n\r\t ,;|"#<>[]{}&-.0²\x85\ufeff', "null", "NaN", "<!--", "\\ud800", "9" * 5000, "[" * 2000]
)


@st.composite
def mutate_sample(draw):
    text = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(FRAGMENTS | st.text(max_size=2)) + text[start + draw(st.integers(0, 8)) :]
    return text


@pytest.mark.parametrize("read", [read_topics, read_judgments, read_run])
@given(content=mutate_sample() | st.binary(max_size=40))
def test_readers_raise_only_input_errors(write_input, read, content):
    with suppress(InputError):
        assert read(write_input(content))
