"""Runs tasks on shards, in this process or on Ray actors.

A task is a function of a `Shard` and further arguments. It must be safe to run twice, because Ray retries it.
"""

import contextlib
import gc
import threading
from collections.abc import Callable, Iterable
from typing import Any

from deciban.cluster import connection
from deciban.cluster.shard import Shard, WorkerConfig
from deciban.core.errors import ClusterError, DecibanError

Task = Callable[..., Any]
TaskFuture = Any
"""A reference to a task's result. If it is passed as an argument of another task, the driver never loads the result."""

SEARCH_GROUP, WRITE_GROUP = "searching", "writing"
_THREADS_BY_GROUP = {SEARCH_GROUP: 1, WRITE_GROUP: 2}
"""Each concurrency group has separate threads, so a search never queues behind indexing."""
_MAX_TASK_RETRIES = 10
_MIN_QUERIES_TO_START_RAY = 50
_MALLOC_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
"""Stops glibc from returning each large buffer to the system, which would cause page faults for the next one."""


class Workers:
    """Runs each task synchronously in this process, so a future is the result itself."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._shards: dict[int, Shard] = {}

    def should_distribute(self, query_count: int) -> bool:
        """Return whether a batch of `query_count` queries should run on the workers instead of on the driver."""
        return True

    def run_task(self, shard_index: int, task: Task, *arguments: Any) -> Any:
        """Run `task` on a shard in this process, and return its result."""
        shard = self._shards.get(shard_index) or self._shards.setdefault(shard_index, Shard(self._config, shard_index))
        return task(shard, *arguments)

    def submit_task(
        self, shard_index: int, task: Task, *arguments: Any, concurrency_group: str = WRITE_GROUP, result_count: int = 1
    ) -> TaskFuture:
        """Submit `task` to the shard's worker. Return a future, or one for each result if `result_count` > 1."""
        return self.run_task(shard_index, task, *arguments)

    def get_result(self, future: TaskFuture) -> Any:
        """Wait for a task, and return its result or raise its exception."""
        return future

    def wait_for_tasks(self, futures: Iterable[TaskFuture]) -> None:
        """Wait until all `futures` are done, ignoring their exceptions."""
        for future in futures:
            with contextlib.suppress(Exception):
                self.get_result(future)

    def close(self) -> None:
        self._shards = {}


class RayWorkers(Workers):
    """Runs tasks on one Ray actor per shard, or per CPU if there are fewer. Actors start with the first task."""

    def __init__(self, config: WorkerConfig, shard_count: int, address: str | None) -> None:
        super().__init__(config)
        self._shard_count, self._address = shard_count, address
        self._ray: Any = None
        self._actors: list[Any] = []
        self._session: Any = None
        self._start_lock = threading.Lock()

    def should_distribute(self, query_count: int) -> bool:
        """Return False if the Ray connection is inherited from a fork, or if the batch is small and Ray is private.

        On one machine, an RPC takes longer than a query, and starting Ray takes longer than a small batch.
        """
        if connection.is_private(self._address):
            return query_count >= (2 if self._actors else _MIN_QUERIES_TO_START_RAY) and not connection.is_inherited()
        return not connection.is_inherited()

    def submit_task(
        self, shard_index: int, task: Task, *arguments: Any, concurrency_group: str = WRITE_GROUP, result_count: int = 1
    ) -> TaskFuture:
        """Submit `task` to the shard's actor, starting Ray if necessary. With an inherited connection, run it here."""
        if connection.is_inherited():
            return self.run_task(shard_index, task, *arguments)
        actors = self._ensure_actors()
        method = actors[shard_index % len(actors)].run_task.options(
            concurrency_group=concurrency_group, num_returns=result_count
        )
        return method.remote(shard_index, task, *arguments)

    def get_result(self, future: TaskFuture) -> Any:
        """Wait for a task, and return its result or raise its exception.

        A failure of Ray itself raises `ClusterError` and discards the actors, so that the next task starts new ones.
        """
        ray = self._ray
        if ray is None or not isinstance(future, ray.ObjectRef):
            return future
        try:
            return ray.get(future)
        except ray.exceptions.RayError as error:
            cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
            if isinstance(cause, DecibanError):
                raise cause from None
            if not isinstance(cause, ray.exceptions.RayError):
                raise cause from error
            self._actors = []  # The next task starts new actors.
            summary = str(cause).strip().partition("\n")[0]
            raise ClusterError(f"a worker of {self._config.directory.path} failed permanently: {summary}") from error

    def close(self) -> None:
        """Release the actors. Ray stops each one when it has no references and no pending tasks."""
        super().close()
        if not connection.is_inherited():
            self._actors = []

    def _ensure_actors(self) -> list[Any]:
        """Return the actors, starting them if there are none in the current Ray session."""
        with self._start_lock:
            ray = self._ray = connection.ensure_connected(self._address)
            context = ray.get_runtime_context()
            session = context.get_node_id(), context.get_job_id()  # The user may have shut Ray down in between.
            if not self._actors or session != self._session:
                actor = ray.remote(
                    num_cpus=0,  # Actors are mostly idle, and must not wait for the user's tasks to release a CPU.
                    memory=1 << 20,  # Ray schedules an actor that requests no resources on a random node.
                    concurrency_groups=_THREADS_BY_GROUP,
                    runtime_env={"env_vars": _MALLOC_ENVIRONMENT},
                    max_restarts=-1,
                    max_task_retries=_MAX_TASK_RETRIES,
                )(DecibanWorker)
                node_affinity = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
                self._actors = [
                    actor.options(scheduling_strategy=node_affinity(node, soft=True)).remote(self._config)
                    for node in _assign_nodes(ray.nodes(), self._shard_count)
                ]
                self._session = session
            return self._actors


def _assign_nodes(nodes: Iterable[dict[str, Any]], max_workers: int) -> list[str]:
    """Return a node id for each worker, distributing workers in proportion to the nodes' CPU counts."""
    cpu_counts = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]}
    slots = sorted(((slot_index / count, node) for node, count in cpu_counts.items() for slot_index in range(count)))
    return [node for _, node in slots[:max_workers]] or [min(cpu_counts)]


class DecibanWorker(Workers):
    """The Ray actor. Its class name appears in Ray's tools and in the process list."""

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        gc.freeze()  # Reading makes many objects, and each full collection would visit all of Numba and Ray.
