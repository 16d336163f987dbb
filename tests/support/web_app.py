"""A FastAPI service with a consumer in its lifespan, as the manual has it, under uvicorn."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse

from partitioners.consumer import OrderedConsumer
from tests.support.node import HOST


def main(config, topic, port, directory):
    """Each handler lasts until the service has begun to shut down, and then leaves a file."""

    async def handle(message):
        while consumer.health()["state"] != "stopping":
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.1)
        Path(directory, message.value().decode()).touch()

    consumer = OrderedConsumer(config, [topic], handle, workers=4, commit_interval=600)

    @contextlib.asynccontextmanager
    async def lifespan(app):
        serving = asyncio.create_task(consumer.serve())
        yield
        serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving

    app = FastAPI(lifespan=lifespan)

    @app.get("/health")
    def health():
        report = consumer.health()
        return JSONResponse(report | consumer.stats(), 200 if report["is_live"] else 503)

    uvicorn.run(app, host=HOST, port=port, log_level="warning")


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
