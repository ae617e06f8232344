"""Trying one call at one node after another, until there is a verdict or time is up."""

import asyncio
import itertools
import random
import secrets
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from time import monotonic

from ._errors import Unreachable
from ._messages import Away, Fault, Hopeless, Reply, Request, Silent
from ._node import PATIENCE, Copies, Node
from ._process import call_aside, log
from ._settings import Settings
from ._tasks import wait_any

#: Requests under way that neither wait nor are heartbeats. More of them queue.
MAX_CALLS = 16
#: Unanswered requests whose connections stay open, and for how long.
MAX_STRAYS, STRAY_SECONDS = 256, 600.0
LEAST_PATIENCE, MOST_PATIENCE = 0.1, 8.0
RETRY_PAUSE = 0.5
WARN_AFTER = 5.0


class Service:
    """The nodes that share one store."""

    def __init__(self, settings: Settings) -> None:
        self.timeout = settings.timeout
        #: How many acquires wait on a connection of their own.
        self.polls = 0
        self._nodes: list[Node] = []
        self._nodes += [Node(url, settings, self._nodes) for url in settings.urls]
        self._preferred = 0
        self._turns = asyncio.Semaphore(MAX_CALLS)
        self._strays: dict[asyncio.Task[Reply], asyncio.TimerHandle] = {}
        self._answered_at = 0.0
        self._warn_at: float | None = None
        self._random = random.Random()
        self._id_prefix, self._ids = secrets.token_hex(12), itertools.count()

    def new_id(self) -> str:
        return f"{self._id_prefix}-{next(self._ids)}"

    async def call(
        self,
        request: Request | Callable[[], Request],
        until: float | None = None,
        *,
        copies: Copies | None = None,
        patience: float = PATIENCE,
        is_urgent: bool = False,
    ) -> Reply:
        """Return a verdict, or raise Unreachable. A function gives the request for each attempt."""
        make = request if callable(request) else lambda: request
        until = monotonic() + self.timeout if until is None else until
        index, pause, most_pause = self._preferred, 0.01, patience / 4
        faults: list[Fault] = []
        is_first, was_reached = True, False
        while True:
            began, attempt = monotonic(), make()
            async with nullcontext() if is_urgent or attempt.wait else self._turns:
                if is_first:
                    # Time in the queue does not count while the calls ahead are being answered.
                    until += max(self._answered_at - began, 0)
                    index = self._preferred
                if monotonic() > max(until, began + LEAST_PATIENCE):
                    raise self.unreachable()
                try:
                    watches = bool(attempt.wait) and not is_urgent
                    return await self._try(index, attempt, until, patience, copies, watches)
                except Fault as fault:
                    faults.append(fault.with_traceback(None))
                    index = self._move_on(index, fault)
            is_first, was_reached = False, was_reached or not isinstance(faults[-1], Away)
            if monotonic() >= until:
                raise self.unreachable()
            if len(faults) == len(self._nodes):
                # Once a node has answered, the URL is right, whatever a proxy says meanwhile.
                is_untested = not (was_reached or self._answered_at)
                if is_untested and all(isinstance(fault, Hopeless) for fault in faults):
                    raise self.unreachable(is_permanent=True)
                if any(isinstance(fault, Silent) for fault in faults):
                    patience = min(patience * 2, MOST_PATIENCE)
                faults.clear()
                pause = min(pause * 2, most_pause)
                # Jitter keeps a restarted node's clients from all coming back together.
                await asyncio.sleep(pause * self._random.uniform(0.5, 1))

    async def insist(
        self, request: Request, is_needed: Callable[[], bool], copies: Copies | None = None
    ) -> Reply | None:
        """Repeat a call that gives something back, until it has a verdict or is not needed."""
        while is_needed():
            with suppress(Unreachable):
                reply = await self.call(request, copies=copies)
                # A key that is put right in time finds the session alive, and the lease in it.
                if reply.status != 401:
                    return reply
            await asyncio.sleep(RETRY_PAUSE)
        return None

    def unreachable(self, is_permanent: bool = False) -> Unreachable:
        troubles = "; ".join(f"{node.url}: {node.trouble}" for node in self._nodes)
        error = Unreachable(f"no server could answer ({troubles})")
        error.is_permanent = is_permanent
        return error

    def close(self) -> None:
        for node in self._nodes:
            node.pool.clear()

    async def _try(
        self,
        index: int,
        request: Request,
        until: float,
        patience: float,
        copies: Copies | None,
        watches: bool,
    ) -> Reply:
        node, now = self._nodes[index], monotonic()
        latest = max(until, now + LEAST_PATIENCE)
        reading = await node.send(request, min(now + patience, latest), copies)
        try:
            with node.watching() if watches else nullcontext(reading) as stalled:
                await wait_any({reading, stalled}, min(now + request.wait + patience, latest))
        except asyncio.CancelledError:
            self._leave(reading, copies)
            raise
        if not reading.done():
            self._leave(reading, copies)
            # What has swallowed this connection has probably swallowed those too.
            node.pool.clear()
            raise Silent("no answer in time")
        reply = reading.result()
        if copies:
            copies.unanswered -= 1
        node.trouble, self._answered_at, self._warn_at = "no answer in time", monotonic(), None
        return reply

    def _move_on(self, index: int, fault: Fault) -> int:
        self._nodes[index].trouble = str(fault)
        following = (index + 1) % len(self._nodes)
        if self._preferred == index:
            self._preferred = following
        # A wait without end would otherwise hide a wrong URL for ever.
        if self._warn_at is None:
            self._warn_at = monotonic() + WARN_AFTER
        elif monotonic() >= self._warn_at:
            self._warn_at = float("inf")
            call_aside(partial(log.warning, "leasehold is still trying: %s", self.unreachable()))
        return following

    def _leave(self, reading: asyncio.Task[Reply], copies: Copies | None) -> None:
        """Hanging up would give a place away, and hide a grant that a thawing node makes."""
        if copies is None:
            reading.cancel()
            return

        def hear(_: object) -> None:
            if timer := self._strays.pop(reading, None):
                timer.cancel()
            if not reading.cancelled() and not reading.exception():
                copies.unanswered -= 1
                copies.on_late(reading.result())

        if len(self._strays) >= MAX_STRAYS:
            oldest = next(iter(self._strays))
            self._strays.pop(oldest).cancel()
            oldest.cancel()
        self._strays[reading] = asyncio.get_running_loop().call_later(STRAY_SECONDS, reading.cancel)
        reading.add_done_callback(hear)
