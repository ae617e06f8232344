"""The client for threads."""

import gc
import pickle
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, Node, until

import leasehold
from leasehold._process import MAX_CALLBACK_THREADS


def test_a_block_holds_the_lock(node, client):
    with client.lock("job", note="why") as lease:
        (holder,) = node.holders("job")
        assert (holder["token"], holder["owner"]) == (lease.token, lease.owner)
        assert holder["note"] == "why"
        assert lease.held and 0 < lease.remaining < 60
        assert not lease.wait_lost(0)
    assert node.tokens("job") == []
    assert not lease.held and lease.remaining == 0 and not lease.wait_lost()
    with pytest.raises(leasehold.LockLost, match="released"):
        lease.check()


def test_a_block_may_release_early(node, client):
    with client.lock("job") as lease:
        lease.release()
        node.take("job")
    assert len(node.tokens("job")) == 1


def test_a_loss_is_raised_unless_the_block_has_its_own_error(node, client):
    with pytest.raises(leasehold.LockLost), client.lock("job"):
        node.break_lock("job")
    with pytest.raises(ZeroDivisionError), client.lock("job"):
        node.break_lock("job")
        raise ZeroDivisionError


def test_threads_that_share_a_request_release_their_own(node, client):
    request, inside = client.lock("job", shared=True), threading.Event()
    leave = threading.Event()

    def read():
        with request:
            inside.set()
            leave.wait(PATIENCE)

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        assert inside.wait(PATIENCE)
        with request as lease:
            leave.set()
            reader.result()
            assert node.tokens("job") == [lease.token]


def test_the_decorator_excludes_callers(node, client):
    @client.lock("job")
    def tokens(_):
        return tuple(node.tokens("job"))

    with ThreadPoolExecutor(8) as pool:
        seen = set(pool.map(tokens, range(40)))
    assert len(seen) == 40 and {len(each) for each in seen} == {1}
    assert tokens.__name__ == "tokens"


def test_the_decorator_refuses_a_body_that_would_run_later(client):
    async def coroutine(): ...

    def generator():
        yield

    for function in (coroutine, generator):
        with pytest.raises(TypeError):
            client.lock("job")(function)


def test_callbacks_that_block_hold_nothing_up(node, client):
    node.take("job")
    stuck, leave = threading.Semaphore(0), threading.Event()

    def block(*_):
        stuck.release()
        leave.wait(2 * PATIENCE)

    pending = client.lock("job").submit()
    pending.add_done_callback(block)
    node.break_lock("job")
    pending.result(PATIENCE).on_lost(block)
    node.break_lock("job")
    assert stuck.acquire(timeout=PATIENCE) and stuck.acquire(timeout=PATIENCE)

    told = threading.Event()
    client.lock("other").submit().result(PATIENCE).on_lost(told.set)
    node.break_lock("other")
    assert told.wait(PATIENCE)
    leave.set()


def test_a_loss_is_told_while_done_callbacks_fill_their_threads(node, client):
    leave, told = threading.Event(), threading.Event()
    try:
        for number in range(MAX_CALLBACK_THREADS):
            pending = client.lock(f"job/{number}").submit()
            pending.result(PATIENCE)
            pending.add_done_callback(lambda _: leave.wait())
        client.lock("other").acquire().on_lost(told.set)
        node.break_lock("other")
        assert told.wait(PATIENCE)
    finally:
        leave.set()


def test_a_leader_is_stopped_while_loss_callbacks_fill_their_threads(node, client):
    leave, election = threading.Event(), client.election("leader")

    def lead(_, stop):
        node.break_lock("leader")
        assert stop.wait(PATIENCE)
        election.cancel()

    try:
        lease = client.lock("job").acquire()
        node.break_lock("job")
        assert lease.wait_lost(PATIENCE)
        for _ in range(MAX_CALLBACK_THREADS):
            lease.on_lost(leave.wait)
        election.run(lead)
    finally:
        leave.set()


def test_max_hold_ends_a_lock_and_min_hold_keeps_the_name(client):
    lease = client.lock("job", max_hold=2, min_hold=60).acquire()
    assert lease.remaining < 2
    assert lease.wait_lost(PATIENCE)
    with pytest.raises(leasehold.LockBusy):
        client.lock("job", wait=0).acquire()


def test_priority_and_giving_way_in_a_deadlock(node, client):
    ann, bob = client.lock("a", owner="ann").acquire(), client.lock("b", owner="bob").acquire()
    waiter = client.lock("b", owner="ann", priority=7).submit()
    assert until(lambda: node.call("GET", "/queues/b")["waiters"])[0]["priority"] == 7
    with pytest.raises(leasehold.Deadlock):
        client.lock("a", owner="bob", fail_on_deadlock=True).acquire()
    bob.release()
    assert waiter.result(PATIENCE).held and ann.held


@pytest.mark.parametrize(
    "letters", ["x" * 100, "x" * 250, "é" * 120], ids=["body", "query", "utf8"]
)
def test_a_set_of_many_long_names(tmp_path, letters):
    names = [f"{letters}{number}" for number in range(100)]
    node = Node(tmp_path, **({"limits_body_bytes": "65536"} if "é" in letters else {}))
    try:
        with leasehold.Client(node.address) as client, client.lock_all(names) as lease:
            assert list(lease.tokens) == names
    finally:
        node.stop()


def test_a_wait_outlasts_the_servers_limit(tmp_path):
    node = Node(tmp_path, limits_wait="2s")
    try:
        node.take("job")
        with leasehold.Client(node.address) as client, pytest.raises(leasehold.LockBusy):
            client.lock("job", wait=3).acquire()
    finally:
        node.stop()


def test_more_waiters_than_connections_are_all_served(node, client):
    node.take("job")
    waiters = [client.lock("job", shared=True).submit() for _ in range(530)]
    until(lambda: node.waiting("job") == len(waiters))
    node.break_lock("job")
    assert len({waiter.result(3 * PATIENCE).token for waiter in waiters}) == len(waiters)


def test_a_dropped_client_keeps_its_locks_and_then_goes(node):
    threads = set(threading.enumerate())
    lease = leasehold.Client(node.address).lock("job").acquire()
    (thread,) = set(threading.enumerate()) - threads
    gc.collect()
    thread.join(1)
    assert node.tokens("job") == [lease.token]
    lease.release()
    until(lambda: not thread.is_alive())
    assert node.sessions() == []


def test_an_election_ends_when_the_leader_returns_or_fails(node, client):
    tokens = []

    def lead(lease, stop):
        tokens.append(lease.token)
        if len(tokens) == 1:
            node.break_lock("leader")
            assert stop.wait(PATIENCE)

    client.election("leader").run(lead)
    assert len(tokens) == 2 and node.tokens("leader") == []

    def lose_another(*_):
        with client.lock("other"):
            node.break_lock("other")

    with pytest.raises(leasehold.LockLost, match="other"):
        client.election("leader").run(lose_another)
    assert node.tokens("leader") == []


def test_an_error_crosses_processes(node, client):
    node.take("job")
    with pytest.raises(leasehold.LockBusy) as raised:
        client.lock("job", wait=0).acquire()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.code) == (leasehold.LockBusy, str(raised.value), "busy")


def test_a_cancel_just_as_an_answer_arrives_leaves_no_place(node, client, monkeypatch):
    read_reply, submitted = leasehold._node.read_reply, queue.Queue()

    def read_and_cancel(*arguments):
        leasehold._node.read_reply = read_reply
        submitted.get().cancel()
        return read_reply(*arguments)

    node.take("job")
    monkeypatch.setattr(leasehold._node, "read_reply", read_and_cancel)
    pending = client.lock("job", lease=60).submit()
    submitted.put(pending)
    until(pending.cancelled)
    until(lambda: not node.waiting("job"))
