// JSON utilities. Parsing preserves integers, such as 64-bit ids, that a JavaScript number would round.

const LONG_INTEGER = /[:,[]\s*-?\d{16}/;

function preserveLongInteger(key, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
}

export const parseJson = (text) => JSON.parse(text, LONG_INTEGER.test(text) ? preserveLongInteger : undefined);

/** Return the object or array that `text` encodes, or null if it encodes neither. */
export function tryParseJson(text) {
  try {
    return /^\s*[[{]/.test(text) ? parseJson(text) : null;
  } catch {
    return null;
  }
}

export const isRecord = (value) => Object(value) === value && !Array.isArray(value) && !JSON.isRawJSON?.(value);
export const formatJson = (value) => JSON.stringify(value, null, 2);

/** Expand `entries` into a list. Each entry is either an item or a `[start, end]` slice of `previous`. */
export function expandSlices(entries, previous) {
  const items = [];
  for (const entry of entries) {
    if (!Array.isArray(entry)) items.push(entry);
    else for (let index = entry[0]; index < entry[1]; index++) items.push(previous[index]);
  }
  return items;
}
