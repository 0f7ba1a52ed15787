"""Writes and reads Avro on Kafka with Confluent's own serializers, for the tests.

confluent_peer.py write BROKERS REGISTRY TOPIC    stdin: {"schema", "references", "values"}
confluent_peer.py read BROKERS REGISTRY TOPIC     stdout: one {"key", "value", "timestamp"} per line

A decimal is {"$decimal": TEXT}.
"""

import json
import sys
from decimal import Decimal

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


def write(brokers, registry, topic):
    order = json.load(sys.stdin, object_hook=lambda it: Decimal(it["$decimal"]) if "$decimal" in it else it)
    references = []
    for name, schema in order.get("references", {}).items():
        registry.register_schema(f"{topic}.{name}", Schema(json.dumps(schema), "AVRO"))
        references.append(SchemaReference(name, f"{topic}.{name}", 1))
    serialize = AvroSerializer(registry, Schema(json.dumps(order["schema"]), "AVRO", references))
    producer = Producer({"bootstrap.servers": brokers})
    for value in order["values"]:
        framed = serialize(value, SerializationContext(topic, MessageField.VALUE))
        producer.produce(topic, value=framed, partition=0, timestamp=1_700_000_000_847)
    if producer.flush(60):
        sys.exit("some records were not written")


def read(brokers, registry, topic):
    deserialize = AvroDeserializer(registry)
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
        key = deserialize(message.key(), SerializationContext(topic, MessageField.KEY))
        value = deserialize(message.value(), SerializationContext(topic, MessageField.VALUE))
        record = {"key": key, "value": value, "timestamp": message.timestamp()[1]}
        print(json.dumps(record, default=lambda decimal: {"$decimal": format(decimal, "f")}))


if __name__ == "__main__":
    command, brokers, url, topic = sys.argv[1:]
    {"write": write, "read": read}[command](brokers, SchemaRegistryClient({"url": url}), topic)
