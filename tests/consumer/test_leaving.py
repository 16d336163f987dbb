import threading
from types import SimpleNamespace

import pytest

from partitioners.consumer import leaving
from tests.support.threads import no_more_threads


def test_a_client_that_will_not_close_is_left_behind(monkeypatch, caplog):
    monkeypatch.setattr(leaving, "PATIENCE", 0.01)
    never = threading.Event()
    leaving.leave(SimpleNamespace(close=never.wait))
    never.set()
    assert "has not closed" in caplog.text


def test_what_its_callbacks_raise_is_raised():
    with pytest.raises(ZeroDivisionError):
        leaving.leave(SimpleNamespace(close=lambda: 1 / 0))


def test_it_leaves_though_no_thread_can_start():
    closers = []
    with no_more_threads():
        leaving.leave(SimpleNamespace(close=lambda: closers.append(threading.current_thread())))
    assert closers == [threading.current_thread()]
