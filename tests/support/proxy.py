"""TCP proxies on loopback: one makes a server slow without limiting its bandwidth, and one counts."""

import asyncio
import contextlib
import struct
import threading
from collections import Counter

from tests.support.node import HOST

_CHUNK = 1 << 18


class DelayingProxy:
    """Passes connections from `port` to `target_port`, and holds every reply for `delay` seconds."""

    def __init__(self, port, target_port):
        self.port, self._target_port = port, target_port
        self.delay = 0.0

    def __enter__(self):
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._ended = asyncio.Event()
        self._server = self._runner.run(asyncio.start_server(self._serve, HOST, self.port))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._loop = self._runner.get_loop()
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()

    def _run(self):
        self._runner.run(self._ended.wait())
        self._server.close()
        self._runner.close()

    async def _serve(self, from_client, to_client):
        with contextlib.closing(to_client), contextlib.suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection(HOST, self._target_port)
            with contextlib.closing(to_server):
                await asyncio.gather(
                    self._relay(lambda: self._request(from_client), to_server, lambda: 0),
                    self._relay(lambda: self._reply(from_server), to_client, lambda: self.delay),
                )

    async def _request(self, source):
        return await source.read(_CHUNK)

    async def _reply(self, source):
        return await source.read(_CHUNK)

    async def _relay(self, read, sink, delay):
        held = asyncio.Queue()

        async def take():
            with contextlib.suppress(OSError):
                while chunk := await read():
                    held.put_nowait((self._loop.time() + delay(), chunk))
            held.put_nowait(None)

        async def give():
            with contextlib.closing(sink), contextlib.suppress(OSError):
                while item := await held.get():
                    await asyncio.sleep(item[0] - self._loop.time())
                    sink.write(item[1])
                    await sink.drain()

        await asyncio.gather(take(), give())


class CountingProxy(DelayingProxy):
    """`counts` has Kafka's requests by their API key, and the bytes "in" and "out" of the server."""

    def __init__(self, port, target_port):
        super().__init__(port, target_port)
        self.counts = Counter()

    async def _request(self, source):
        try:
            size = await source.readexactly(4)
            request = size + await source.readexactly(int.from_bytes(size))
        except asyncio.IncompleteReadError:
            return b""
        self.counts.update({struct.unpack_from(">h", request, 4)[0]: 1, "in": len(request)})
        return request

    async def _reply(self, source):
        chunk = await super()._reply(source)
        self.counts["out"] += len(chunk)
        return chunk
