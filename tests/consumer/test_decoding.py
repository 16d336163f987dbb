"""Deserializers, with confluent-kafka's own, and its client of a Schema Registry that the test serves."""

import asyncio
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka.schema_registry import AsyncSchemaRegistryClient, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AsyncAvroDeserializer, AvroDeserializer
from confluent_kafka.serialization import StringDeserializer

from partitioners._native.send.backports import new_message
from partitioners.consumer import OrderedConsumer, Reject, SqlStore
from partitioners.consumer.decoding import Decoder, RegistryUnavailable
from partitioners.errors import ConfigError
from tests.support.broker import free_ports, wait_until
from tests.support.clients import read_all
from tests.support.node import HOST

SCHEMA = {"type": "record", "name": "Payment", "fields": [{"name": "cents", "type": "int"}]}
#: By Avro's specification: schema 7 in Confluent's frame, and 21 in zigzag.
PAYMENT = b"\0\0\0\0\x07\x2a"
FROM_JSON = {"key.deserializer": StringDeserializer(), "value.deserializer": lambda data, _: json.loads(data)}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = 404, json.dumps({"error_code": 40403, "message": "Schema not found"})
        if self.path.partition("?")[0] == "/schemas/ids/7":
            status, body = 200, json.dumps({"schema": json.dumps(SCHEMA)})
        status, body = self.server.trouble or (status, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer((HOST, 0), Registry) as server:
        server.trouble = None
        server.config = {"url": f"http://{HOST}:{server.server_port}", "max.retries": 0}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def decode(deserializer, data):
    message = new_message(topic="payments", value=data)
    Decoder({"value": deserializer}).decode(message)
    return message.value()


@pytest.mark.parametrize("batch_size", [None, 10])
@pytest.mark.parametrize("awaits", [False, True], ids=["threads", "tasks"])
def test_bad_bytes_use_no_retries_and_are_buried_as_they_came(new_topic, broker, awaits, batch_size):
    topic, dead, seen, errors = new_topic(), new_topic(), [], []
    topic.send("k")
    topic.send(["k"], first=1, headers={"h": "v"})
    topic.send([b"\xff"], first=2)
    topic.send("k", first=3)

    def handler(given):
        messages = given if batch_size else [given]
        if any(message.value() == 1 for message in messages) and not any(m.offset() == 1 for _, m in errors):
            raise ValueError("only the first time")
        seen.extend((message.key(), message.value()) for message in messages)

    async def async_handler(given):
        handler(given)

    options = {"dead_letter": dead.name, "batch_size": batch_size, "on_error": lambda *e: errors.append(e)}
    consumer = topic.consumer(async_handler if awaits else handler, FROM_JSON, **options)
    consumer.run(until_end=True)
    assert seen == [("k", 0), ("k", 1), ("k", 3)]
    [error] = [error for error, message in errors if message.offset() == 2]
    assert (type(error), "the key cannot be decoded" in str(error)) == (Reject, True)
    [letter] = read_all(broker.bootstrap, dead.name)
    assert (letter.key(), letter.value()) == (b"\xff", b"2")
    assert {"dead": 1, "parked": 0}.items() <= consumer.stats().items()


def test_order_and_dedupe_read_the_raw_bytes(new_topic, tmp_path):
    topic, seen = new_topic(), []
    topic.send("aab")
    config = {"key.deserializer": lambda data, context: [context.topic, context.field, data]}
    options = {
        "store": SqlStore(f"sqlite:///{tmp_path}/db"),
        "dedupe": "key",
        "order": lambda key, *_: key[:0] + b"x",
    }
    topic.consumer(lambda message, _: seen.append(message.key()), config, **options).run(until_end=True)
    assert seen == [[topic.name, "key", b"a"], [topic.name, "key", b"b"]]


@pytest.mark.parametrize(
    "trouble",
    [
        (401, '{"error_code": 401, "message": "Unauthorized"}'),
        (403, '{"error_code": 40301, "message": "User is denied operation"}'),
        (404, "<html>a wrong URL</html>"),
        (503, ""),
        (200, "<html>Log in</html>"),
        "nothing listens",
    ],
    ids=str,
)
def test_a_registry_in_trouble_is_not_the_records_fault(registry, trouble):
    registry.trouble = trouble
    if trouble == "nothing listens":
        registry.config["url"] = f"http://{HOST}:{free_ports(1)[0]}"
    with pytest.raises(RegistryUnavailable):
        decode(AvroDeserializer(SchemaRegistryClient(registry.config)), PAYMENT)


@pytest.mark.parametrize("data", [b"{}", b"not Avro at all", b"\0\0\0\0\x08\x2a", b"\0\0\0\0\x07\xff"])
def test_bytes_that_a_sound_registry_cannot_explain_are_rejected(registry, data):
    deserializer = AvroDeserializer(SchemaRegistryClient(registry.config))
    assert decode(deserializer, PAYMENT) == {"cents": 21}
    with pytest.raises(Reject):
        decode(deserializer, data)


def test_a_schema_id_that_no_registry_can_hold_is_rejected_whatever_the_answer(registry):
    registry.trouble = 404, '{"error_code": 404, "message": "HTTP 404 Not Found"}'
    with pytest.raises(Reject):
        decode(AvroDeserializer(SchemaRegistryClient(registry.config)), b"\0\x80\0\0\0\x2a")


def test_a_deserializer_that_proves_to_be_async_ends_the_run_and_buries_nothing(new_topic):
    topic, dead = new_topic(), new_topic()
    topic.send("a")
    config = {"value.deserializer": lambda *given: _async_deserializer(*given)}
    with pytest.raises(ConfigError, match="must be an async def"):
        topic.consumer(print, config, dead_letter=dead.name, retries=0).run(until_end=True)
    assert topic.committed() == [0]


def test_an_os_error_about_the_bytes_is_the_records_fault():
    with pytest.raises(Reject) as raised:
        decode(lambda data, _: gzip.decompress(data), b"not gzip")
    assert isinstance(raised.value.__cause__, OSError)


def test_records_wait_for_the_registry_under_an_async_deserializer(new_topic, registry, connect):
    topic, seen, errors = new_topic(), [], []
    producer = connect(topic.servers)
    producer.produce(topic.name, PAYMENT, "k")
    producer.flush()
    registry.trouble = 401, '{"error_code": 401, "message": "Unauthorized"}'

    async def handler(message):
        seen.append(message.value())

    def on_error(error, _):
        errors.append(type(error))
        registry.trouble = None if len(errors) == 2 else registry.trouble

    async def main():
        config = {
            "value.deserializer": await AsyncAvroDeserializer(AsyncSchemaRegistryClient(registry.config))
        }
        with pytest.raises(ConfigError, match="must be an async def"):
            decode(config["value.deserializer"], PAYMENT)
        await topic.consumer(handler, config, retries=0, on_error=on_error).serve(until_end=True)

    asyncio.run(main())
    assert (seen, errors) == ([{"cents": 21}], [RegistryUnavailable] * 2)


def test_a_new_schemas_look_up_leaves_the_loop_free_and_a_known_one_takes_no_thread():
    threads, answer = [], threading.Event()

    def deserializer(data, _):
        threads.append(threading.current_thread())
        return data == PAYMENT or answer.wait(30)

    async def nothing(_):
        pass

    async def main():
        handler = Decoder({"value": deserializer}).before(nothing)
        for _ in range(200):
            await handler(new_message(topic="t", value=PAYMENT))
        assert (threads[0] is threading.current_thread(), threading.current_thread() in threads) == (
            False,
            True,
        )
        looking_up = asyncio.create_task(handler(message := new_message(topic="t", value=b"\0\0\0\0\x08")))
        await asyncio.to_thread(wait_until, lambda: len(threads) > 200)
        answer.set()
        await looking_up
        assert message.value() is True

    asyncio.run(main())


async def _async_deserializer(data, context):
    return data


@pytest.mark.parametrize(
    ("config", "options", "words"),
    [
        ({"key.deserializer": "org.apache.kafka.StringDeserializer"}, {}, "must be callable with"),
        ({"value.deserializer": json.loads}, {}, "must be callable with"),
        ({"value.deserializer": StringDeserializer}, {}, "not the class"),
        ({"value.deserializer": _async_deserializer}, {}, "must be an async def"),
        ({"value.deserializer.builder": object()}, {}, "Build it"),
        ({}, {"park": True}, "the name of a topic"),
        ({}, {"park": "p", "delivery": "at_most_once"}, "takes no park"),
        ({}, {"park": "p", "dead_letter": "p"}, "two topics"),
    ],
)
def test_what_cannot_work_is_refused_at_once(config, options, words):
    with pytest.raises(ConfigError, match=words):
        OrderedConsumer({"group.id": "g", **config}, ["orders"], print, **options)
