"""What goes wrong, each for as long as its block lasts."""

import contextlib
import time

from tests.soak import writer
from tests.support.node import Node


@contextlib.contextmanager
def broker(site, number, how):
    """The episode brings it back, once the other troubles are over."""
    site.kafka.take_down(number, getattr(Node, how))
    yield


@contextlib.contextmanager
def frozen(site, name):
    site.children[name].pause()
    started = time.monotonic()
    yield
    # It may have been a third of the way through its lease already.
    if name in site.diaries and time.monotonic() - started > writer.LEASE * 2 / 3:
        site.diaries[name].long_freezes += 1
    site.children[name].resume()


@contextlib.contextmanager
def ended_member(site, group, how):
    getattr(site.take_out(f"{group}-2"), how)()
    yield
    site.start_member(f"{group}-2")


@contextlib.contextmanager
def killed_writer(site, next_kind):
    site.take_out("writer-2").kill()
    site.start_writer("writer-2", next_kind)
    yield


@contextlib.contextmanager
def failing_keys(site, group, rank):
    site.handled[group].troubles[1:] = rank, rank + 2
    site.wait(5)  # by when they are parked
    yield
    site.handled[group].troubles[1:] = 0


@contextlib.contextmanager
def outage(site, group):
    site.handled[group].troubles[0] = True
    yield
    site.handled[group].troubles[0] = False


@contextlib.contextmanager
def database_down(site):
    site.database.crash()
    yield
    site.database.start()
