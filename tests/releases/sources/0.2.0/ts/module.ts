import * as router from './sdk/wasm-router.js';
import type { Acknowledgement, Path, Position, Record, Verdict } from './sdk/wasm-router.js';

const { emit, log, state, tables } = router;

// The bundle has no line for this, so an exception's line is right only if it is mapped back.
interface Config {
  greeting: string;
}

function fail(): never {
  throw new Error('broken on purpose ✗');
}

state.declare();

export function configure({ greeting }: Config) {
  if (greeting === 'goodbye') throw new Error('no goodbyes');
  log.info(`configured with ${greeting}`);
}

export const onConsume = (record: Record) => emit({ addHeaders: { consumed: record.topic } });

function describe({ topic, partition, offset, timestamp, key, value, headers }: Record) {
  const length = (data: Uint8Array | null) => data?.length ?? -1;
  const named = headers.map((header) => `${header.name}:${length(header.value)}`);
  return [topic, partition, offset, timestamp ?? -1, length(key), length(value), ...named].join(' ');
}

function describeField(record: Record, path: Path) {
  const value: unknown = record.field(path);
  switch (typeof value) {
    case 'undefined':
      return 'missing';
    case 'string':
      return `text ${value}`;
    case 'bigint':
      return `one less than ${value + 1n}`;
    case 'number':
      return Number.isInteger(value) ? `one less than ${value + 1}` : `${value * 4} quarters as ${record.rawField(path)}`;
    case 'boolean':
      return `true or false ${value}`;
  }
  return value === null ? 'null' : `json ${record.rawField(path)}`;
}

function swap(record: Record) {
  const [key, before] = [record.key!, state.get(record.key!)];
  if (record.value === null) state.remove(key);
  else state.put(key, record.value, record.header('briefly') ? 60_000 : undefined);
  if (!record.isTombstone && record.text() === 'fail') fail();
  return emit({ value: before, timestamp: state.time() });
}

function describeSchema(subject: string) {
  const { byGuid, byId, latest, register } = router.schemas;
  const { format, text, references } = byId(register('s', 'AVRO', latest(subject).text));
  return [byGuid('0a1b2c3d-0000-4000-8000-00000000beef').id, format, text, ...references[0]].join(' ');
}

const split = () =>
  emit(
    {
      topic: 'first',
      partition: 4,
      timestamp: 1_700_000_000_001,
      key: 'ключ',
      value: 'значение',
      removeHeaders: ['do', 'consumed'],
      headers: { h: '3', n: null },
    },
    { topic: 'hashed', partitionBy: 'mk-123456', key: null, value: null },
    { topic: 'spread', partition: 'any', key: '', value: new Uint8Array() },
  );

const actions: { [name: string]: (record: Record) => Verdict } = {
  swap,
  split,
  fail,
  field: (record) => emit({ value: describeField(record, record.header('path')!) }),
  'field-at': (record) => emit({ value: describeField(record, record.header('path')!.split('/')) }),
  lookup: (record) => emit({ value: tables.lookup(record.text(), record.key!) }),
  'table-settings': (record) => emit({ json: tables.settings(record.text()) }),
  discard: () => router.DISCARD,
  forward: () => router.forward('elsewhere'),
  'dead-letter': () => router.deadLetter('unwanted'),
  nothing: () => emit(),
  describe: (record) => emit({ value: describe(record) }),
  reverse: ({ value }) => emit({ key: value, value: value!.toReversed() }),
  now: () => emit({ json: router.now() }),
  'language-clock': () => emit({ json: Math.floor(Date.now() / 1000) }),
  explain: (record) => (router.explain(record.text()), router.KEEP),
  partitions: (record) => emit({ json: router.partitionCount(record.text()) }),
  schemas: (record) => emit({ value: describeSchema(record.text()) }),
};

export const route = (record: Record) => actions[record.header('do') ?? '']?.(record) ?? router.KEEP;

export const onSend = (record: Record) => emit({ addHeaders: [['sent', record.destination ?? 'nowhere']] });

const place = ({ topic, partition, offset }: Position | Acknowledgement) => `${topic}/${partition}/${offset}`;

export function onAcknowledgement(acknowledgements: Acknowledgement[]) {
  for (const it of acknowledgements) {
    console.log(`acknowledged ${place(it.source)} as ${place(it)} with ${it.keySize}+${it.valueSize} bytes`);
    router.count('acknowledged', 1, { topic: it.topic });
  }
}

export const onCommit = (offsets: Position[]) => offsets.forEach((it) => log.info(`committed ${place(it)}`));

export const close = () => log.info('closed');
