// One field of a JSON value. The router finds its text, and this makes a JavaScript value of that.

/** @typedef {string | ReadonlyArray<string | number>} Path */

/** @param {Path} path */
export function namesOf(path) {
  if (typeof path !== 'string' && !Array.isArray(path)) throw new TypeError('a path must be a string or a list');
  return (typeof path === 'string' ? path.split('.') : path).map((name) => String(name).toWellFormed());
}

/** @param {string} raw */
export function valueOf(raw) {
  const value = JSON.parse(raw);
  return typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(raw) ? BigInt(raw) : value;
}

/**
 * The texts in an array, or the names and the values in an object.
 * @param {string} json
 */
function itemsOf(json) {
  const items = [];
  let [depth, start] = [0, 1];
  for (const { 0: token, index } of json.matchAll(/"(?:[^"\\]|\\.)*"|[[\]{},:]/g)) {
    if (depth === 1 && ']},:'.includes(token)) {
      items.push(json.slice(start, index).trim());
      start = index + 1;
    }
    depth += Number('[{'.includes(token)) - Number(']}'.includes(token));
  }
  return items.filter(Boolean);
}

/**
 * For unit tests, and for a module's top level.
 * @param {Uint8Array} data
 * @param {string[]} names
 */
export function findWithoutRouter(data, names) {
  const text = new TextDecoder('utf-8', { fatal: true }).decode(data);
  JSON.parse(text);
  /** @type {string | undefined} */
  let found = text.trim();
  for (const name of names) {
    if (found === undefined || !'[{'.includes(found[0])) return undefined;
    const items = itemsOf(found);
    const named = () => items.findLast((_, index) => index % 2 === 1 && JSON.parse(items[index - 1]) === name);
    found = found[0] === '{' ? named() : /^\d+$/.test(name) ? items[Number(name)] : undefined;
  }
  return found;
}
