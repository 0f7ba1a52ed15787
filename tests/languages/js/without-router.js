import { readFileSync } from 'node:fs';
import { Record } from './sdk/wasm-router.js';

for (const [, path, json] of readFileSync(0, 'utf8').matchAll(/^(\S*) (.*)$/gm)) {
  try {
    console.log(new Record(json).rawField(path) ?? 'missing');
  } catch {
    console.log('malformed');
  }
}
