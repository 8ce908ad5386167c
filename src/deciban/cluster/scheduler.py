"""Schedules tasks that any worker can run: round-robin submission with prefetching."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from deciban.cluster.shard import Shard
from deciban.cluster.workers import Task, TaskFuture, Workers

_PENDING_TASKS_PER_SHARD = 4
_MAX_FILES_PER_TASK = 32


class FileSignature(NamedTuple):
    """A file's path, size and modification time, used to verify that a worker sees the same file as the driver."""

    path: Path
    size: int
    mtime_ns: int

    @classmethod
    def from_path(cls, path: Path) -> FileSignature | None:
        """Return None if `path` is inaccessible, or is not a regular file: only the driver can read a pipe."""
        try:
            stat_result = path.stat()
            return cls(path, stat_result.st_size, stat_result.st_mtime_ns) if path.is_file() else None
        except OSError:
            return None


class TaskScheduler:
    """Submits tasks to the shards' workers in round-robin order."""

    def __init__(self, workers: Workers, shard_count: int) -> None:
        self._workers, self._max_pending_tasks = workers, _PENDING_TASKS_PER_SHARD * shard_count
        self._shard_cycles: dict[Task, Iterator[int]] = defaultdict(lambda: cycle(range(shard_count)))
        """One cycle per task function. Cheap and expensive tasks alternate, so a shared cycle would be unbalanced."""

    def submit_task(
        self, files: Sequence[FileSignature | None], task: Task, *arguments: Any, result_count: int = 1
    ) -> TaskFuture:
        """Submit `task` to the next worker. Return a future, or one for each result if `result_count` > 1.

        Each result is None if `task` returns None, or if one of `files` is None or has another signature on the worker.
        """
        shard_index = next(self._shard_cycles[task])
        return self._workers.submit_task(
            shard_index, _run_if_files_match, files, result_count, task, *arguments, result_count=result_count
        )

    def prefetch_tasks[Item](self, submissions: Iterable[Item]) -> Iterator[Item]:
        """Yield the lazy `submissions` in order, keeping `_max_pending_tasks` submitted ahead of the consumer."""
        pending: deque[Item] = deque()
        for item in submissions:
            pending.append(item)
            if len(pending) > self._max_pending_tasks:
                yield pending.popleft()
        while pending:
            yield pending.popleft()

    def map_calls(self, calls: Iterable[tuple[Path, Any]], max_bytes: int) -> Iterator[Any]:
        """Yield each `(path, function)`'s result in order, with about `max_bytes` of files in each task.

        The driver runs a task's functions itself if the worker doesn't see the same files.
        """
        groups = group_by_size(((FileSignature.from_path(path), call) for path, call in calls), max_bytes)
        tasks = ((group, self.submit_task(files, _call_each, group)) for files, group in groups)
        for group, future in self.prefetch_tasks(tasks):
            yield from self._workers.get_result(future) or (call() for call in group)


def group_by_size[Item](
    items: Iterable[tuple[FileSignature | None, Item]], max_bytes: int
) -> Iterator[tuple[list[Any], list[Item]]]:
    """Yield `(files, items)` groups of about `max_bytes`, because a task costs more than reading a small file."""
    files: list[FileSignature | None] = []
    group: list[Item] = []
    for file, item in items:
        files.append(file)
        group.append(item)
        if len(files) == _MAX_FILES_PER_TASK or sum(file.size for file in files if file) >= max_bytes:
            yield files, group
            files, group = [], []
    if group:
        yield files, group


def _run_if_files_match(
    shard: Shard, files: Sequence[FileSignature | None], result_count: int, task: Task, *arguments: Any
) -> Any:
    """Run `task` if this worker sees the same `files`. If not, or if it returns None, every result is None."""
    do_files_match = all(file and FileSignature.from_path(file.path) == file for file in files)
    result = task(shard, *arguments) if do_files_match else None
    return (None,) * result_count if result is None and result_count > 1 else result


def _call_each(_: Shard, calls: Sequence[Any]) -> list[Any]:
    return [call() for call in calls]
