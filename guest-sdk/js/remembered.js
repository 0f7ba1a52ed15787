// What the batch in hand has read of the tables and the state, and what it has written. The writes go to the router
// together, when the batch is done.

import { getMany, times, writeMany } from 'router:guest/state@1.1.0';
import { lookupMany } from 'router:guest/tables@1.1.0';
import { Reader, Writer } from './packing.js';

/** @typedef {{ expires: number, value: Uint8Array | null }} Entry */

/**
 * A `Map` tells arrays apart by their identity.
 * @param {Uint8Array} key
 */
const nameOf = (key) => key.join();

/** @param {Uint8Array[]} keys */
function pack(keys) {
  const writer = new Writer();
  keys.forEach((key) => writer.bytes(key));
  return writer.written();
}

export class Remembered {
  record = 0;
  /** @type {Map<string, Uint8Array | null>} */
  #values = new Map();
  /** @type {BigInt64Array | undefined} */
  #times;
  /** @type {Map<string, Entry>} */
  #entries = new Map();
  #writes = new Writer();
  /** The last record that wrote, and where its writes begin. */
  #lastWriter = { record: -1, at: 0 };

  /**
   * @param {string} table
   * @param {Uint8Array[]} keys
   */
  prefetchValues(table, keys) {
    const reader = new Reader(lookupMany(table, pack(keys)));
    for (let index = 0; reader.at < reader.data.length; index++) {
      const [name, value] = [`${nameOf(keys[index])} ${table}`, reader.bytes()];
      if (!this.#values.has(name)) this.#values.set(name, value);
    }
  }

  /**
   * @param {string} table
   * @param {Uint8Array} key
   */
  lookup(table, key) {
    const name = `${nameOf(key)} ${table}`;
    if (!this.#values.has(name)) this.prefetchValues(table, [key]);
    return this.#values.get(name)?.slice() ?? null;
  }

  time() {
    this.#times ??= times();
    return Number(this.#times[this.record]);
  }

  /** @param {Uint8Array[]} keys */
  prefetchEntries(keys) {
    const reader = new Reader(getMany(pack(keys)));
    for (let index = 0; reader.at < reader.data.length; index++) {
      const [name, entry] = [nameOf(keys[index]), { expires: reader.int64(), value: reader.bytes() }];
      if (!this.#entries.has(name)) this.#entries.set(name, entry);
    }
  }

  /** @param {Uint8Array} key */
  get(key) {
    const name = nameOf(key);
    if (!this.#entries.has(name)) this.prefetchEntries([key]);
    const entry = this.#entries.get(name);
    return entry?.value && this.time() < entry.expires ? entry.value.slice() : null;
  }

  /**
   * @param {Uint8Array} key
   * @param {Uint8Array | null} value
   * @param {number} lifetime
   */
  write(key, value, lifetime) {
    const [writes, expires] = [this.#writes, this.time() + lifetime];
    if (this.#lastWriter.record !== this.record) this.#lastWriter = { record: this.record, at: writes.at };
    writes.int32(this.record);
    writes.int64(expires);
    writes.bytes(key);
    writes.bytes(value);
    this.#entries.set(nameOf(key), { expires, value: value?.slice() ?? null });
  }

  takeBackRecord() {
    if (this.#lastWriter.record !== this.record) return;
    this.#writes.at = this.#lastWriter.at;
    this.handOver();
  }

  handOver() {
    if (this.#writes.at > 0) writeMany(this.#writes.written());
    [this.#writes.at, this.#lastWriter.record] = [0, -1];
    this.#entries.clear();
  }
}
