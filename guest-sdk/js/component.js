// Implements the contract's `batch-interceptor` world with the exports of `module.js`.

import * as host from 'router:guest/host@1.1.0';
import { byGuid, byId, latest, register } from 'router:guest/schemas@1.1.0';
import { declare } from 'router:guest/state@1.1.0';
import { settings } from 'router:guest/tables@1.1.0';
// @ts-ignore: only a project has it.
import * as exported from '../module.js';
import { Reader } from './packing.js';
import { Remembered } from './remembered.js';
import { DISCARD, KEEP, Record, Verdict, log, router } from './wasm-router.js';

/** @typedef {{ topic: string, partition: number, offset: bigint }} WirePosition */
/** @typedef {{ topic: string, partition: number, destinations: string[], count: number, data: Uint8Array }} Batch */

/** @type {{ [name: string]: Function | undefined }} */
const user = { ...exported };
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

/** @type {{ [hook: string]: Function | undefined }} */
const hooks = {
  'on-consume': user.onConsume,
  route: user.route,
  'on-send': user.onSend,
  'on-acknowledgement': user.onAcknowledgement,
  'on-commit': user.onCommit,
};
if (!Object.values(hooks).some(Boolean)) throw new Error('module.js has no hook; write `export function route(record)`');

for (const hook of [...Object.values(hooks), user.configure, user.onBatch, user.close]) {
  if (hook?.constructor.name.startsWith('Async')) throw new Error(`the hook ${hook.name} cannot be async`);
}

/** @param {unknown} error */
function failure(error) {
  const isNamed = error instanceof Error && error.name !== 'Error';
  return { message: (error instanceof Error && !isNamed ? error.message : String(error)).toWellFormed() };
}

/** @param {Uint8Array} data */
function unpackHeaders(data) {
  const headers = [];
  for (const reader = new Reader(data); reader.at < data.length; ) {
    headers.push({ name: decoder.decode(reader.bytes() ?? undefined), value: reader.bytes() });
  }
  return headers;
}

/**
 * @param {Reader} reader
 * @param {Batch} batch
 */
function unpackRecord(reader, { topic, partition, destinations }) {
  const offset = reader.int64();
  const timestamp = reader.int64();
  const destination = reader.int32();
  const named = reader.int32();
  const key = reader.bytes();
  const value = reader.bytes();
  const packed = reader.bytes();
  return new Record(value, {
    key,
    headers: () => (packed ? unpackHeaders(packed) : []),
    topic,
    partition,
    offset,
    timestamp: timestamp === -1 ? null : timestamp,
    destination: destination === -1 ? null : destinations[destination],
    destinationPartition: named === -1 ? null : named,
  });
}

/** @param {unknown} outcome */
function checked(outcome) {
  if (outcome instanceof Verdict) return outcome;
  if (outcome instanceof Promise) throw new TypeError('a hook cannot be async');
  throw new TypeError(
    `the hook returned ${typeof outcome}; return KEEP, DISCARD, forward(topic), deadLetter(reason) or emit(copy)`,
  );
}

/**
 * The bindings throw the contract's `failure` inside an error of their own.
 * @param {Function} call
 */
function throwingErrors(call) {
  return (/** @type {unknown[]} */ ...given) => {
    try {
      return call(...given);
    } catch (error) {
      throw new Error(Object(error).payload.message, { cause: error });
    }
  };
}

/** @type {Remembered | undefined} */
let inHand;
// Outside a hook that decides, nothing is remembered, and the router refuses any use of the state.
const remembered = () => inHand ?? new Remembered();

/**
 * A record that it cannot read must fail by itself, in its own hook.
 * @param {Record[]} records
 */
function preview(records) {
  try {
    user.onBatch?.([...records]);
  } catch (error) {
    log.warn(`onBatch failed, so its batch goes on without it: ${failure(error).message}`);
    inHand?.takeBackRecord();
  }
}

export const lifecycle = {
  /** @param {string} config */
  configure(config) {
    const { log, count, now, declareTopic, partitionCount } = host;
    Object.assign(router, { log, count, now, declareTopic, declareState: declare, remembered });
    if (host.isExplaining()) router.explain = host.explain;
    /** @type {typeof router.lookup} */
    const lookup = (table, key) => remembered().lookup(table, key);
    /** @type {typeof router.prefetch} */
    const prefetch = (table, keys) => remembered().prefetchValues(table, keys);
    const fallible = { partitionCount, byGuid, byId, latest, register, settings, lookup, prefetch };
    for (const [name, call] of Object.entries(fallible)) {
      Object.assign(router, { [name]: throwingErrors(call) });
    }
    router.declared.forEach((topic) => declareTopic(topic));
    if (router.usesState) declare();
    try {
      user.configure?.(JSON.parse(config));
    } catch (error) {
      throw failure(error);
    }
  },

  close() {
    user.close?.();
  },
};

export const batching = {
  hooks: () => Object.keys(hooks).filter((hook) => hooks[hook]),

  /**
   * @param {string} hook
   * @param {Batch} batch
   */
  process(hook, batch) {
    const decide = hooks[hook];
    const reader = new Reader(batch.data);
    /** @type {Array<{ tag: string, val: unknown }>} */
    const outcomes = [KEEP, DISCARD].map((val) => ({ tag: 'ok', val }));
    const choices = new Uint32Array(batch.count);
    const records = user.onBatch ? Array.from(choices, () => unpackRecord(reader, batch)) : [];
    inHand = new Remembered();
    preview(records);
    for (let index = 0; index < batch.count; index++) {
      const record = records[index] ?? unpackRecord(reader, batch);
      inHand.record = index;
      try {
        const verdict = decide?.(record);
        if (verdict === KEEP || verdict === DISCARD) choices[index] = verdict === KEEP ? 0 : 1;
        else choices[index] = outcomes.push({ tag: 'ok', val: checked(verdict) }) - 1;
      } catch (error) {
        choices[index] = outcomes.push({ tag: 'err', val: failure(error) }) - 1;
        inHand.takeBackRecord();
      }
    }
    inHand.handOver();
    inHand = undefined;
    return { outcomes, choices };
  },
};

/** @param {WirePosition} position */
const liftPosition = ({ topic, partition, offset }) => ({ topic, partition, offset: Number(offset) });

/** @param {number | bigint} [number] */
const liftNumber = (number) => (number === undefined ? null : Number(number));

export const acknowledging = {
  /**
   * @param {Array<{ source: WirePosition, topic: string, partition?: number, offset?: bigint, timestamp?: bigint,
   *   keySize?: number, valueSize?: number, error?: string }>} acknowledgements
   */
  onAcknowledgement(acknowledgements) {
    const lifted = acknowledgements.map((it) => ({
      source: liftPosition(it.source),
      topic: it.topic,
      partition: liftNumber(it.partition),
      offset: liftNumber(it.offset),
      timestamp: liftNumber(it.timestamp),
      keySize: liftNumber(it.keySize),
      valueSize: liftNumber(it.valueSize),
      error: it.error ?? null,
    }));
    user.onAcknowledgement?.(lifted);
  },
};

export const committing = {
  /** @param {WirePosition[]} offsets */
  onCommit(offsets) {
    user.onCommit?.(offsets.map(liftPosition));
  },
};
