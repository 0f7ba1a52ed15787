export type Path = string | ReadonlyArray<string | number>;
export type Data = string | Uint8Array;
export type Headers = {
    [name: string]: Data | null;
} | Iterable<[string, Data | null]>;
export type Key = Data | number | bigint;
export type Header = {
    name: string;
    value: Uint8Array | null;
};
export type Position = {
    topic: string;
    partition: number;
    offset: number;
};
export type Schema = {
    id: number;
    format: string;
    text: string;
    references: Array<[string, string]>;
};
export type Acknowledgement = {
    source: Position;
    topic: string;
    partition: number | null;
    offset: number | null;
    timestamp: number | null;
    keySize: number | null;
    valueSize: number | null;
    /**
     * Why it was not written.
     */
    error: string | null;
};
export type Copy = {
    topic?: string;
    key?: Data | null;
    /**
     * `null` makes a tombstone.
     */
    value?: Data | null;
    /**
     * Sets the value to this, as JSON.
     */
    json?: unknown;
    /**
     * Milliseconds since the Unix epoch.
     */
    timestamp?: number;
    partition?: number | 'any';
    /**
     * Chooses the partition by the hash of these bytes, which are not sent.
     */
    partitionBy?: Data;
    /**
     * Replaces those of the same names.
     */
    headers?: Headers;
    addHeaders?: Headers;
    removeHeaders?: string[];
};
/** One record, with the changes that earlier hooks made. Only a verdict changes it further. */
export declare class Record {
    #private;
    /** @type {Uint8Array | null} */
    value: Uint8Array | null;
    /** @type {Uint8Array | null} */
    key: Uint8Array | null;
    /** The topic that it was read from. */
    topic: string;
    partition: number;
    offset: number;
    /** Milliseconds since the Unix epoch. */
    timestamp: number | null;
    /** The topic that it is headed for so far. */
    destination: string | null;
    destinationPartition: number | null;
    /**
     * Makes a record, as for a test. A value of `null` is a tombstone.
     * @param {Data | null} value
     * @param {{ key?: Data | null, headers?: Headers | (() => Header[]), topic?: string, partition?: number,
     *   offset?: number, timestamp?: number | null, destination?: string | null,
     *   destinationPartition?: number | null }} [rest]
     */
    constructor(value: Data | null, rest?: {
        key?: Data | null;
        headers?: Headers | (() => Header[]);
        topic?: string;
        partition?: number;
        offset?: number;
        timestamp?: number | null;
        destination?: string | null;
        destinationPartition?: number | null;
    });
    get isTombstone(): boolean;
    /** The value as text. Throws on a tombstone, and on bytes that are not UTF-8. */
    text(): string;
    /** Whole numbers above 2^53 lose digits, as always in JavaScript. */
    json(): any;
    /**
     * One field of a JSON value, such as `items.0.price`, or `undefined` if it is missing. It is far faster than `json`.
     * Malformed JSON throws, wherever in the value it is. A tombstone has no fields. A field that is a whole number
     * of 2^53 or more is a `bigint`.
     * @param {Path} path
     * @returns {any}
     */
    field(path: Path): any;
    /**
     * A field's JSON text, exactly as written.
     * @param {Path} path
     * @returns {string | undefined}
     */
    rawField(path: Path): string | undefined;
    keyText(): string | null;
    /** In their order. Names can repeat. */
    get headers(): Header[];
    /**
     * The text of the last header with this name.
     * @param {string} name
     */
    header(name: string): string | null;
}
/** What a hook decides. Use the constants and the functions below to make one. */
export declare class Verdict {
    tag: string;
    val: unknown;
    /**
     * @param {string} tag
     * @param {unknown} [val]
     */
    constructor(tag: string, val?: unknown);
}
export declare const KEEP: Verdict;
export declare const DISCARD: Verdict;
/**
 * Carry on unchanged, headed for this topic.
 * @param {string} topic
 */
export declare function forward(topic: string): Verdict;
/**
 * Write the record as it was read to the dead-letter topic.
 * @param {string} reason
 */
export declare function deadLetter(reason: string): Verdict;
/**
 * Carry on as these copies, in this order.
 * @param {Copy[]} copies
 */
export declare function emit(...copies: Copy[]): Verdict;
export declare const log: {
    debug: (message: unknown) => void;
    info: (message: unknown) => void;
    warn: (message: unknown) => void;
    error: (message: unknown) => void;
};
/**
 * Adds to a counter that is published with the router's metrics.
 * @param {string} name
 * @param {{ [label: string]: unknown }} [labels]
 */
export declare function count(name: string, amount?: number, labels?: {
    [label: string]: unknown;
}): void;
/**
 * Adds a line to what `router explain` shows for this record. In any other command it does nothing.
 * @param {string} text
 */
export declare function explain(text: string): void;
/** Milliseconds since the Unix epoch. */
export declare function now(): number;
/**
 * Names a topic that the module will send to, so that the router checks it at start.
 * @param {string} topic
 */
export declare function declareTopic(topic: string): void;
/** @param {string} topic */
export declare function partitionCount(topic: string): number;
/** The schema registry. The router caches answers and waits out outages, so what these throw is final. */
export declare const schemas: {
    /** @type {(id: number) => Schema} */
    byId: (id: number) => Schema;
    /** @type {(guid: string) => Schema} */
    byGuid: (guid: string) => Schema;
    /** @type {(subject: string) => Schema} */
    latest: (subject: string) => Schema;
    /** @type {(subject: string, format: 'AVRO' | 'JSON' | 'PROTOBUF', text: string) => number} */
    register: (subject: string, format: 'AVRO' | 'JSON' | 'PROTOBUF', text: string) => number;
};
/** The config's `tables`: the latest value of each key of a topic or a file. */
export declare const tables: {
    /**
     * Its `format`, and its `proto` if it has one. From `configure`, this checks that there is such a table.
     * @type {(table: string) => { format: string, proto?: object }}
     */
    settings: (table: string) => {
        format: string;
        proto?: object;
    };
    /**
     * `null` if the table has no such key. Within one batch, a key keeps its value.
     * @type {(table: string, key: Key) => Uint8Array | null}
     */
    lookup: (table: string, key: Key) => Uint8Array | null;
    /**
     * Asks for many keys at once, from `onBatch`. A `lookup` of one then stays in the module.
     * @type {(table: string, keys: Iterable<Key>) => void}
     */
    prefetch: (table: string, keys: Iterable<Key>) => void;
};
/**
 * The module's own map of bytes to bytes, one for each source partition. It outlasts reloads and restarts.
 * What a hook writes is taken back if it throws on that record.
 */
export declare const state: {
    /**
     * Call it at the top of the module or from `configure`, and the rest from `onConsume`, `route` or `onSend`.
     * @type {() => void}
     */
    declare: () => void;
    /**
     * The time by which entries expire: the partition's highest timestamp so far.
     * @type {() => number}
     */
    time: () => number;
    /** @type {(key: Key) => Uint8Array | null} */
    get: (key: Key) => Uint8Array | null;
    put(key: Key, value: Data, lifetime?: number): void;
    /** @type {(key: Key) => void} */
    remove: (key: Key) => void;
    /**
     * Asks for many keys at once, from `onBatch`. A `get` of one then stays in the module.
     * @type {(keys: Iterable<Key>) => void}
     */
    prefetch: (keys: Iterable<Key>) => void;
};
