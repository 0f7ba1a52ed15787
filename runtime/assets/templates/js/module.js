// Keeps the trades of one market.

import { DISCARD, KEEP } from './sdk/wasm-router.js';

/** @param {import('./sdk/wasm-router.js').Record} record */
export function route(record) {
  // A delete has no market to check, and the destination may hold its key.
  if (record.isTombstone) return KEEP;
  return record.field('marketid') === 'nyse' ? KEEP : DISCARD;
}
