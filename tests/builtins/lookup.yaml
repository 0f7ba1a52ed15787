tables:
  names: {topic: names, format: text}
  people: {topic: people, format: avro}
