"""`serve()`: on the caller's loop, and what a cancellation does."""

import asyncio
import contextlib
import contextvars
import http.client
import json
import signal

import pytest

from partitioners.errors import ConfigError
from tests.support.broker import free_ports, wait_until
from tests.support.child import ROOT, Child, python_line
from tests.support.node import HOST

TENANT = contextvars.ContextVar("tenant")


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


class Held:
    """A handler that lasts until `release` is set."""

    def __init__(self):
        self.started, self.finished, self.release = [], [], asyncio.Event()

    async def __call__(self, message):
        self.started.append(message.offset())
        await self.release.wait()
        self.finished.append(message.offset())


def test_handlers_run_on_the_callers_loop_and_no_signal_is_hooked(new_topic):
    topic, seen = new_topic(), []
    topic.send("aab")

    async def handler(_):
        seen.append((asyncio.get_running_loop(), TENANT.get(), signal.getsignal(signal.SIGTERM)))

    async def main():
        TENANT.set("acme")
        before = asyncio.get_running_loop(), "acme", signal.getsignal(signal.SIGTERM)
        await topic.consumer(handler).serve(until_end=True)
        assert seen == [before] * 3

    asyncio.run(main())
    assert topic.committed() == [3]


def test_a_task_group_that_fails_lets_it_drain_and_commit(new_topic):
    topic, handler = new_topic(), Held()
    topic.send("abab")
    consumer = topic.consumer(handler, commit_interval=600)

    async def fail():
        await until(lambda: len(handler.started) == 2)
        raise KeyError("another task's")

    async def main():
        releasing = asyncio.create_task(until(lambda: consumer.health()["state"] == "stopping"))
        releasing.add_done_callback(lambda _: handler.release.set())
        with pytest.raises(ExceptionGroup) as raised:  # noqa: PT012
            async with asyncio.TaskGroup() as group:
                serving = group.create_task(consumer.serve())
                group.create_task(fail())
        assert ([type(error) for error in raised.value.exceptions], serving.cancelled()) == ([KeyError], True)

    asyncio.run(main())
    assert (handler.started, handler.finished, topic.committed()) == ([0, 1], [0, 1], [2])


def test_a_second_cancellation_skips_the_wait_and_it_can_serve_again(new_topic):
    topic, handler = new_topic(), Held()
    topic.send("a")
    consumer = topic.consumer(handler, drain_timeout=140)

    async def main():
        serving = asyncio.create_task(consumer.serve())
        await until(lambda: handler.started)
        with pytest.raises(RuntimeError, match="running already"):
            await consumer.serve()
        serving.cancel()
        await until(lambda: consumer.health()["state"] == "stopping")
        serving.cancel()
        await until(serving.cancelled)
        assert (handler.finished, topic.committed()) == ([], [0])
        handler.release.set()
        await consumer.serve(until_end=True)

    asyncio.run(main())
    assert topic.committed() == [1]


def test_it_raises_what_run_would_even_when_it_is_cancelled(new_topic):
    topic = new_topic()
    topic.send("a")

    async def main():
        def on_revoke(*_):
            raise KeyError("on_revoke's")

        with pytest.raises(ZeroDivisionError):
            await topic.consumer(lambda _: 1 / 0, retries=0).serve()
        consumer = topic.consumer(lambda _: None, on_revoke=on_revoke)
        serving = asyncio.create_task(consumer.serve())
        await until(lambda: consumer.stats()["handled"])
        serving.cancel()
        with pytest.raises(KeyError):
            await serving

    asyncio.run(main())


def test_run_in_a_thread_still_takes_a_loop_and_serve_refuses_another(new_topic):
    topic, loops = new_topic(), []
    topic.send("a")

    async def handler(_):
        loops.append(asyncio.get_running_loop())

    async def main():
        consumer = topic.consumer(handler, loop=asyncio.get_running_loop())
        await asyncio.to_thread(consumer.run, until_end=True)
        assert loops == [asyncio.get_running_loop()]
        return consumer

    with pytest.raises(ConfigError, match="leave out loop="):
        asyncio.run(asyncio.run(main()).serve())


def test_sigterm_under_uvicorn_lets_running_handlers_finish_and_commits_them(new_topic, tmp_path):
    from tests.support import web_app

    topic, [port] = new_topic(), free_ports(1)
    topic.send("abcd" * 2)

    def is_at_work():
        service.check_alive()
        with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection(HOST, port)) as link:
            link.request("GET", "/health")
            return {"state": "running", "in_flight": 4}.items() <= json.load(link.getresponse()).items()

    with Child(python_line(web_app, topic.config, topic.name, port, str(tmp_path)), cwd=ROOT) as service:
        wait_until(is_at_work, 90)
        service.stop(status=-signal.SIGTERM)  # uvicorn raises the signal again once it has shut down
    assert (sorted(file.name for file in tmp_path.iterdir()), topic.committed()) == (list("0123"), [4])
