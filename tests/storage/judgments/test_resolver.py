"""A judgment of a document with a positional id stays attached to the judged content."""

import json
import pickle
import random
import shutil
import string

import pytest
from cluster.support import FlakyWorkers

from deciban import Index, InputError, Review
from deciban.storage.segment import Segment


def make_text(seed, word_count=40):
    """Return words that no other seed gives, with no sentence boundaries."""
    generator = random.Random(seed)
    return " ".join("".join(generator.choices(string.ascii_lowercase, k=7)) for _ in range(word_count))


def make_sections(*seeds):
    return "".join(f"## Section {seed}\n\n{make_text(seed)}\n\n" for seed in seeds)


def make_records(*seeds):
    return "".join(json.dumps({"title": f"flutter {seed}", "text": make_text(seed)}) + "\n" for seed in seeds)


class Workspace:
    """A source directory and its index."""

    def __init__(self, directory, index):
        self.directory, self.index = directory, index
        directory.mkdir()

    def write_files(self, files, **options):
        """Make `files` the contents of the directory, beside one that never changes, and index it again."""
        for path in self.directory.iterdir():
            path.unlink()
        for name, text in (files | {"other.txt": "unrelated words"}).items():
            (self.directory / name).write_text(text)
        self.index.add(self.directory, **options)

    def list_grades(self):
        return [
            (None if judgment.missing else judgment.id.removeprefix("d/"), judgment.grade)
            for judgment in self.index.judgments()
        ]


@pytest.fixture(params=["disk", "memory"])
def workspace(request, tmp_path):
    return Workspace(tmp_path / "d", Index.create(tmp_path / "index" if request.param == "disk" else None))


def test_a_review_of_ris_records_resumes_after_an_insertion(workspace):
    def make_ris(*seeds):
        return "".join(f"TY  - JOUR\nTI  - flutter {seed}\nAB  - {make_text(seed)}\nER  - \n" for seed in seeds)

    index, path = workspace.index, workspace.directory / "search.ris"
    path.write_text(make_ris(*range(8)))
    index.add(path)
    review, titles = Review(index, "flutter"), []
    for _ in range(5):
        hit = review.next()
        review.answer(hit.id, True)
        titles.append(hit.document["title"])
    path.write_text(make_ris("a", "b", "c", *range(8)))
    index.add(path)
    assert [index[judgment.id]["title"] for judgment in index.judgments()] == titles
    review = Review(index, "flutter")
    assert (review.progress().found, review.progress().unread) == (5, 6)
    assert not {index[id_]["title"] for id_ in review.upcoming(20)} & set(titles)
    assert index[review.undo()]["title"] == titles[-1]
    assert [index[judgment.id]["title"] for judgment in index.judgments()] == titles[:-1]


def test_an_answer_goes_to_the_document_that_was_offered(workspace):
    workspace.write_files({"a.jsonl": make_records(1, 2)})
    review = Review(workspace.index, "flutter 2")
    hit = review.next()
    workspace.write_files({"a.jsonl": make_records(0, 1, 2)})
    review.answer(hit.id, True)
    assert (hit.id, workspace.list_grades()) == ("d/a.jsonl:2", [("a.jsonl:3", 1)])


def test_records_are_followed_kept_while_missing_and_applied_again(workspace):
    index = workspace.index
    workspace.write_files({"a.jsonl": make_records(1, 2, 3)})
    index.judge("flutter", {"d/a.jsonl:3": 2, "d/a.jsonl:1": 0}, complete=True)
    time = index.earlier_queries()[0].time
    workspace.write_files({"b.jsonl": make_records(3, 4, 1, 2)})
    assert workspace.list_grades() == [("b.jsonl:1", 2), ("b.jsonl:3", 0)]
    workspace.write_files({"b.jsonl": make_records(4, 5, 1)})
    assert workspace.list_grades() == [(None, 2), ("b.jsonl:3", 0)]
    assert index.judgments()[0].id not in index
    assert max(hit.probability for hit in index.search("flutter")) < 0.99
    assert (Review(index, "flutter").progress().missing, index.earlier_queries()[0].complete) == (1, False)
    index.merge()
    workspace.write_files({"c.jsonl": make_records(1, 4, 5, 3)})
    assert workspace.list_grades() == [("c.jsonl:4", 2), ("c.jsonl:1", 0)]
    hits = index.search("flutter").ids
    assert (hits[0], hits[-1]) == ("d/c.jsonl:4", "d/c.jsonl:1")
    (earlier,) = index.earlier_queries()
    assert (earlier.relevant, earlier.complete, earlier.time) == (("d/c.jsonl:4",), True, time)
    assert pickle.loads(pickle.dumps(index)).judgments() == index.judgments()


def test_judging_and_withdrawing_use_present_ids(workspace):
    index = workspace.index
    workspace.write_files({"a.jsonl": make_records(1, 2, 3)})
    index.judge("q", {"d/a.jsonl:1": 1, "d/a.jsonl:2": 1, "d/a.jsonl:3": 1})
    workspace.write_files({"a.jsonl": make_records(0, 1, 2)})
    index.judge("q", {"d/a.jsonl:1": 5, "d/a.jsonl:2": 7})
    assert workspace.list_grades() == [("a.jsonl:3", 1), (None, 1), ("a.jsonl:1", 5), ("a.jsonl:2", 7)]
    assert index.withdraw("q", ["d/a.jsonl:3"]) == 1
    assert workspace.list_grades() == [(None, 1), ("a.jsonl:1", 5), ("a.jsonl:2", 7)]
    assert index.withdraw("q", [index.judgments()[0].id]) == 1


def test_identical_documents_keep_one_judgment_each(workspace):
    index = workspace.index
    workspace.write_files({"a.jsonl": make_records(1, 1, 2), "b.jsonl": make_records(1)})
    index.judge("q", {"d/a.jsonl:1": 1, "d/a.jsonl:2": 1})
    workspace.write_files({"a.jsonl": make_records(0, 1, 1, 2), "b.jsonl": make_records(1)})
    assert sorted(workspace.list_grades()) == [("a.jsonl:2", 1), ("a.jsonl:3", 1)]
    index.withdraw("q", ["d/a.jsonl:2"])
    assert workspace.list_grades() == [("a.jsonl:3", 1)]
    index.judge("q", {"d/b.jsonl:1": 1})
    workspace.write_files({"b.jsonl": make_records(1)})
    assert workspace.list_grades() == [(None, 1), ("b.jsonl:1", 1)]
    index.withdraw("q", ["d/b.jsonl:1"])
    assert workspace.list_grades() == []


def test_records_that_differ_only_in_unsearched_fields_are_distinguished(workspace):
    def make_rows(sizes, **fields):
        return "".join(json.dumps({**fields, "size": size}) + "\n" for size in sizes)

    workspace.write_files({"a.jsonl": make_rows(range(400), name="shirt"), "b.jsonl": make_rows(range(9))})
    workspace.index.judge("q", {"d/a.jsonl:391": 1, "d/b.jsonl:3": 1})
    workspace.write_files({"a.jsonl": make_rows(range(-2, 400), name="shirt"), "b.jsonl": make_rows(range(1, 9))})
    assert workspace.list_grades() == [("a.jsonl:393", 1), ("b.jsonl:2", 1)]


@pytest.mark.parametrize(
    ("files", "expected_id"),
    [
        ({"b.md": make_sections(1, 2, 3)}, "b.md"),
        ({"a.md": make_sections(1, 7, 2, 3, 8, 9, 10)}, "a.md"),
        ({"a.md": make_sections(1, 2, 7)}, "a.md"),
        ({"a.md": make_sections(1, 2, 3, 4), "backup.md": make_sections(1, 2, 3)}, "a.md"),
        ({"a.md": make_sections(7, 8, 9)}, None),
        ({"a.md": make_sections(7, 8, 9), "b.md": make_sections(1, 2, 3)}, "b.md"),
        ({"b.md": make_sections(1, 2, 7)}, None),
    ],
    ids=["renamed", "extended", "edited", "copied and extended", "replaced", "swapped", "similar file"],
)
def test_judgment_follows_a_whole_file(workspace, files, expected_id):
    workspace.write_files({"a.md": make_sections(1, 2, 3)})
    workspace.index.judge("q", {"d/a.md": 1})
    workspace.write_files(files)
    assert workspace.list_grades() == [(expected_id, 1)]


def test_a_file_is_followed_through_an_edit_and_a_later_rename(workspace):
    workspace.write_files({"a.md": make_sections(1, 2, 3)})
    workspace.index.judge("q", {"d/a.md": 1})
    workspace.write_files({"a.md": make_sections(1, 2, 7)})
    workspace.write_files({"b.md": make_sections(1, 2, 7)})
    assert workspace.list_grades() == [("b.md", 1)]


@pytest.mark.parametrize(
    ("files", "expected_id"),
    [
        ({"a.md": "# New title\n\nIntroduction.\n\n" + make_sections(7, 8, 1, 2, 3)}, "a.md#5"),
        ({"b.md": make_sections(2, 3, 1)}, "b.md#1"),
        ({"a.md": make_sections(7, 1, 2, 3).replace(make_text(2, 2), "corrected")}, "a.md#3"),
        ({"a.md": make_sections(1, 3, 4)}, None),
    ],
    ids=["insertion and new title", "renamed and reordered", "lightly edited", "removed"],
)
def test_judgment_follows_a_passage(workspace, files, expected_id):
    workspace.write_files({"a.md": "# Title\n\nIntroduction.\n\n" + make_sections(1, 2, 3)}, passages=50)
    workspace.index.judge("section", {"d/a.md#3": 1})
    workspace.write_files(files, passages=50)
    assert workspace.list_grades() == [(expected_id, 1)]
    best = workspace.index.search("section")[0]
    assert (best.id == f"d/{expected_id}") if expected_id else (best.probability < 0.99)


def test_a_removed_passage_is_not_confused_with_others_from_its_template(workspace):
    def make_page(*names):
        return "".join(f"## Option {name}\n\n{make_text(0)} for {name}\n\n" for name in names)

    workspace.write_files({"a.md": make_page("alpha", "beta", "gamma")}, passages=60)
    workspace.index.judge("q", {"d/a.md#2": 1})
    workspace.write_files({"a.md": make_page("alpha", "gamma"), "b.md": make_page("delta")}, passages=60)
    assert workspace.list_grades() == [(None, 1)]


def test_a_passage_is_followed_across_shifting_boundaries_without_drift(workspace):
    text = make_text(1, 300)
    workspace.write_files({"a.txt": text}, passages=50)
    workspace.index.judge("q", {"d/a.txt#3": 1})
    judged_words = set(workspace.index["d/a.txt#3"]["text"].split())
    for step in range(8):
        text = f"{make_text(f'insertion {step}', 19)} {text}"
        workspace.write_files({f"{'ab'[step % 3 > 0]}.txt": text}, passages=50)
        (judgment,) = workspace.index.judgments()
        assert len(judged_words.intersection(workspace.index[judgment.id]["text"].split())) >= 25


def test_a_user_given_id_is_followed_but_its_passage_numbers_are_not():
    index = Index.create()
    index.add([{"id": "whole", "text": "first version"}, {"id": 50, "text": "numbered"}])
    index.add([{"id": "x", "year": 1, "text": make_text(1, 100)}], passages=50)
    index.judge("q", {"whole": 1, "x#2": 1, 50: 1})
    index.add([{"id": "whole", "text": "entirely rewritten"}])
    index.add([{"id": "x", "year": 2, "text": f"{make_text(2, 50)} {make_text(1, 100)}"}], passages=50)
    assert [judgment.id for judgment in index.judgments()] == ["whole", "x#3", "50"]
    index.delete(["x", 50])
    index.add([{"id": "y", "text": make_text(1, 100)}], passages=50)
    index.add(f"automatic {number}" for number in range(60))
    assert ("50" in index, [judgment.missing for judgment in index.judgments()]) == (True, [False, True, True])
    assert index.withdraw("q", [index.judgments()[2].id]) == 1


def test_a_passage_of_a_record_without_an_id_stays_in_that_record(workspace):
    def make_rows(*titles):
        return "".join(json.dumps({"title": title, "text": "No abstract is available"}) + "\n" for title in titles)

    workspace.write_files({"a.jsonl": make_rows("one", "two")}, passages=50)
    workspace.index.judge("q", {"d/a.jsonl:1#1": 1, "d/a.jsonl:2#1": 2})
    workspace.write_files({"a.jsonl": make_rows("two", "three")}, passages=50)
    assert workspace.list_grades() == [(None, 1), ("a.jsonl:1#1", 2)]


def test_an_automatic_number_follows_its_content():
    index = Index.build(None, ["red kite", "grey heron"])[0]
    index.judge("birds", {1: 1})
    index.delete([0, 1])
    index.add(["barn owl", "grey heron"])
    assert index[index.judgments()[0].id] == {"text": "grey heron"}


def test_rankings_equal_those_of_an_index_judged_after_the_move(workspace, tmp_path):
    def judge_by_seed(index, ids):
        for number in range(4):
            scores = {ids[seed]: -seed for seed in range(number, number + 5)}
            grades = {ids[number]: 1, ids[number + 1]: 0}
            index.judge(f"flutter {number}", grades, complete=True, outside={"system": scores})

    workspace.write_files({"a.jsonl": make_records(*range(10))})
    judge_by_seed(workspace.index, [f"d/a.jsonl:{seed + 1}" for seed in range(10)])
    workspace.write_files({"a.jsonl": make_records(*reversed(range(10)))})
    fresh = Index.build(None, workspace.directory)[0]
    judge_by_seed(fresh, [f"d/a.jsonl:{10 - seed}" for seed in range(10)])
    for query in ("flutter 1", "flutter 2 3"):
        actual, expected = (
            {hit.id: hit.score for hit in index.search(query, outside={"system": {"d/a.jsonl:4": 1}})}
            for index in (workspace.index, fresh)
        )
        assert len(actual) == 10
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize("name", ["export.csv", "export.tsv", "export.jsonl"])
def test_an_export_is_imported_by_content(workspace, tmp_path, name):
    index = workspace.index
    workspace.write_files({"a.jsonl": make_records(1, 2, 3)})
    index.judge("q", {"d/a.jsonl:1": 1, "d/a.jsonl:2": 2, "d/a.jsonl:3": 3})
    workspace.write_files({"a.jsonl": make_records(2, 1)})
    index.export_judgments(tmp_path / name)
    copy = Workspace(tmp_path / "copy", Index.create(language=None))
    copy.write_files({"b.jsonl": make_records(0, 1, 2)})
    for _ in range(2):
        report = copy.index.import_judgments(tmp_path / name)
        assert copy.list_grades() == [("copy/b.jsonl:2", 1), ("copy/b.jsonl:3", 2), (None, 3)]
    assert report.notes == ("judgments whose content is not in the index are kept, not applied: 1",)
    assert [judgment.time for judgment in copy.index.judgments()] == [judgment.time for judgment in index.judgments()]
    copy.write_files({"b.jsonl": make_records(3, 1, 2)})
    assert copy.list_grades()[2] == ("copy/b.jsonl:1", 3)
    workspace.write_files({"a.jsonl": make_records(7, 8, 9)})
    with pytest.raises(InputError, match="not in the index"):
        Index.build(None, workspace.directory)[0].import_judgments(tmp_path / name)


def test_invalid_fingerprint_or_suffix_is_rejected(workspace, tmp_path):
    workspace.write_files({})
    (tmp_path / "table.csv").write_text("query,id,grade,fingerprint\nq,d/other.txt,1,nonsense\n")
    with pytest.raises(InputError, match="line 2: the fingerprint"):
        workspace.index.import_judgments(tmp_path / "table.csv")
    with pytest.raises(InputError, match=r"'\.ris'"):
        workspace.index.export_judgments(tmp_path / "x.ris")


def test_following_needs_no_write_to_the_store_and_reads_few_documents(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path / "d", Index.create(tmp_path / "index"))
    workspace.write_files({"a.jsonl": make_records(*range(2000))})
    workspace.index.judge("flutter", {"d/a.jsonl:1": 1, "d/a.jsonl:1000": 1})
    before = (tmp_path / "index/deciban.ledger").read_bytes()
    workspace.write_files({"a.jsonl": make_records(*range(1, 2000))})
    reads, read_document = [], Segment.read_document
    monkeypatch.setattr(Segment, "read_document", lambda *arguments: reads.append(1) or read_document(*arguments))
    reader = Index.open(shutil.copytree(tmp_path / "index", tmp_path / "copy"))
    assert reader.search("flutter").ids[0] == "d/a.jsonl:999"
    assert 0 < len(reads) < 30
    assert (tmp_path / "copy/deciban.ledger").read_bytes() == before


def test_the_store_holds_no_text_of_a_judged_document(tmp_path):
    index = Index.build(tmp_path / "index", ["confidential zebra"])[0]
    index.judge("q", {0: 1})
    assert b"zebra" not in (tmp_path / "index/deciban.ledger").read_bytes()


def test_judgments_follow_passages_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr("deciban.cluster.index.RayWorkers", FlakyWorkers)
    workspace = Workspace(tmp_path / "d", Index.create(tmp_path / "index", shards=3))
    workspace.write_files({"a.txt": make_text(1, 300)}, passages=50)
    workspace.index.judge("unrelated", {"d/a.txt#3": 1})
    workspace.write_files({"b.txt": f"{make_text(2, 40)} {make_text(1, 300)}"}, passages=50)
    assert workspace.list_grades() == [("b.txt#4", 1)]
    assert workspace.index.search("unrelated").ids[0] == "d/b.txt#4"


def test_a_judgment_stays_with_an_automatically_numbered_document_whose_number_is_later_given_as_an_id():
    index = Index.build(None, ["red kite", "grey heron"])[0]
    index.judge("birds", {1: 1})
    index.add([{"id": 1, "text": "plum jam"}])
    assert index[index.judgments()[0].id] == {"text": "grey heron"}
