import * as router from './sdk/wasm-router.js';

const { emit, log } = router;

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

const buffer = new Uint8Array(1);

const actions = {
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
  partitions: (record) => emit({ json: router.partitionCount(record.text()) }),
  schemas: (record) => {
    const { byId, latest, register } = router.schemas;
    const { id, format, text, references } = byId(register('s', 'AVRO', latest(record.text()).text));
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

export const onCommit = (offsets) => offsets.forEach((position) => log.info(`committed ${place(position)}`));

export const close = () => log.info('closed');
