import pytest

from deciban import SearchTimeoutError
from deciban.core.deadline import Deadline, check_deadline, get_remaining_seconds, pause_deadline
from deciban.core.errors import SearchCancelledError


def test_a_deadline_applies_only_inside_its_block():
    with Deadline(0), pytest.raises(SearchTimeoutError, match="timeout of 0 seconds"):
        check_deadline()
    check_deadline()
    assert get_remaining_seconds() is None


def test_an_inner_deadline_cannot_extend_an_outer_one():
    with Deadline(0), Deadline(3600):
        assert get_remaining_seconds() == 0
        with pytest.raises(SearchTimeoutError):
            check_deadline()


def test_cancellation_reaches_inner_blocks():
    with Deadline() as outer, Deadline(3600):
        check_deadline()
        outer.cancel()
        with pytest.raises(SearchCancelledError):
            check_deadline()


def test_paused_time_does_not_count(monkeypatch):
    clock = [0]
    monkeypatch.setattr("deciban.core.deadline.monotonic", lambda: clock[0])
    with Deadline(10), Deadline(20):
        clock[0] += 3
        with pause_deadline():
            clock[0] += 100
        assert get_remaining_seconds() == 7
