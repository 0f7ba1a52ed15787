// Write wasm-router modules in JavaScript or TypeScript.
//
// A module is a file `module.js` or `module.ts` that exports any of `configure(config)`, `onConsume(record)`,
// `route(record)`, `onSend(record)`, `onAcknowledgement(acknowledgements)`, `onCommit(offsets)` and
// `close()`. The three that take a record return a verdict. What a hook throws fails that record.
// `onBatch(records)` sees a batch before them, to prefetch for it.

import { findWithoutRouter, namesOf, valueOf } from './fields.js';

/** @typedef {string | ReadonlyArray<string | number>} Path Names and array indexes, joined by dots or in a list. */
/** @typedef {string | Uint8Array} Data Text is written as UTF-8. */
/** @typedef {{ [name: string]: Data | null } | Iterable<[string, Data | null]>} Headers */
/** @typedef {Data | number | bigint} Key A whole number stands for its digits. */
/** @typedef {{ name: string, value: Uint8Array | null }} Header */
/** @typedef {{ topic: string, partition: number, offset: number }} Position */

/**
 * A schema from the registry, with the name and the text of each that it refers to, dependencies first.
 * @typedef {{ id: number, format: string, text: string, references: Array<[string, string]> }} Schema
 */

/**
 * The final outcome of one copy.
 * @typedef {object} Acknowledgement
 * @property {Position} source
 * @property {string} topic
 * @property {number | null} partition
 * @property {number | null} offset
 * @property {number | null} timestamp
 * @property {number | null} keySize
 * @property {number | null} valueSize
 * @property {string | null} error Why it was not written.
 */

/**
 * The changes to one copy. What is not named stays byte for byte.
 * @typedef {object} Copy
 * @property {string} [topic]
 * @property {Data | null} [key]
 * @property {Data | null} [value] `null` makes a tombstone.
 * @property {unknown} [json] Sets the value to this, as JSON.
 * @property {number} [timestamp] Milliseconds since the Unix epoch.
 * @property {number | 'any'} [partition]
 * @property {Data} [partitionBy] Chooses the partition by the hash of these bytes, which are not sent.
 * @property {Headers} [headers] Replaces those of the same names.
 * @property {Headers} [addHeaders]
 * @property {string[]} [removeHeaders]
 */

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/**
 * The bindings would turn anything but bytes into empty bytes, without a word.
 * @param {Data} data
 * @param {string} what
 */
function toBytes(data, what) {
  if (typeof data === 'string') return encoder.encode(data);
  if (data instanceof Uint8Array) return data;
  throw new TypeError(`${what} must be a string or a Uint8Array, not ${typeof data}`);
}

/**
 * @param {string} text
 * @param {string} what
 */
function toText(text, what) {
  if (typeof text !== 'string') throw new TypeError(`${what} must be a string, not ${typeof text}`);
  return text.toWellFormed();
}

/**
 * @param {number} number
 * @param {string} what
 */
function toWhole(number, what, most = Number.MAX_SAFE_INTEGER) {
  if (Number.isInteger(number) && number >= 0 && number <= most) return number;
  throw new RangeError(`${what} must be a whole number from 0 to ${most}`);
}

/** @param {Key} key */
function toKey(key) {
  if (typeof key === 'number' && !Number.isSafeInteger(key)) throw new RangeError('a key that is a number must be whole');
  return toBytes(typeof key === 'number' || typeof key === 'bigint' ? String(key) : key, 'a key');
}

/**
 * @param {Headers} headers
 * @returns {Header[]}
 */
function toHeaders(headers) {
  const pairs = Symbol.iterator in Object(headers) ? [...Object(headers)] : Object.entries(headers);
  if (typeof headers !== 'object' || !pairs.every((pair) => Array.isArray(pair) && pair.length === 2)) {
    throw new TypeError('headers must be an object, a Map, or a list of [name, value]');
  }
  return pairs.map(([name, value]) => ({
    name: toText(name, "a header's name"),
    value: value === null ? null : toBytes(value, "a header's value"),
  }));
}

/** One record, with the changes that earlier hooks made. Only a verdict changes it further. */
export class Record {
  /** @type {Header[] | (() => Header[])} */
  #headers;

  /**
   * Makes a record, as for a test. A value of `null` is a tombstone.
   * @param {Data | null} value
   * @param {{ key?: Data | null, headers?: Headers | (() => Header[]), topic?: string, partition?: number,
   *   offset?: number, timestamp?: number | null, destination?: string | null,
   *   destinationPartition?: number | null }} [rest]
   */
  constructor(value, rest = {}) {
    /** @type {Uint8Array | null} */
    this.value = value === null ? null : toBytes(value, 'a value');
    /** @type {Uint8Array | null} */
    this.key = rest.key === undefined || rest.key === null ? null : toBytes(rest.key, 'a key');
    this.#headers = typeof rest.headers === 'function' ? rest.headers : toHeaders(rest.headers ?? []);
    /** The topic that it was read from. */
    this.topic = rest.topic ?? 'test';
    this.partition = rest.partition ?? 0;
    this.offset = rest.offset ?? 0;
    /** Milliseconds since the Unix epoch. */
    this.timestamp = rest.timestamp ?? null;
    /** The topic that it is headed for so far. */
    this.destination = rest.destination ?? null;
    this.destinationPartition = rest.destinationPartition ?? null;
  }

  get isTombstone() {
    return this.value === null;
  }

  /** The value as text. Throws on a tombstone, and on bytes that are not UTF-8. */
  text() {
    if (this.value === null) throw new Error('the record is a tombstone, so it has no value; check isTombstone first');
    return decoder.decode(this.value);
  }

  /** Whole numbers above 2^53 lose digits, as always in JavaScript. */
  json() {
    return JSON.parse(this.text());
  }

  /**
   * One field of a JSON value, such as `items.0.price`, or `undefined` if it is missing. It is far faster than `json`.
   * Malformed JSON throws, wherever in the value it is. A tombstone has no fields. A field that is a whole number
   * of 2^53 or more is a `bigint`.
   * @param {Path} path
   * @returns {any}
   */
  field(path) {
    const raw = this.rawField(path);
    return raw === undefined ? undefined : valueOf(raw);
  }

  /**
   * A field's JSON text, exactly as written.
   * @param {Path} path
   * @returns {string | undefined}
   */
  rawField(path) {
    return this.value === null ? undefined : router.find(this.value, namesOf(path));
  }

  keyText() {
    return this.key === null ? null : decoder.decode(this.key);
  }

  /** In their order. Names can repeat. */
  get headers() {
    if (typeof this.#headers === 'function') this.#headers = this.#headers();
    return this.#headers;
  }

  /**
   * The text of the last header with this name.
   * @param {string} name
   */
  header(name) {
    const value = this.headers.findLast((header) => header.name === name)?.value;
    return value ? decoder.decode(value) : null;
  }
}

/** What a hook decides. Use the constants and the functions below to make one. */
export class Verdict {
  /**
   * @param {string} tag
   * @param {unknown} [val]
   */
  constructor(tag, val) {
    this.tag = tag;
    this.val = val;
  }
}

export const KEEP = new Verdict('keep');
export const DISCARD = new Verdict('discard');

/**
 * Carry on unchanged, headed for this topic.
 * @param {string} topic
 */
export function forward(topic) {
  return new Verdict('forward', toText(topic, 'a topic'));
}

/**
 * Write the record as it was read to the dead-letter topic.
 * @param {string} reason
 */
export function deadLetter(reason) {
  return new Verdict('dead-letter', toText(reason, 'a reason'));
}

/**
 * Carry on as these copies, in this order.
 * @param {Copy[]} copies
 */
export function emit(...copies) {
  return new Verdict('emit', copies.map(toEdits));
}

/** @param {Copy} copy */
function toEdits(copy) {
  if (typeof copy !== 'object' || copy === null || Array.isArray(copy)) {
    throw new TypeError('emit takes one object for each copy; spread a list, as in emit(...copies)');
  }
  const { topic, key, value, json, timestamp, partition, partitionBy, headers, addHeaders, removeHeaders, ...other } = copy;
  const [unknown] = Object.keys(other);
  // Left out, the field that was meant to replace the value would let the whole value through.
  for (const name of /** @type {const} */ (['value', 'json', 'key'])) {
    if (name in copy && copy[name] === undefined) throw new TypeError(`a copy's ${name} is undefined`);
  }
  if (unknown !== undefined) throw new TypeError(`a copy has no property ${unknown}`);

  /** @type {Array<{ tag: string, val?: unknown }>} */
  const edits = [];
  // Bytes are sent after the whole batch, by when a hook may have reused its buffer.
  /** @type {(tag: string, val?: unknown) => void} */
  const add = (tag, val) => void edits.push({ tag, val: val instanceof Uint8Array ? new Uint8Array(val) : val });
  if (topic !== undefined) add('topic', toText(topic, 'a topic'));
  if (key === null) add('clear-key');
  else if (key !== undefined) add('key', toBytes(key, 'a key'));
  if (json !== undefined) add('value', toBytes(JSON.stringify(json), 'json'));
  else if (value === null) add('clear-value');
  else if (value !== undefined) add('value', toBytes(value, 'a value (for an object, use json)'));
  if (timestamp !== undefined) add('timestamp', BigInt(toWhole(timestamp, 'a timestamp')));
  if (partitionBy !== undefined) add('partition-by', toBytes(partitionBy, 'partitionBy'));
  if (partition === 'any') add('any-partition');
  else if (partition !== undefined) add('partition', toWhole(partition, 'a partition', 2 ** 31 - 1));
  const replaced = toHeaders(headers ?? []);
  for (const name of [removeHeaders ?? [], replaced.map((header) => header.name)].flat()) {
    add('remove-header', toText(name, "a header's name"));
  }
  for (const { name, value } of [...replaced, ...toHeaders(addHeaders ?? [])]) {
    add('add-header', { name, value: value ? new Uint8Array(value) : undefined });
  }
  return edits;
}

/**
 * Stands in for the router, which is not there in a unit test, nor while the module's top level runs
 * at build time. `component.js` replaces it before `configure`.
 * @internal
 */
export const router = {
  /** @type {string[]} */
  declared: [],
  /** @type {(level: 'debug' | 'info' | 'warn' | 'error', text: string) => void} */
  log: (_level, text) => console.error(text),
  /** @type {(name: string, labels: Array<[string, string]>, amount: bigint) => void} */
  count: () => {},
  /** @type {(text: string) => void} */
  explain: () => {},
  now: () => BigInt(Date.now()),
  find: findWithoutRouter,
  /** @type {(topic: string) => void} */
  declareTopic: (topic) => void router.declared.push(topic),
  /** @type {(topic: string) => number} */
  partitionCount: () => needsRouter('partitionCount'),
  /** @type {(id: number) => Schema} */
  byId: () => needsRouter('schemas'),
  /** @type {(guid: string) => Schema} */
  byGuid: () => needsRouter('schemas'),
  /** @type {(subject: string) => Schema} */
  latest: () => needsRouter('schemas'),
  /** @type {(subject: string, format: string, text: string) => number} */
  register: () => needsRouter('schemas'),
  /** @type {(table: string) => string} */
  settings: () => needsRouter('a table'),
  /** @type {(table: string, key: Uint8Array) => Uint8Array | null} */
  lookup: () => needsRouter('a table'),
  /** @type {(table: string, keys: Uint8Array[]) => void} */
  prefetch: () => needsRouter('a table'),
  usesState: false,
  declareState: () => void (router.usesState = true),
  /** @type {() => import('./remembered.js').Remembered} */
  remembered: () => needsRouter('the state'),
};

/** @type {(name: string) => never} */
const needsRouter = (name) => {
  throw new Error(`${name} needs the router; call it from configure or from a hook`);
};

/** @type {(level: 'debug' | 'info' | 'warn' | 'error') => (message: unknown) => void} */
const logAt = (level) => (message) => router.log(level, String(message).toWellFormed());

export const log = { debug: logAt('debug'), info: logAt('info'), warn: logAt('warn'), error: logAt('error') };

/**
 * Adds to a counter that is published with the router's metrics.
 * @param {string} name
 * @param {{ [label: string]: unknown }} [labels]
 */
export function count(name, amount = 1, labels = {}) {
  /** @type {Array<[string, string]>} */
  const pairs = Object.entries(labels).map(([label, value]) => [label.toWellFormed(), String(value).toWellFormed()]);
  router.count(toText(name, "a counter's name"), pairs, BigInt(toWhole(amount, 'an amount')));
}

/**
 * Adds a line to what `router explain` shows for this record. In any other command it does nothing.
 * @param {string} text
 */
export function explain(text) {
  router.explain(toText(text, 'an explanation'));
}

/** Milliseconds since the Unix epoch. */
export function now() {
  return Number(router.now());
}

/**
 * Names a topic that the module will send to, so that the router checks it at start.
 * @param {string} topic
 */
export function declareTopic(topic) {
  router.declareTopic(toText(topic, 'a topic'));
}

/** @param {string} topic */
export function partitionCount(topic) {
  return router.partitionCount(toText(topic, 'a topic'));
}

/** The schema registry. The router caches answers and waits out outages, so what these throw is final. */
export const schemas = {
  /** @type {(id: number) => Schema} */
  byId: (id) => router.byId(toWhole(id, "a schema's id")),
  /** @type {(guid: string) => Schema} */
  byGuid: (guid) => router.byGuid(toText(guid, 'a GUID')),
  /** @type {(subject: string) => Schema} */
  latest: (subject) => router.latest(toText(subject, 'a subject')),
  /** @type {(subject: string, format: 'AVRO' | 'JSON' | 'PROTOBUF', text: string) => number} */
  register: (subject, format, text) =>
    router.register(toText(subject, 'a subject'), toText(format, 'a format'), toText(text, 'a schema')),
};

/** The config's `tables`: the latest value of each key of a topic or a file. */
export const tables = {
  /**
   * Its `format`, and its `proto` if it has one. From `configure`, this checks that there is such a table.
   * @type {(table: string) => { format: string, proto?: object }}
   */
  settings: (table) => JSON.parse(router.settings(toText(table, "a table's name"))),
  /**
   * `null` if the table has no such key. Within one batch, a key keeps its value.
   * @type {(table: string, key: Key) => Uint8Array | null}
   */
  lookup: (table, key) => router.lookup(toText(table, "a table's name"), toKey(key)),
  /**
   * Asks for many keys at once, from `onBatch`. A `lookup` of one then stays in the module.
   * @type {(table: string, keys: Iterable<Key>) => void}
   */
  prefetch: (table, keys) => router.prefetch(toText(table, "a table's name"), Array.from(keys, toKey)),
};

/**
 * The module's own map of bytes to bytes, one for each source partition. It outlasts reloads and restarts.
 * What a hook writes is taken back if it throws on that record.
 */
export const state = {
  /**
   * Call it at the top of the module or from `configure`, and the rest from `onConsume`, `route` or `onSend`.
   * @type {() => void}
   */
  declare: () => router.declareState(),
  /**
   * The time by which entries expire: the partition's highest timestamp so far.
   * @type {() => number}
   */
  time: () => router.remembered().time(),
  /** @type {(key: Key) => Uint8Array | null} */
  get: (key) => router.remembered().get(toKey(key)),
  /**
   * With a `lifetime`, the entry expires that many milliseconds after `time()`.
   * @type {(key: Key, value: Data, lifetime?: number) => void}
   */
  put(key, value, lifetime) {
    const milliseconds = lifetime === undefined ? Infinity : toWhole(lifetime, 'a lifetime');
    router.remembered().write(toKey(key), toBytes(value, 'a value'), milliseconds);
  },
  /** @type {(key: Key) => void} */
  remove: (key) => router.remembered().write(toKey(key), null, Infinity),
  /**
   * Asks for many keys at once, from `onBatch`. A `get` of one then stays in the module.
   * @type {(keys: Iterable<Key>) => void}
   */
  prefetch: (keys) => router.remembered().prefetchEntries(Array.from(keys, toKey)),
};
