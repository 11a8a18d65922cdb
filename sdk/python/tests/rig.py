"""A real scheduler for each test, behind a link that the test can break.

SCHEDULER is the program, and REDIS_URL a server that the tests share under their own prefixes.
LONE_REDIS_URL is one that is no Cluster, so that a link can stand in front of it.
"""

import asyncio
import base64
import contextlib
import hmac
import json
import math
import os
import time
import unittest
import uuid
from urllib.parse import urlsplit

import httpx
from holdfast import HoldfastError, Node, Publisher, Session

DEADLINE = 40
SECRET = "0123456789abcdef0123456789abcdef"


def token(role, sub, seconds=600, **claims):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    parts = [{"alg": "HS256"}, {"sub": sub, "role": role, "exp": math.ceil(time.time()) + seconds, **claims}]
    signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encode(hmac.digest(SECRET.encode(), signed, "sha256"))).decode()


async def until(condition):
    while True:
        if condition():
            return
        await asyncio.sleep(0.01)


async def collect(iterator):
    return [item async for item in iterator]


def into(items):
    """A handler that keeps the data of each message or publication."""
    return lambda event: items.append(event.data)


class Link:
    """A TCP proxy."""

    def __init__(self):
        self.upstream = 0
        # How late the scheduler hears what a client sends.
        self.delay = 0
        # What has been lost on its way from the scheduler.
        self.lost_replies = b""
        self._mode = "pass"
        self._writers = []

    async def start(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def lose_replies(self):
        self._mode = "lose replies"

    def freeze(self):
        """Today's connections carry nothing more, and nobody is told."""
        for writer in self._writers:
            writer.transport.pause_reading()

    def refuse(self):
        self.cut()
        self._mode = "refuse"

    def cut(self):
        """Ends today's connections, and lets new ones pass."""
        self._mode = "pass"
        for writer in self._writers:
            writer.transport.abort()

    def dispose(self):
        self.cut()
        self._server.close()

    async def _relay(self, from_client, to_client):
        self._writers.append(to_client)
        with contextlib.closing(to_client), contextlib.suppress(OSError, asyncio.CancelledError):
            if self._mode != "refuse":
                from_server, to_server = await asyncio.open_connection("127.0.0.1", self.upstream)
                self._writers.append(to_server)
                await asyncio.gather(self._copy(from_client, to_server), self._copy(from_server, to_client, True))

    async def _copy(self, reader, writer, are_replies=False):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if self.delay and not are_replies:
                    await asyncio.sleep(self.delay)
                if are_replies and self._mode == "lose replies":
                    self.lost_replies += data
                elif not writer.is_closing():
                    writer.write(data)


def with_scheduler(**settings):
    """Gives a test its scheduler and a deadline. `settings` are variables, less HOLDFAST_SCHEDULER__."""

    def decorate(test):
        async def run(self):
            asyncio.get_running_loop().set_debug(False)
            async with asyncio.timeout(DEADLINE):
                await self.start(settings)
                await test(self)

        return run

    return decorate


class Rig(unittest.IsolatedAsyncioTestCase):
    async def start(self, settings):
        settings = {"PHASE2__KEY_PREFIX": f"t{uuid.uuid4()}", **settings}
        self._environment = {f"HOLDFAST_SCHEDULER__{name}": value for name, value in settings.items()}
        self._environment["REDIS_URL"] = os.environ["REDIS_URL"]
        # What the clients have given to `on_error`, and how often they have connected.
        self.errors = []
        self.connections = 0
        self.link = Link()
        self._steady = Link()
        for link in (self.link, self._steady):
            await link.start()
            self.addCleanup(link.dispose)
        # Goes to the scheduler, whatever is done to `link`.
        self.url = self._steady.url
        self._http = await self.enterAsyncContext(httpx.AsyncClient(base_url=self.url, timeout=DEADLINE))
        self.publisher = await self.enterAsyncContext(Publisher(self.url))
        await self._launch()

    async def restart(self):
        self._process.terminate()
        await self._process.communicate()
        await self._launch()

    async def lose_redis(self):
        """Leaves the scheduler running, with no way to Redis."""
        redis = Link()
        await redis.start()
        self.addCleanup(redis.dispose)
        redis.upstream = urlsplit(os.environ["LONE_REDIS_URL"]).port
        self._environment["REDIS_URL"] = redis.url.replace("http", "redis")
        await self.restart()
        redis.refuse()

    async def session(self, url=None, **options):
        return await self._keep(Session(url or self.link.url, **self._listeners(), **options))

    async def node(self, handlers, url=None, **options):
        return await self._keep(Node(url or self.link.url, handlers, **self._listeners(), **options))

    async def until_page(self, path, condition):
        while True:
            if condition(await self._http.get(path)):
                return
            await asyncio.sleep(0.01)

    def codes(self):
        return [error.code for error in self.errors]

    @contextlib.contextmanager
    def fails(self, code, pattern=""):
        with self.assertRaises(HoldfastError) as raised:
            yield
        self.assertEqual(raised.exception.code, code, raised.exception)
        self.assertRegex(str(raised.exception), pattern or ".")

    def _listeners(self):
        def count():
            self.connections += 1

        return {"on_error": self.errors.append, "on_connect": count}

    async def _keep(self, client):
        self.addAsyncCleanup(client.close, grace=0)
        return await client.__aenter__()

    async def _launch(self):
        flags = ["--instance-id", "a", "--listen", "127.0.0.1:0"]
        process = await asyncio.create_subprocess_exec(
            os.environ["SCHEDULER"], *flags, env=self._environment, stderr=asyncio.subprocess.PIPE
        )
        self._process = process
        self.addAsyncCleanup(end, process)
        log = b""
        while b'"listening"' not in (line := await process.stderr.readline()):
            log += line
            self.assertTrue(line, f"the scheduler has ended:\n{log.decode()}")
        self._steady.upstream = int(json.loads(line)["address"].split(":")[1])
        await self.until_page("/readyz", lambda response: response.is_success)
        self.link.upstream = self._steady.upstream


async def end(process):
    if process.returncode is None:
        process.kill()
        await process.communicate()
