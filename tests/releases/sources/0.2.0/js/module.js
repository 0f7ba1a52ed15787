import { fail } from './helper.js';
import * as router from './sdk/wasm-router.js';

const { emit, log, state, tables } = router;

state.declare();

export function configure({ greeting }) {
  if (greeting === 'goodbye') throw new Error('no goodbyes');
  log.info(`configured with ${greeting}`);
}

export const onConsume = (record) => emit({ addHeaders: { consumed: record.topic } });

function describe({ topic, partition, offset, timestamp, key, value, headers }) {
  const length = (data) => data?.length ?? -1;
  const named = headers.map((header) => `${header.name}:${length(header.value)}`);
  return [topic, partition, offset, timestamp ?? -1, length(key), length(value), ...named].join(' ');
}

function describeField(record, path) {
  const [value, raw] = [record.field(path), record.rawField(path)];
  if (value === undefined || value === null) return value === null ? 'null' : 'missing';
  if (typeof value === 'string') return `text ${value}`;
  if (typeof value === 'bigint' || Number.isInteger(value)) return `one less than ${BigInt(value) + 1n}`;
  if (typeof value === 'number') return `${value * 4} quarters as ${raw}`;
  return typeof value === 'boolean' ? `true or false ${value}` : `json ${raw}`;
}

let kept;

function recall(record) {
  const own = record.field('a');
  record.value = new TextEncoder().encode('{"a":3}');
  return emit({ value: `${kept.field('a')}${own}${record.field('a')}` });
}

export function onBatch(records) {
  const keys = records.filter((record) => record.header('prefetch')).map((record) => record.key);
  if (keys.length === 0) return;
  state.prefetch(keys);
  tables.prefetch('names', keys);
}

function swap(record) {
  const before = state.get(record.key);
  if (record.isTombstone) state.remove(record.key);
  else state.put(record.key, record.value, record.header('briefly') ? 60_000 : undefined);
  if (!record.isTombstone && record.text() === 'fail') throw new Error('broken on purpose');
  return emit({ value: before, timestamp: state.time() });
}

const buffer = new Uint8Array(1);

const actions = {
  swap,
  recall,
  remember(record) {
    kept = record;
    return router.KEEP;
  },
  field: (record) => emit({ value: describeField(record, record.header('path')) }),
  'field-at': (record) => emit({ value: describeField(record, record.header('path').split('/')) }),
  spread: (record) => emit({ json: { ...record, value: record instanceof router.Record, key: Object.keys(record).length } }),
  plain: (record) => {
    const derived = Object.assign(Object.create(record), { value: null });
    const twin = Object.assign(Object.create(Object.getPrototypeOf(record)), record);
    const seen = [derived.value, record.text(), twin.text(), globalThis.structuredClone(record).topic, record.field('0')];
    record.value[1] += 1;
    seen.push(record.field('0'));
    delete record.value;
    return emit({ json: [...seen, Object.keys(Object.freeze(record)).length, record.header('do')] });
  },
  helper: fail,
  lookup: (record) => emit({ value: tables.lookup(record.text(), record.key) }),
  'table-settings': (record) => emit({ json: tables.settings(record.text()) }),
  discard: () => router.DISCARD,
  forward: () => router.forward('elsewhere'),
  'dead-letter': () => router.deadLetter('unwanted'),
  fail() {
    throw new Error('broken on purpose ✗');
  },
  nothing: () => emit(),
  describe: (record) => emit({ value: describe(record) }),
  reverse: ({ value }) => emit({ key: value, value: value.toReversed() }),
  now: () => emit({ json: router.now() }),
  'language-clock': () => emit({ json: Math.floor(Date.now() / 1000) }),
  explain: (record) => {
    router.explain(record.text());
    return emit({});
  },
  partitions: (record) => emit({ json: router.partitionCount(record.text()) }),
  schemas: (record) => {
    const { byGuid, byId, latest, register } = router.schemas;
    const { id } = byGuid('0a1b2c3d-0000-4000-8000-00000000beef');
    const { format, text, references } = byId(register('s', 'AVRO', latest(record.text()).text));
    return emit({ value: [id, format, text, ...references[0]].join(' ') });
  },
  split: () =>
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
    ),
  'return-nothing': () => undefined,
  'wrong-type': () => emit({ value: { a: 1 } }),
  misspelt: () => emit({ vaule: 'x' }),
  'missing-field': (record) => emit({ json: record.json().absent }),
  'flat-headers': () => emit({ headers: ['ab', 'cd'] }),
  reuse: (record) => emit({ value: buffer.fill(record.value[0]), headers: new Map([['h', buffer]]) }),
  promise: async () => router.KEEP,
  add: (record) => emit({ json: record.offset + 1 }),
};

export const route = (record) => (actions[record.header('do')] ?? (() => router.KEEP))(record);

export const onSend = (record) => emit({ addHeaders: [['sent', record.destination ?? 'nowhere']] });

const place = ({ topic, partition, offset }) => `${topic}/${partition}/${offset}`;

export function onAcknowledgement(acknowledgements) {
  for (const it of acknowledgements) {
    console.log(`acknowledged ${place(it.source)} as ${place(it)} with ${it.keySize}+${it.valueSize} bytes`);
    router.count('acknowledged', 1, { topic: it.topic });
  }
}

export function onCommit(offsets) {
  if (offsets.some((position) => position.topic === 'unlucky')) fail();
  offsets.forEach((position) => log.info(`committed ${place(position)}`));
}

export const close = () => log.info('closed');
