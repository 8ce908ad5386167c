from deciban.core.files import open_atomic_output


def test_overlapping_writers_of_one_path_do_not_share_a_temporary_file(tmp_path):
    path = tmp_path / "output.txt"
    with open_atomic_output(path) as outer, open_atomic_output(path) as inner:
        outer.write("last")
        inner.write("the first to finish")
    assert [(child, child.read_text()) for child in tmp_path.iterdir()] == [(path, "last")]
