import threading
from contextlib import contextmanager

from events.log.folding import Commit, Cursor, Lease, Retention
from events.log.watching import Delivery, WatcherTerm
from events.log.working import Membership

KEY = "ci/linux"
RETENTION = Retention(3600, 1 << 20)


def logged(store, kind=object, key=KEY):
    return [entry.event for entry in store.read(key) if isinstance(entry.event, kind)]


def names(store, key=KEY):
    return [type(event).__name__ for event in logged(store, key=key)]


def deliver(store, *events, key=KEY, whole=False):
    term = WatcherTerm(store, 60)
    assert term.acquire()
    term.deliver({key: Delivery(list(events), whole)}, term.unlisted())
    term.resign()


def member(store, version="v1", lease_s=60):
    membership = Membership(store, version, lease_s)
    membership.beat()
    return membership


def lease_of(store, membership, key=KEY, retention=RETENTION, machines="m1"):
    """A lease that has read to the end."""
    lease = Lease(store, key, membership.identity, retention)
    assert lease.take(machines, Cursor())
    list(lease.entries())
    return lease


def commit(store, membership, key=KEY, **parts):
    lease = lease_of(store, membership, key)
    lease.commit(Commit(**parts), go_on=False)
    return lease.cursor.epoch


@contextmanager
def running(role):
    """Runs `role(stop)` on a thread, and raises what it raised."""
    stop, errors = threading.Event(), []

    def run():
        try:
            role(stop)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield stop
    finally:
        stop.set()
        thread.join(20)
    assert not thread.is_alive()
    if errors:
        raise errors[0]
