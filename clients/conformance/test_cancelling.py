"""An acquire that is cancelled at any step leaves nothing behind, and so does a closed client."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from harness.driver import FOREVER, Call, Driver
from harness.exchange import acquire, anything, grant, heartbeat, opening, poll
from harness.faults import ALWAYS, Trap, answer, cut, hold_back, shorten_wait, swallow
from harness.nodes import Node
from harness.proxy import Proxy
from harness.waiting import PROMPTLY, Json, until

KINDS: dict[str, Json] = {
    "once": {"names": ["job"]},
    "waiting": {"names": ["job"], "wait_ms": 20_000},
    "set_with_owner": {"names": ["job", "more"], "wait_ms": 20_000, "owner": "ann"},
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))


def cancel(call: Call) -> None:
    """Gives the cancel time to take effect. A client may answer only once it has cleaned up."""
    call.cancel()
    call.is_answered(within=2)


def assert_nothing_left(call: Call, proxy: Proxy, kept: list[str]) -> None:
    """Within much less than the ttl, and with the session still alive."""
    if "leases" in call.answer():
        call.release().succeeds()
    else:
        call.fails("cancelled")
    proxy.until_quiet()
    until("only others' locks are held", lambda: proxy.node.held_names() == kept, PROMPTLY)
    proxy.node.until_queued("job", 0, PROMPTLY)


def test_cancel_before_the_session_is_open(driver: Driver, node: Node, proxy: Proxy) -> None:
    slow = proxy.on_reply(opening, hold_back, ALWAYS)
    call = driver.acquire("job", wait_ms=FOREVER)
    slow.until_caught()
    # It needs the same session, and must not be cancelled along with the first.
    other = driver.acquire("other", wait_ms=FOREVER)
    cancel(call)
    slow.lift()
    other.succeeds()
    assert_nothing_left(call, proxy, ["other"])


@each_kind
def test_cancel_while_the_request_is_on_its_way(driver: Driver, proxy: Proxy, kind: Json) -> None:
    other = driver.hold("other")
    slow = proxy.on_request(acquire, hold_back)
    call = driver.send("acquire", **kind)
    slow.until_caught()
    cancel(call)
    # It arrives only after all that the client does to take it back.
    proxy.until_quiet()
    slow.lift()
    assert_nothing_left(call, proxy, ["other"])
    assert other.is_held()


@contextmanager
def late_at_a_busy_lock(driver: Driver, proxy: Proxy) -> Iterator[Trap]:
    """The first acquire arrives after the block, when the lock has come free.

    The server forgets a `busy`, so a repeat that gets one meanwhile bars nothing.
    """
    driver.hold("other")
    proxy.node.take("job")
    slow = proxy.on_request(acquire, hold_back)
    yield slow
    proxy.until_quiet()
    proxy.node.give_back("job")
    slow.lift()


@each_kind
def test_cancel_at_a_busy_lock_that_is_free_when_the_request_arrives(
    driver: Driver, proxy: Proxy, kind: Json
) -> None:
    with late_at_a_busy_lock(driver, proxy) as slow:
        call = driver.send("acquire", **kind)
        slow.until_caught()
        cancel(call)
    assert_nothing_left(call, proxy, ["other"])


@pytest.mark.parametrize("wait_ms", [0, 500])
def test_busy_at_a_lock_that_is_free_when_the_first_request_arrives(
    driver: Driver, node: Node, proxy: Proxy, wait_ms: int
) -> None:
    with late_at_a_busy_lock(driver, proxy):
        driver.acquire("job", wait_ms=wait_ms).fails("busy")
    proxy.until_quiet()
    until("only the other lock is held", lambda: node.held_names() == ["other"], PROMPTLY)


def test_cancel_in_the_queue(driver: Driver, node: Node, proxy: Proxy) -> None:
    node.take("job")
    call = driver.acquire("job", wait_ms=FOREVER)
    node.until_queued("job")
    behind = driver.acquire("job", wait_ms=FOREVER)
    node.until_queued("job", 2)
    call.cancel().succeeds()
    call.fails("cancelled", within=PROMPTLY)
    node.until_queued("job", 1, PROMPTLY)
    node.give_back("job")
    assert [behind.succeeds(PROMPTLY).token] == node.tokens("job")


@pytest.mark.parametrize("terms", [{}, {"owner": "ann"}], ids=["no_owner", "owner"])
def test_cancel_between_polls(driver: Driver, node: Node, proxy: Proxy, terms: Json) -> None:
    node.take("job")
    first = proxy.on_request(poll, shorten_wait("300ms"))
    outage = proxy.on_request(lambda it: bool(first.caught) and it not in first.caught, cut, ALWAYS)
    call = driver.acquire("job", wait_ms=FOREVER, **terms)
    until("its place is kept", lambda: [it for it in node.waiters("job") if "kept_ms" in it])
    cancel(call)
    outage.lift()
    call.fails("cancelled")
    node.until_queued("job", 0, 2 * PROMPTLY)


@each_kind
def test_cancel_while_the_grant_is_on_its_way(driver: Driver, proxy: Proxy, kind: Json) -> None:
    other = driver.hold("other")
    # The reply to a repeat that takes it back is lost too.
    lost = proxy.on_reply(grant, swallow, 2)
    call = driver.send("acquire", **kind)
    lost.until_caught()
    cancel(call)
    assert_nothing_left(call, proxy, ["other"])
    assert other.is_held()


def test_cancel_during_an_outage(driver: Driver, proxy: Proxy) -> None:
    other = driver.hold("other")
    lost = proxy.on_reply(grant, cut, ALWAYS)
    call = driver.acquire("job")
    lost.until_caught()
    outage = proxy.on_request(anything, cut, ALWAYS)
    cancel(call)
    outage.until_caught(4)
    proxy.heal()
    assert_nothing_left(call, proxy, ["other"])
    assert other.is_held()


def test_cancel_while_the_api_key_is_refused(driver: Driver, proxy: Proxy) -> None:
    driver.hold("other")
    lost = proxy.on_reply(grant, swallow)
    call = driver.acquire("job", wait_ms=20_000)
    lost.until_caught()
    refused = proxy.on_request(lambda it: not heartbeat(it), answer(401), ALWAYS)
    cancel(call)
    refused.until_caught(3)
    refused.lift()
    assert_nothing_left(call, proxy, ["other"])


def test_cancel_behind_a_gateway_that_allows_no_eviction(driver: Driver, proxy: Proxy) -> None:
    driver.hold("other")
    proxy.on_request(lambda it: it.path.startswith("/queues/"), answer(403), ALWAYS)
    lost = proxy.on_reply(grant, swallow)
    call = driver.acquire("job", wait_ms=20_000)
    lost.until_caught()
    cancel(call)
    assert_nothing_left(call, proxy, ["other"])


def test_cancel_spares_the_owners_other_lease(driver: Driver, node: Node, proxy: Proxy) -> None:
    held = driver.hold("job", owner="ann")
    lost = proxy.on_request(acquire, swallow, ALWAYS)
    call = driver.acquire("job", owner="ann", wait_ms=20_000)
    lost.until_caught()
    cancel(call)
    lost.lift()
    call.fails("cancelled")
    proxy.until_quiet()
    assert [(each["token"], each["count"]) for each in node.holders("job")] == [(held.token, 1)]
    assert held.is_held()


def test_cancel_racing_with_the_grant(driver: Driver, node: Node) -> None:
    driver.hold("other")
    for turn in range(30):
        node.take("job", wait=2 * PROMPTLY)
        call = driver.acquire("job", wait_ms=FOREVER)
        if turn % 3:
            node.until_queued("job")
        if turn % 2:
            call.cancel()
            node.give_back("job")
        else:
            node.give_back("job")
            call.cancel()
        if "leases" in call.answer():
            call.release().succeeds()
        else:
            call.fails("cancelled")
    node.until_free("job", 2 * PROMPTLY)


def test_close_releases_and_ends_waits(driver: Driver, node: Node) -> None:
    held = driver.hold("a")
    driver.hold("b", "c")
    driver.hold("fixed", lease_ms=600_000)
    session = node.holders("a")[0]["session"]
    node.take("job")
    waiters = [
        driver.acquire("job", wait_ms=FOREVER, **terms) for terms in ({}, {"lease_ms": 9000})
    ]
    node.until_queued("job", 2)

    driver.send("close").succeeds()
    assert node.held_names() == ["job"]
    assert node.send("GET", f"/sessions/{session}")[1].get("code") == "session_ended"
    node.until_queued("job", 0, PROMPTLY)
    for call in [*waiters, driver.acquire("later")]:
        call.fails("invalid")
    assert not held.is_held()


def test_the_end_of_the_program_releases(driver: Driver, node: Node) -> None:
    driver.hold("job")
    assert driver.end_input() == 0
    assert node.held_names() == []
