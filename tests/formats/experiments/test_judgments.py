import pytest

from deciban.core.errors import InputError
from deciban.formats.experiments import read_judgments


@pytest.mark.parametrize(
    "content",
    [
        "1 0 a 2\n1 0 b,c 0\n2 0 a 1\n",
        "# round 1\r\n1 0.5  a 2\r\n1\tQ0\tb,c 0\r\n\r\n2 1 a 1\r\n2 1 a 1\r\n",
        "query-id\tcorpus-id\tscore\n1\ta\t2\n1\tb,c\t0\nquery-id\tcorpus-id\tscore\n2\ta\t1\n",
        "Judged in May\n\nGrade;Doc ID;Query ID\n2,0;a;1\n0,0;b,c;1\n;;\n1,0;a;2\n",
        '1,a,2E+00\n1,"b,c",0.0\n2,a,1.0\n',
        "1 a 2\n1 b,c 0\n2 a 1",
        '{"qid": 1, "docno": "a", "rel": 2}\n{"qid": 1, "docno": "b,c", "rel": 0}\n{"qid": 2, "docno": "a", "rel": 1}',
    ],
)
def test_all_formats_yield_the_same_judgments(write_input, content):
    assert read_judgments(write_input(content)) == {"1": {"a": 2, "b,c": 0}, "2": {"a": 1}}


@pytest.mark.parametrize("content", ["01 0046  0 0\n", "  1   46\t0\t0.000000\r\n", "1 46\n", "qid,docid\n1,46\n"])
def test_rows_without_a_grade_are_relevant(write_input, content):
    assert read_judgments(write_input(content)) == {"1": {"46": 1}}


def test_tabs_allow_spaces_in_ids(write_input):
    assert read_judgments(write_input("1\tmy notes.txt\t1\n")) == {"1": {"my notes.txt": 1}}


def test_ambiguous_grade_order_requires_a_mapping(write_input):
    path = write_input("1 a 1\n1 b 4\n1 c -1\n")
    with pytest.raises(InputError, match="--grades cranfield"):
        read_judgments(path)
    assert read_judgments(path, grades="cranfield") == {"1": {"a": 4, "b": 1, "c": 0}}
    assert read_judgments(path, grades="as-is") == {"1": {"a": 1, "b": 4, "c": -1}}
    assert read_judgments(path, grades={4: 2}) == {"1": {"a": 1, "b": 2, "c": -1}}


def test_words_can_be_mapped(write_input):
    assert read_judgments(write_input("1 a Yes\n1 b no\n"), grades="yes=1, no=0") == {"1": {"a": 1, "b": 0}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no judgments"),
        ("1 0 a 1\n1 0 b\n", "line 2: 3 columns, where line 1 has 4"),
        ("1 0 a 1\n1 0 a 0\n", "line 2: document a has conflicting grades for query 1: 1 and 0"),
        ("1 0 a 0.5\n", "line 1: the grade '0.5' is not a whole number"),
        ("1 0 a 99999999\n", "line 1: .* exceeds the limit"),
        ("1 Q0 a 1 2.5 run\n", "line 1: expected a query, a document and a grade"),
        ("qid,docid,grade\n1,a\n", "line 2: the grade ''"),
        ("qid,docid,note\n1,a,0\n", "line 2: expected query-id, doc-id and grade"),
    ],
)
def test_invalid_judgments_report_line_and_cause(write_input, content, message):
    with pytest.raises(InputError, match=f"input.txt.*{message}"):
        read_judgments(write_input(content))


@pytest.mark.parametrize(
    ("original", "grades"),
    [
        ("cranfield/original/cranqrel", "cranfield"),
        ("cisi/original/CISI.REL", None),
        ("cacm/original/qrels.text", None),
    ],
)
def test_original_judgments_equal_their_beir_form(shared, original, grades):
    path = shared / "collections" / original
    assert read_judgments(path, grades=grades) == read_judgments(path.parents[1])


def test_published_graded_judgments(shared):
    judgments = read_judgments(shared / "trec-formats/qrels.covid-round1.txt")
    assert (len(judgments), judgments["1"]["010vptx3"]) == (30, 2)


def test_nested_json(write_input):
    assert read_judgments(write_input('{"Q-1": {"A": 1, "b": 0},\n"2": {}}')) == {"Q-1": {"A": 1, "b": 0}}


@pytest.mark.parametrize("content", ["qid,label\n1,1\n", "docno,label\na,1\n", "qid,paper,label\n1,a,1\n"])
def test_incomplete_header_is_not_parsed_as_a_judgment(write_input, content):
    with pytest.raises(InputError, match="line 1: expected query-id, doc-id and grade, not"):
        read_judgments(write_input(content))
