"""Writes and reads records on Kafka with Confluent's own serializers, for the tests.

confluent_peer.py write BROKERS REGISTRY TOPIC
confluent_peer.py read BROKERS REGISTRY TOPIC     stdout: one {"key", "value", "timestamp"} per line

Both take an order on stdin. It has a "format" (the default is AVRO), a "schema", its "references" by name and, to
write, "values". With "id_in_header", a header names the schema. For PROTOBUF it also has a "message", and values are
in Protobuf's own JSON. An Avro decimal is {"$decimal": TEXT}.
"""

import base64
import json
import sys
from decimal import Decimal

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.serialization import MessageField, SerializationContext


def registered(registry, topic, order, kind):
    references = []
    for name, schema in order.get("references", {}).items():
        registry.register_schema(f"{topic}.{name}", Schema(json.dumps(schema), kind))
        references.append(SchemaReference(name, f"{topic}.{name}", 1))
    return Schema(json.dumps(order["schema"]), kind, references)


# Each format imports its own libraries, because together they take seconds.
def avro(registry, topic, order, settings):
    from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer

    if "values" in order:
        return AvroSerializer(registry, registered(registry, topic, order, "AVRO"), conf=settings)
    return AvroDeserializer(registry)


def json_schema(registry, topic, order, settings):
    from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer

    if "values" in order:
        return JSONSerializer(registered(registry, topic, order, "JSON"), registry, conf=settings)
    return JSONDeserializer(None, schema_registry_client=registry)


def protobuf(registry, topic, order, settings):
    from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
    from google.protobuf import json_format, message_factory
    from protoc import compile_files

    pool = compile_files({"value.proto": order["schema"], **order.get("references", {})})
    value_type = message_factory.GetMessageClass(pool.FindMessageTypeByName(order["message"]))
    if "values" in order:
        serialize = ProtobufSerializer(value_type, registry, settings)
        return lambda value, context: serialize(json_format.ParseDict(value, value_type()), context)

    if f"{topic}-key" in registry.get_subjects():
        key_file = compile_files({"key.proto": registry.get_latest_version(f"{topic}-key").schema.schema_str})
        key_file = key_file.FindFileByName("key.proto")
        (key_type,) = map(message_factory.GetMessageClass, key_file.message_types_by_name.values())
    get_schema = registry.get_schema

    def get_serialized(*arguments, **options):
        """The client asks for a schema as a descriptor, and Apicurio answers with the text that it was given."""
        schema = get_schema(*arguments, **options)
        is_text = schema.schema_str.startswith("syntax")
        return Schema(base64.b64encode(key_file.serialized_pb).decode(), "PROTOBUF", []) if is_text else schema

    registry.get_schema = get_serialized

    def deserialize(framed, context):
        kind = key_type if context.field == MessageField.KEY else value_type
        message = ProtobufDeserializer(kind, schema_registry_client=registry)(framed, context)
        return json_format.MessageToDict(message, preserving_proto_field_name=True)

    return deserialize


def write(brokers, topic, order, serialize):
    producer = Producer({"bootstrap.servers": brokers})
    for value in order["values"]:
        context = SerializationContext(topic, MessageField.VALUE, [])
        framed = serialize(value, context)
        producer.produce(topic, value=framed, headers=context.headers, partition=0, timestamp=1_700_000_000_847)
    if producer.flush(60):
        sys.exit("some records were not written")


def read(brokers, topic, order, deserialize):
    settings = {"group.id": "peer", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer({"bootstrap.servers": brokers, **settings})
    unfinished = set(consumer.list_topics(topic, 60).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, partition, 0) for partition in unfinished])
    while unfinished:
        message = consumer.poll(60)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
            unfinished.discard(message.partition())
            continue
        key, value = (
            None if part is None else deserialize(part, SerializationContext(topic, field, message.headers()))
            for part, field in [(message.key(), MessageField.KEY), (message.value(), MessageField.VALUE)]
        )
        record = {"key": key, "value": value, "timestamp": message.timestamp()[1]}
        print(json.dumps(record, default=lambda decimal: {"$decimal": format(decimal, "f")}))


if __name__ == "__main__":
    command, brokers, url, topic = sys.argv[1:]
    order = json.load(sys.stdin, object_hook=lambda it: Decimal(it["$decimal"]) if "$decimal" in it else it)
    settings = {"schema.id.serializer": header_schema_id_serializer} if order.get("id_in_header") else None
    codec = {"AVRO": avro, "JSON": json_schema, "PROTOBUF": protobuf}[order.get("format", "AVRO")]
    {"write": write, "read": read}[command](
        brokers, topic, order, codec(SchemaRegistryClient({"url": url}), topic, order, settings)
    )
