"""Single requests to one node, and probes of its health."""

import asyncio
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from ._http import Connection, NotHttp, Pool
from ._messages import Away, Fault, Hopeless, Reply, Request, Silent, read_reply
from ._settings import Settings, Url
from ._tasks import ignore_outcome, wait_any

#: How long a node has to answer before the next one is asked.
PATIENCE = 2.0
PROBE_INTERVAL = 0.5


class Copies:
    """The copies of one request that may have taken effect, or may yet, without a verdict.

    Their connections stay open, and a verdict that comes after all goes to `on_late`. A copy
    counts until its verdict is handed over, since a cancel can come after that has been read.
    """

    def __init__(self, on_late: Callable[[Reply], None]) -> None:
        self.unanswered = 0
        self.on_late = on_late


class Node:
    def __init__(self, url: Url, settings: Settings, everyone: list["Node"]) -> None:
        self.url = url
        self.pool = Pool(url, settings)
        #: What went wrong last.
        self.trouble = "not asked"
        self._api_key = settings.api_key
        self._everyone = everyone
        self._polls: set[asyncio.Future[None]] = set()
        self._watcher: asyncio.Task[None] | None = None

    async def send(
        self, request: Request, connect_by: float, copies: Copies | None = None
    ) -> asyncio.Task[Reply]:
        """Return the task that reads the reply. Cancelling that hangs up."""
        try:
            connection = await self.pool.take(connect_by)
        except ssl.SSLCertVerificationError as error:
            raise Hopeless(f"its certificate is not trusted: {error.verify_message}") from None
        except TimeoutError as error:
            raise Silent(str(error)) from None
        except OSError as error:
            if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
                raise Hopeless("it does not speak TLS; try http://") from None
            raise Away(str(error) or type(error).__name__) from None
        if copies:
            copies.unanswered += 1
        sent = monotonic()
        connection.send(
            self.pool.message(request.method, request.target, request.key, request.body)
        )
        reading = asyncio.create_task(self._read(connection, request, sent, copies))
        # Here, since a task that is cancelled before it starts runs no `finally`.
        reading.add_done_callback(lambda _: self.pool.put(connection))
        reading.add_done_callback(ignore_outcome)
        return reading

    async def _read(
        self, connection: Connection, request: Request, sent: float, copies: Copies | None
    ) -> Reply:
        try:
            return read_reply(request, *await connection.receive(), sent, self._api_key)
        except Away:
            if copies:
                copies.unanswered -= 1
            raise
        except NotHttp:
            raise Hopeless("its answer is not HTTP; check the port, or try https://") from None
        except (OSError, EOFError):
            raise Fault("the connection was cut") from None

    @contextmanager
    def watching(self) -> Iterator[asyncio.Future[None]]:
        """Give a future that is done when a poll would be better off at another node."""
        stalled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._polls.add(stalled)
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            yield stalled
        finally:
            self._polls.discard(stalled)

    async def _watch(self) -> None:
        while self._polls:
            await asyncio.sleep(PROBE_INTERVAL)
            if self._polls and await self._is_stalled():
                while self._polls:
                    self._polls.pop().set_result(None)

    async def _is_stalled(self) -> bool:
        is_ready = await self._probe()
        if is_ready is False:
            # If the store is away for all nodes, staying keeps the place in the queue.
            for other in self._everyone:
                if other is not self and await other._probe():
                    return True
        return is_ready is None

    async def _probe(self) -> bool | None:
        """Return whether it is ready, or None if it is silent."""
        until = monotonic() + PATIENCE
        try:
            reading = await self.send(Request("GET", "/readyz", expect="status"), until)
            await wait_any([reading], until)
            if reading.cancel():
                return None
            reading.result()
        except Silent:
            return None
        except Hopeless:
            # A proxy need not pass this route on.
            return True
        except Fault:
            return False
        return True
