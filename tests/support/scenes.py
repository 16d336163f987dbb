"""Runs one function of a module in another environment's Python, and returns its result."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def play(python, module, function, *arguments):
    line = [python, "-X", "faulthandler", "-m", module, json.dumps([function, *arguments])]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def serve(functions):
    """The other end of `play`."""
    name, *arguments = json.loads(sys.argv[1])
    print(json.dumps(asyncio.run(functions[name](*arguments))))


def example_for(framework):
    """Return the example in docs/frameworks.md whose fence names a framework after its language."""
    page = (ROOT / "docs" / "frameworks.md").read_text()
    (found,) = re.findall(rf"^```python {framework}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    return found


def lose_first_acknowledgement(topic):
    """Let the broker store aiokafka's first request for a topic, and tell the client that it timed out."""
    from aiokafka.client import AIOKafkaClient
    from aiokafka.errors import RequestTimedOutError

    send, lost = AIOKafkaClient.send, []

    async def send_and_lose(*arguments, **options):
        reply = await send(*arguments, **options)
        if type(reply).__name__.startswith("Produce") and topic in dict(reply.topics) and not lost:
            lost.append(reply)
            raise RequestTimedOutError
        return reply

    AIOKafkaClient.send = send_and_lose
    return lost
