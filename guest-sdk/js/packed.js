// The records of the contract's `batch`. Each unpacks a part only when a hook reads it.
//
// The engine only interprets, so a call or a private field here is a good part of what a record costs.

import { findMany } from 'router:guest/fields@1.1.0';
import { batchLayout } from 'router:guest/host@1.1.0';
import { namesOf, valueOf } from './fields.js';
import { Reader } from './packing.js';
import { Record } from './wasm-router.js';

/** @typedef {{ topic: string, partition: number, destinations: string[], count: number, data: Uint8Array }} Packed */
/** @typedef {import('./fields.js').Path} Path */
/** @typedef {{ first: number, raws: string[] }} Answers */

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/** Where each part begins in a message. */
const [TIMESTAMP, DESTINATION, DESTINATION_PARTITION, KEY] = [8, 16, 20, 24];

export class Batch {
  /** The router can be asked about it only while it is in hand. */
  isInHand = true;
  /** @type {Map<string, Answers>} */
  byDottedPath = new Map();
  /** @type {Map<string, Answers>} */
  byListedPath = new Map();
  /** @type {Map<string, Uint8Array>} */
  headerNames = new Map();

  /** @param {Packed} packed */
  constructor({ topic, partition, destinations, data }) {
    this.topic = topic;
    this.partition = partition;
    this.destinations = destinations;
    this.reader = new Reader(data);
    /** For each record, where it begins and the length of its value. */
    this.layout = new Int32Array(new Uint8Array(batchLayout()).buffer);
  }

  /**
   * @param {number} index
   * @param {number} part
   */
  at(index, part) {
    this.reader.at = this.layout[2 * index] + part;
    return this.reader;
  }

  /** @param {number} index */
  atValue(index) {
    return this.at(index, KEY).skipBytes();
  }

  /**
   * Leaves the reader at the first header, and returns where the last ends.
   * @param {number} index
   */
  enterHeaders(index) {
    return this.atValue(index).skipBytes().int32() + this.reader.at;
  }

  /** @param {number} index */
  headers(index) {
    const headers = [];
    for (const end = this.enterHeaders(index); this.reader.at < end; ) {
      headers.push({ name: decoder.decode(this.reader.bytes() ?? undefined), value: this.reader.bytes() });
    }
    return headers;
  }

  /**
   * @param {number} index
   * @param {string} name
   */
  header(index, name) {
    let wanted = this.headerNames.get(name);
    if (!wanted) this.headerNames.set(name, (wanted = encoder.encode(name)));
    let found = null;
    for (const end = this.enterHeaders(index), { reader } = this; reader.at < end; ) {
      if (reader.takeBytesEqualTo(wanted)) found = reader.bytes();
      else reader.skipBytes();
    }
    return found && decoder.decode(found);
  }

  /**
   * @param {Path} path
   * @param {number} index
   */
  answer(path, index) {
    const isDotted = typeof path === 'string';
    const known = isDotted ? this.byDottedPath : this.byListedPath;
    const name = isDotted ? path : JSON.stringify(path);
    const answers = known.get(name);
    const raw = answers?.raws[index - answers.first];
    if (raw !== undefined) return raw;
    const raws = findMany(namesOf(path), index).split('\0');
    known.set(name, { first: index, raws });
    return raws[0];
  }

  close() {
    this.isInHand = false;
    [this.byDottedPath, this.byListedPath, this.headerNames].forEach((known) => known.clear());
  }
}

/** @param {number} number */
const unlessNone = (number) => (number === -1 ? null : number);

/** @type {{ [name: string]: (batch: Batch, index: number) => unknown }} */
const PARTS = {
  value: (batch, index) => batch.atValue(index).bytes(),
  key: (batch, index) => batch.at(index, KEY).bytes(),
  topic: (batch) => batch.topic,
  partition: (batch) => batch.partition,
  offset: (batch, index) => batch.at(index, 0).int64(),
  timestamp: (batch, index) => unlessNone(batch.at(index, TIMESTAMP).int64()),
  destination: (batch, index) => batch.destinations[batch.at(index, DESTINATION).int32()] ?? null,
  destinationPartition: (batch, index) => unlessNone(batch.at(index, DESTINATION_PARTITION).int32()),
};

/**
 * What a record knows: its place, and the parts that have been read. A hook may have changed those in place.
 * @typedef {{ batch: Batch, index: number, parts?: { [name: string]: any } }} Inside
 */

/** @typedef {Record & { _inside: Inside }} PackedRecord */

/** @type {ThisType<PackedRecord> & Partial<Record>} */
const methods = {
  get isTombstone() {
    const inside = this._inside;
    return inside.batch.layout[2 * inside.index + 1] < 0;
  },

  field(path) {
    const inside = this._inside;
    const answers = inside.batch.byDottedPath.get(/** @type {string} */ (path));
    const known = answers?.raws[inside.index - answers.first];
    if (known && known[0] === '"' && !inside.parts?.value) return JSON.parse(known);
    const raw = this.rawField(path);
    return raw === undefined ? undefined : valueOf(raw);
  },

  rawField(path) {
    const { batch, index, parts } = this._inside;
    if (!batch.isInHand || parts?.value) return Record.prototype.rawField.call(this, path);
    const raw = batch.answer(path, index);
    if (raw[0] === '!') throw new Error(raw.slice(1));
    return raw || undefined;
  },

  get headers() {
    const inside = this._inside;
    return ((inside.parts ??= {}).headers ??= inside.batch.headers(inside.index));
  },

  header(name) {
    const { batch, index, parts } = this._inside;
    return parts?.headers || typeof name !== 'string' ? Record.prototype.header.call(this, name) : batch.header(index, name);
  },
};

const AS_ASSIGNED = { writable: true, enumerable: true, configurable: true };

const prototype = Object.create(Record.prototype);
for (const [name, descriptor] of Object.entries(Object.getOwnPropertyDescriptors(methods))) {
  Object.defineProperty(prototype, name, { ...descriptor, enumerable: false });
}
for (const [name, read] of Object.entries(PARTS)) {
  Object.defineProperty(prototype, name, {
    configurable: true,
    enumerable: true,
    get() {
      const inside = this._inside;
      const parts = (inside.parts ??= {});
      return name in parts ? parts[name] : (parts[name] = read(inside.batch, inside.index));
    },
    set(value) {
      Object.defineProperty(this, name, { value, ...AS_ASSIGNED });
    },
  });
}

/**
 * Turns a record that a hook changes into a plain one.
 * @param {PackedRecord} target
 */
function unpacked(target) {
  if (!target._inside) return target;
  for (const name of Object.keys(PARTS)) {
    Object.defineProperty(target, name, { value: Reflect.get(target, name), ...AS_ASSIGNED });
  }
  Object.defineProperty(target, 'headers', { value: target.headers, configurable: true });
  Reflect.deleteProperty(target, '_inside');
  return Object.setPrototypeOf(target, Record.prototype);
}

/**
 * The parts are the prototype's getters. This makes them behave as a plain record's own, as in a spread.
 * @type {ProxyHandler<PackedRecord>}
 */
const AS_OWN = {
  ownKeys: (target) => (target._inside ? Object.keys(PARTS) : Reflect.ownKeys(target)),
  getOwnPropertyDescriptor: (target, name) =>
    Reflect.getOwnPropertyDescriptor(target._inside && Object.hasOwn(PARTS, name) ? prototype : target, name),
  getPrototypeOf: (target) => (target._inside ? Record.prototype : Reflect.getPrototypeOf(target)),
  setPrototypeOf: (target, other) => Reflect.setPrototypeOf(unpacked(target), other),
  defineProperty: (target, name, descriptor) => Reflect.defineProperty(unpacked(target), name, descriptor),
  deleteProperty: (target, name) => Reflect.deleteProperty(unpacked(target), name),
  preventExtensions: (target) => Reflect.preventExtensions(unpacked(target)),
};

// It refuses a proxy.
const { structuredClone } = globalThis;
globalThis.structuredClone = (value, options) => structuredClone(value instanceof Record ? { ...value } : value, options);

/**
 * @this {{ _inside: Inside }}
 * @param {Inside} inside
 */
function Target(inside) {
  this._inside = inside;
}
Target.prototype = prototype;

/**
 * @param {Batch} batch
 * @param {number} index
 * @returns {Record}
 */
export const recordOf = (batch, index) => new Proxy(new /** @type {any} */ (Target)({ batch, index }), AS_OWN);
