"""The work of a single judgment does not grow with those stored before it."""

import pytest

from deciban import Index
from deciban.storage.judgments import replica, row_log, store

JUDGMENT_COUNT = 150


@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("query_count", [1, JUDGMENT_COUNT])
def test_single_judgments_copy_and_write_a_linear_amount(tmp_path, monkeypatch, is_on_disk, query_count):
    index = Index.build(tmp_path / "index" if is_on_disk else None, [f"w{n}" for n in range(JUDGMENT_COUNT)])[0]
    merged_counts, byte_counts, merge_rows, compute_checksum = [], [], row_log.merge_rows, replica._compute_checksum

    def count_merged_grades(entries):
        merged_counts.extend(len(entry.grades) for entry in entries)
        return merge_rows(entries)

    with monkeypatch.context() as patch:
        patch.setattr(row_log.RowLog, "get_contents", lambda _: pytest.fail("judging copied every query"))
        patch.setattr(row_log, "merge_rows", count_merged_grades)
        patch.setattr(store, "merge_rows", count_merged_grades)
        patch.setattr(
            replica, "_compute_checksum", lambda body: byte_counts.append(len(body)) or compute_checksum(body)
        )
        for number in range(JUDGMENT_COUNT):
            index.judge(f"query {number % query_count}", {number: 1})
    assert JUDGMENT_COUNT // 2 <= sum(merged_counts) <= 3 * JUDGMENT_COUNT
    assert len(byte_counts) >= JUDGMENT_COUNT * is_on_disk
    assert sum(byte_counts) <= 1000 * JUDGMENT_COUNT
    assert [judgment.id for judgment in index.judgments()] == list(map(str, range(JUDGMENT_COUNT)))


def test_judging_one_document_repeatedly_does_not_grow_the_store():
    index = Index.build(None, ["kite"])[0]
    for grade in range(50):
        index.judge("q", {0: grade})
    assert len(index._judgment_store._log.get_query_rows("q")) <= 2
    assert [judgment.grade for judgment in index.judgments()] == [49]
