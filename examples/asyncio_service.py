"""Sends an event for each key on the command line, from asyncio, and prints its partition.

export PRODUCER_BOOTSTRAP_SERVERS=localhost:9092 PRODUCER_PARTITIONER=java
python asyncio_service.py order-7 order-8
"""

import asyncio
import os
import sys

from partitioners.adapters import AIOProducer


async def main(keys: list[str]) -> None:
    ours = (name for name in os.environ if name.startswith("PRODUCER_"))
    settings = {name.removeprefix("PRODUCER_").lower().replace("_", "."): os.environ[name] for name in ours}
    async with AIOProducer(settings) as producer:
        await producer.prepare("orders")
        deliveries = [await producer.produce("orders", b"paid", key, headers={"by": "card"}) for key in keys]
        for message in await asyncio.gather(*deliveries):
            print(message.partition())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
