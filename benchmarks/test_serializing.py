"""What a SerializingProducer's `produce` costs its caller, with the serializers included."""

import confluent_kafka
import pytest
from confluent_kafka.serialization import StringSerializer

import partitioners
from benchmarks.workloads import uuid_keys
from tests.support import registry

KEYS = [key.decode() for key in uuid_keys(2_000)]
STOCK = "stock `SerializingProducer`"


@pytest.mark.parametrize("read", ["bytes", "objects"])
@pytest.mark.parametrize("kind", ["text", "Avro"])
def test_serializing(race, kind, read):
    name = f"`SerializingProducer`, {kind} keys, `read={read}`"
    serializer, keys, settings = StringSerializer(), KEYS, {"partitioner": "java", "partitioner.read": read}
    if kind == "Avro":
        serializer, keys = registry.avro(registry.AVRO_KEY), [{"region": key, "id": 1} for key in KEYS]
        settings |= {"partitioner.route.by": "key:region"} if read == "objects" else {}

    def produces(producer):
        def run():
            for key in keys:
                producer.produce("orders", key=key, value=b"paid")

        return run

    with partitioners.testing.cluster({"orders": 12}, brokers=1) as bootstrap:
        shared = {"bootstrap.servers": bootstrap, "enable.idempotence": True, "linger.ms": 5000}
        shared["key.serializer"] = serializer
        with (
            partitioners.SerializingProducer(shared | settings) as ours,
            confluent_kafka.SerializingProducer(shared | {"partitioner": "murmur2_random"}) as stock,
        ):
            entrants = {name: produces(ours), STOCK: produces(stock)}
            race.run(entrants, items=len(keys), rounds=30, between=lambda: (ours.flush(), stock.flush()))
    race.compare(name, STOCK, 1)
