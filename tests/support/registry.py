"""confluent-kafka's own Schema Registry serializers, on the mock registry that it ships."""

import json

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

MOCK = {"url": "mock://"}
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}
AVRO_KEY = {
    "type": "record",
    "name": "Key",
    "fields": [{"name": "region", "type": "string"}, {"name": "id", "type": "long"}],
}
JSON_KEY = {"title": "Key", "type": "object"}
_PROTO = """
name: "key.proto" package: "shop" syntax: "proto3"
enum_type { name: "Tier" value { name: "FREE" number: 0 } value { name: "GOLD" number: 1 } }
message_type {
  name: "Key"
  field { name: "region" number: 1 type: TYPE_STRING }
  field { name: "id" number: 2 type: TYPE_INT64 }
  field { name: "tier" number: 3 type: TYPE_ENUM type_name: ".shop.Tier" }
  field { name: "parent" number: 4 type: TYPE_MESSAGE type_name: ".shop.Key" }
  field { name: "past" number: 5 type: TYPE_ENUM type_name: ".shop.Tier" label: LABEL_REPEATED }
  field { name: "tiers" number: 6 type: TYPE_MESSAGE type_name: ".shop.Key.TiersEntry" label: LABEL_REPEATED }
  nested_type {
    name: "TiersEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_INT32 }
    field { name: "value" number: 2 type: TYPE_ENUM type_name: ".shop.Tier" }
  }
}
"""
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_PROTO, descriptor_pb2.FileDescriptorProto()))
ProtoKey = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("shop.Key"))


def client():
    return SchemaRegistryClient.new_client(MOCK)


def avro(schema="string", conf=None, **more):
    return AvroSerializer(client(), json.dumps(schema), conf=conf, **more)


def json_schema(schema=JSON_KEY, conf=None):
    return JSONSerializer(json.dumps(schema), client(), conf=conf)


def protobuf(conf=None):
    return ProtobufSerializer(ProtoKey, client(), conf)


def serialized(serializer, key, headers=None):
    return serializer(key, SerializationContext("orders", MessageField.KEY, headers))
