// The contract's packed bytes, in both directions.

/** Reads the contract's `bytes`, one after another. */
export class Reader {
  /** @param {Uint8Array} data */
  constructor(data) {
    // The bindings' arrays are from another realm, so `instanceof` would not know them.
    this.data = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    this.view = new DataView(data.buffer, data.byteOffset, data.byteLength);
    this.at = 0;
  }

  int32() {
    this.at += 4;
    return this.view.getInt32(this.at - 4, true);
  }

  /** As a number, which holds any real offset or time, and mixes with the user's own. */
  int64() {
    return (this.int32() >>> 0) + this.int32() * 2 ** 32;
  }

  bytes() {
    const length = this.int32();
    if (length < 0) return null;
    this.at += length;
    return this.data.subarray(this.at - length, this.at);
  }

  skipBytes() {
    const length = this.view.getInt32(this.at, true);
    this.at += length > 0 ? 4 + length : 4;
    return this;
  }

  /**
   * Steps over bytes that are not null, and returns whether they are these.
   * @param {Uint8Array} wanted
   */
  takeBytesEqualTo(wanted) {
    const length = this.int32();
    const { data, at } = this;
    this.at += length;
    if (length !== wanted.length) return false;
    for (let index = 0; index < length; index++) if (data[at + index] !== wanted[index]) return false;
    return true;
  }
}

/** Writes them. */
export class Writer {
  data = new Uint8Array(256);
  at = 0;

  /** @param {number} length */
  #take(length) {
    if (this.at + length > this.data.length) {
      const grown = new Uint8Array(2 * (this.at + length));
      grown.set(this.data);
      this.data = grown;
    }
    this.at += length;
    return this.at - length;
  }

  /** @param {number} number */
  int32(number) {
    const at = this.#take(4);
    for (let byte = 0; byte < 4; byte++) this.data[at + byte] = number >> (8 * byte);
  }

  /** @param {number} number Any that is too large to be exact stands for the largest. */
  int64(number) {
    const isExact = number <= Number.MAX_SAFE_INTEGER;
    this.int32(isExact ? number % 2 ** 32 : -1);
    this.int32(isExact ? Math.floor(number / 2 ** 32) : 2 ** 31 - 1);
  }

  /** @param {Uint8Array | null} bytes */
  bytes(bytes) {
    this.int32(bytes?.length ?? -1);
    const at = this.#take(bytes?.length ?? 0);
    if (bytes) this.data.set(bytes, at);
  }

  written() {
    return this.data.slice(0, this.at);
  }
}
