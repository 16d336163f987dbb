import threading
from types import SimpleNamespace

import pytest

from partitioners.consumer import leaving


def test_a_client_that_will_not_close_is_left_behind(monkeypatch, caplog):
    monkeypatch.setattr(leaving, "PATIENCE", 0.01)
    never = threading.Event()
    leaving.leave(SimpleNamespace(close=never.wait))
    never.set()
    assert "has not closed" in caplog.text


def test_what_its_callbacks_raise_is_raised():
    with pytest.raises(ZeroDivisionError):
        leaving.leave(SimpleNamespace(close=lambda: 1 / 0))
