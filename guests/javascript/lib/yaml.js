// Composes the YAML parser's events, with the core schema of YAML 1.2 and merge keys.

import native from './native.js';

/** @param {string} text A plain scalar. */
function resolveScalar(text) {
  if (/^(|~|null|Null|NULL)$/.test(text)) return null;
  if (/^(true|True|TRUE|false|False|FALSE)$/.test(text)) return text.length === 4;
  if (/^([-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?|0o[0-7]+|0x[\da-fA-F]+)$/.test(text)) return Number(text);
  if (/^[-+]?\.(inf|Inf|INF)$/.test(text)) return text[0] === '-' ? -Infinity : Infinity;
  return /^\.(nan|NaN|NAN)$/.test(text) ? NaN : text;
}

/** Assignment would treat the key `__proto__` as the prototype. */
function defineEntry(mapping, key, value) {
  Object.defineProperty(mapping, key, { value, writable: true, enumerable: true, configurable: true });
}

/**
 * Returns every document of `text`, or throws `[message, line]`.
 * @param {string} text
 */
export function composeDocuments(text) {
  const events = native.listYamlEvents(text);
  const anchors = new Map();
  let index = 0;

  function fillMapping(mapping) {
    const keys = new Set();
    while (events[index][0] !== 'end') {
      const [kind, line] = events[index];
      const node = composeNode();
      const key = typeof node === 'object' && node ? JSON.stringify(node) : String(node);
      const value = composeNode();
      if (kind === 'plain' && key === '<<') {
        for (const source of [value].flat()) {
          if (typeof source !== 'object' || !source) throw ['the value of << must be a mapping', line];
          for (const name of Object.keys(source)) {
            if (!Object.hasOwn(mapping, name)) defineEntry(mapping, name, source[name]);
          }
        }
      } else {
        if (keys.has(key)) throw [`duplicate key ${key}`, line];
        keys.add(key);
        defineEntry(mapping, key, value);
      }
    }
  }

  function composeNode() {
    const [kind, , anchorId, scalar] = events[index++];
    if (kind === 'alias') return anchors.get(anchorId);
    const node = kind === 'mapping' ? {} : kind === 'sequence' ? [] : kind === 'plain' ? resolveScalar(scalar) : scalar;
    anchors.set(anchorId, node);
    if (kind === 'mapping') fillMapping(node);
    else if (kind === 'sequence') while (events[index][0] !== 'end') node.push(composeNode());
    else return node;
    index++;
    return node;
  }

  const documents = [];
  while (index < events.length) documents.push(composeNode());
  return documents;
}
