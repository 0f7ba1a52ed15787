// Implements the contract's `batch-interceptor` world with the exports of `module.js` or `module.ts`.

import { find } from 'router:guest/fields@1.1.0';
import * as host from 'router:guest/host@1.1.0';
import { byGuid, byId, latest, register } from 'router:guest/schemas@1.1.0';
import { declare } from 'router:guest/state@1.1.0';
import { settings } from 'router:guest/tables@1.1.0';
// @ts-ignore: only a project has it.
import * as exported from '../module.js';
import { Batch, recordOf } from './packed.js';
import { Remembered } from './remembered.js';
import { DISCARD, KEEP, Verdict, log, router } from './wasm-router.js';

/** @typedef {{ topic: string, partition: number, offset: bigint }} WirePosition */

/** @type {{ [name: string]: Function | undefined }} */
const user = { ...exported };

/** @type {{ [hook: string]: Function | undefined }} */
const hooks = {
  'on-consume': user.onConsume,
  route: user.route,
  'on-send': user.onSend,
  'on-acknowledgement': user.onAcknowledgement,
  'on-commit': user.onCommit,
};
if (!Object.values(hooks).some(Boolean)) throw new Error('the module has no hook; write `export function route(record)`');

for (const hook of [...Object.values(hooks), user.configure, user.onBatch, user.close]) {
  if (hook?.constructor.name.startsWith('Async')) throw new Error(`the hook ${hook.name} cannot be async`);
}

/** `bundle.config.js` puts here, for each line of the bundle that is the user's, its file and line. */
const sourceLines = JSON.parse('SOURCE_LINES');

/** @param {unknown} error */
function failure(error) {
  if (!(error instanceof Error)) return { message: String(error).toWellFormed() };
  const lines = Array.from(String(error.stack).matchAll(/:(\d+):\d+$/gm), ([, line]) => sourceLines[line]);
  const place = lines.find(Boolean);
  return { message: `${error.name === 'Error' ? error.message : error}${place ? ` (${place})` : ''}`.toWellFormed() };
}

/**
 * For a hook that only observes, whose exception is a trap.
 * @param {Function | undefined} hook
 * @param {unknown[]} given
 */
function observe(hook, ...given) {
  try {
    hook?.(...given);
  } catch (error) {
    // The engine's own report would have the bundle's lines.
    throw failure(error).message;
  }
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
 * @param {import('./wasm-router.js').Record[]} records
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
    const fallible = { find, partitionCount, byGuid, byId, latest, register, settings, lookup, prefetch };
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
    observe(user.close);
  },
};

export const batching = {
  hooks: () => Object.keys(hooks).filter((hook) => hooks[hook]),

  /**
   * @param {string} hook
   * @param {import('./packed.js').Packed} packed
   */
  process(hook, packed) {
    const decide = hooks[hook];
    const batch = new Batch(packed);
    /** @type {Array<{ tag: string, val: unknown }>} */
    const outcomes = [KEEP, DISCARD].map((val) => ({ tag: 'ok', val }));
    /** @type {Map<unknown, number>} */
    const forwards = new Map();
    const choices = new Uint32Array(packed.count);
    const records = user.onBatch ? Array.from(choices, (_, index) => recordOf(batch, index)) : null;
    inHand = new Remembered();
    if (records) preview(records);
    for (let index = 0; index < packed.count; index++) {
      const record = records ? records[index] : recordOf(batch, index);
      inHand.record = index;
      try {
        const verdict = decide?.(record);
        if (verdict === KEEP) continue;
        if (verdict === DISCARD) {
          choices[index] = 1;
          continue;
        }
        const topic = checked(verdict).tag === 'forward' ? verdict.val : undefined;
        choices[index] = forwards.get(topic) ?? outcomes.push({ tag: 'ok', val: verdict }) - 1;
        if (topic !== undefined) forwards.set(topic, choices[index]);
      } catch (error) {
        choices[index] = outcomes.push({ tag: 'err', val: failure(error) }) - 1;
        inHand.takeBackRecord();
      }
    }
    inHand.handOver();
    inHand = undefined;
    batch.close();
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
    observe(user.onAcknowledgement, lifted);
  },
};

export const committing = {
  /** @param {WirePosition[]} offsets */
  onCommit(offsets) {
    observe(user.onCommit, offsets.map(liftPosition));
  },
};
