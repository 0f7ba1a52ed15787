// Keeps the trades of one market.

import { DISCARD, KEEP, type Record, type Verdict } from './sdk/wasm-router.js';

export function route(record: Record): Verdict {
  // A delete has no market to check, and the destination may hold its key.
  if (record.isTombstone) return KEEP;
  return record.field('marketid') === 'nyse' ? KEEP : DISCARD;
}
