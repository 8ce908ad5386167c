"""Cancellation of a search when its client disconnects or the server shuts down."""

import asyncio

from starlette.types import Receive

from deciban.core.deadline import Deadline

_MONITOR_DELAY_SECONDS = 0.05
"""Most searches finish sooner, and so avoid the cost of a task."""
_pending_searches: set[Deadline] = set()


async def await_cancellable[Result](result: asyncio.Future[Result], deadline: Deadline, receive: Receive) -> Result:
    """Await a search that runs under `deadline`, and cancel `deadline` if the client disconnects.

    `cancel_pending_searches` also cancels it, and it is always cancelled when this returns or raises.
    """
    monitors: list[asyncio.Task[None]] = []

    async def cancel_on_disconnect() -> None:
        while (await receive())["type"] != "http.disconnect":
            await asyncio.sleep(0)
        deadline.cancel()

    timer = result.get_loop().call_later(
        _MONITOR_DELAY_SECONDS, lambda: monitors.append(asyncio.create_task(cancel_on_disconnect()))
    )
    _pending_searches.add(deadline)
    try:
        return await result
    finally:
        _pending_searches.discard(deadline)
        deadline.cancel()  # The search is still running if the server cancelled this task.
        timer.cancel()
        for monitor in monitors:
            monitor.cancel()


def cancel_pending_searches() -> None:
    """Cancel every queued or running search of this process."""
    for deadline in _pending_searches.copy():
        deadline.cancel()
