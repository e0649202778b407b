// `util.inspect` and `util.format`, with the layout of Node.js's default options.

import native from './native.js';

const LINE_WIDTH = 80;
const MAX_ITEMS = 100;
const CUSTOM = Symbol.for('nodejs.util.inspect.custom');
const ESCAPES = { '\b': '\\b', '\t': '\\t', '\n': '\\n', '\f': '\\f', '\r': '\\r', '\\': '\\\\' };

const pluralize = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

function quoteString(text) {
  const quote = ["'", '"', '`'].find((mark) => !text.includes(mark)) ?? "'";
  const escape = (character) => {
    if (character === "'") return quote === "'" ? "\\'" : "'";
    const hex = character.charCodeAt(0).toString(16).toUpperCase();
    return ESCAPES[character] ?? (hex.length > 2 ? `\\u${hex.toLowerCase()}` : `\\x${hex.padStart(2, '0')}`);
  };
  return quote + text.replace(/[\0-\x1f\x7f-\x9f\\'\p{Surrogate}]/gu, escape) + quote;
}

function formatPrimitive(value, indent = 0) {
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value !== 'string') return Object.is(value, -0) ? '-0' : String(value);
  const isLong = value.length > 16 && value.length > LINE_WIDTH - indent - 4;
  return (isLong ? value.split(/(?<=\n)/) : [value]).map(quoteString).join(` +\n${' '.repeat(indent + 2)}`);
}

/** Arranges many short items of an array in columns. */
function groupItems(items, array, indent) {
  const count = items.length - (array.length > MAX_ITEMS ? 1 : 0);
  const widths = items.slice(0, count).map((item) => item.length + 2);
  const totalWidth = widths.reduce((sum, width) => sum + width);
  const maxWidth = Math.max(...widths);
  if (maxWidth * 3 + indent >= LINE_WIDTH || (totalWidth / maxWidth <= 5 && maxWidth > 8)) return items;
  const biasedWidth = Math.max(maxWidth - 3 - Math.sqrt(maxWidth - totalWidth / items.length), 1);
  const idealCount = Math.round(Math.sqrt(2.5 * biasedWidth * count) / biasedWidth);
  const columnCount = Math.min(idealCount, Math.floor((LINE_WIDTH - indent) / maxWidth), 12);
  if (columnCount <= 1) return items;
  const columnWidths = Array.from({ length: columnCount }, (_, column) =>
    Math.max(...widths.filter((_, index) => index % columnCount === column)));
  const isNumeric = items.every((_, index) => ['number', 'bigint'].includes(typeof array[index]));
  const rows = [];
  for (let start = 0; start < count; start += columnCount) {
    const row = items.slice(start, Math.min(start + columnCount, count));
    rows.push(row.map((item, column) => {
      const isLast = column === row.length - 1;
      if (isNumeric) return item.padStart(columnWidths[column] - 2) + (isLast ? '' : ', ');
      return isLast ? item : `${item}, `.padEnd(columnWidths[column]);
    }).join(''));
  }
  return [...rows, ...items.slice(count)];
}

/** The text of an object that is not shown by its properties, if `value` is one. */
function formatAtom(value, indent) {
  if (typeof value === 'function') {
    const parent = Object.getPrototypeOf(value).name;
    if (Function.prototype.toString.call(value).startsWith('class')) {
      return `[class ${value.name || '(anonymous)'}${parent ? ` extends ${parent}` : ''}]`;
    }
    return `[${value.constructor.name}${value.name ? `: ${value.name}` : ' (anonymous)'}]`;
  }
  if (value instanceof Error) {
    const stack = String(value.stack || value);
    return (stack.includes('\n    at ') ? stack : `[${stack}]`).replaceAll('\n', `\n${' '.repeat(indent)}`);
  }
  if (value instanceof RegExp) return String(value);
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? 'Invalid Date' : value.toISOString();
  const Type = [Number, String, Boolean, BigInt, Symbol].find((candidate) => value instanceof candidate);
  return Type ? `[${Type.name}: ${formatPrimitive(value.valueOf())}]` : '';
}

class Inspector {
  ancestors = [];
  /** The objects that a cycle refers to. */
  references = [];
  indent = 0;
  lastDepth = 0;

  constructor(maxDepth) {
    this.maxDepth = maxDepth;
  }

  formatValue(value) {
    if (Object(value) !== value) return formatPrimitive(value, this.indent);
    if (typeof value[CUSTOM] === 'function') {
      const custom = value[CUSTOM](this.maxDepth - this.ancestors.length, {}, inspect);
      if (custom !== value) return typeof custom === 'string' ? custom : this.formatValue(custom);
    }
    if (!this.ancestors.includes(value)) return this.formatObject(value);
    if (!this.references.includes(value)) this.references.push(value);
    return `[Circular *${this.references.indexOf(value) + 1}]`;
  }

  formatChild(value) {
    this.indent += 2;
    const text = this.formatValue(value);
    this.indent -= 2;
    return text;
  }

  formatProperty(object, key) {
    const { value, get, set, enumerable } = Object.getOwnPropertyDescriptor(object, key);
    const accessor = [get && 'Getter', set && 'Setter'].filter(Boolean).join('/');
    const isBare = typeof key === 'symbol' || /^[a-z_]\w*$/i.test(key);
    const name = !enumerable ? `[${key}]` : isBare ? String(key) : quoteString(key);
    return `${name}: ${accessor ? `[${accessor}]` : this.formatChild(value)}`;
  }

  formatElements(array) {
    const items = [];
    let index = 0;
    while (index < array.length && items.length < MAX_ITEMS) {
      const start = index;
      while (index < array.length && !(index in array)) index++;
      items.push(index > start ? `<${pluralize(index - start, 'empty item')}>` : this.formatChild(array[index++]));
    }
    return index < array.length ? [...items, `... ${pluralize(array.length - index, 'more item')}`] : items;
  }

  formatMembers(value) {
    if (value instanceof Set) return [...value].map((member) => this.formatChild(member));
    if (value instanceof Map) return [...value].map((entry) => entry.map((it) => this.formatChild(it)).join(' => '));
    if (!(value instanceof Promise)) return [];
    const { state, value: result } = native.getPromiseState(value);
    return [state === 'pending' ? '<pending>' : (state === 'rejected' ? '<rejected> ' : '') + this.formatChild(result)];
  }

  formatObject(value) {
    const isArray = Array.isArray(value) || (ArrayBuffer.isView(value) && 'length' in value);
    const isIndexed = isArray || value instanceof String;
    const keys = Reflect.ownKeys(value).filter((key) => {
      if (value instanceof Error && ['cause', 'errors'].includes(key)) return true;
      const isIndex = isIndexed && typeof key === 'string' && /^\d+$/.test(key);
      return !isIndex && Object.getOwnPropertyDescriptor(value, key).enumerable;
    });
    const atom = formatAtom(value, this.indent);
    if (atom && !keys.length) return atom;

    const prototype = Object.getPrototypeOf(value);
    const name = prototype ? (prototype.constructor?.name ?? 'Object') : '[Object: null prototype]';
    const size = isArray ? value.length : value instanceof Set || value instanceof Map ? value.size : undefined;
    const isPlain = atom || name === 'Object' || name === 'Array';
    const prefix = isPlain ? '' : size === undefined ? `${name} ` : `${name}(${size}) `;
    const [open, close] = isArray ? [`${prefix}[`, ']'] : [`${prefix}{`, '}'];
    if (!keys.length && !size && !(value instanceof Promise)) return open + close;
    const depth = this.ancestors.length;
    if (depth > this.maxDepth) return prototype ? `[${name}]` : name;

    this.ancestors.push(value);
    this.lastDepth = depth;
    const members = isArray ? this.formatElements(value) : this.formatMembers(value);
    const items = [...members, ...keys.map((key) => this.formatProperty(value, key))];
    this.ancestors.pop();

    const referenceIndex = this.references.indexOf(value);
    const head = [referenceIndex >= 0 && `<ref *${referenceIndex + 1}>`, atom, open].filter(Boolean).join(' ');
    const rows = isArray && items.length > 6 ? groupItems(items, value, this.indent) : items;
    const width = rows.reduce((sum, row) => sum + row.length + 2, this.indent + head.length + 10);
    const isShallow = this.lastDepth - depth < 3 && rows.length === items.length;
    const line = `${head} ${rows.join(', ')} ${close}`;
    if (isShallow && width <= LINE_WIDTH && !line.includes('\n')) return line;
    const newline = `\n${' '.repeat(this.indent)}`;
    return `${head}${newline}  ${rows.join(`,${newline}  `)}${newline}${close}`;
  }
}

/**
 * @param {unknown} value
 * @param {{ depth?: number | null }} [options]
 * @returns {string}
 */
export function inspect(value, { depth = 2 } = {}) {
  return new Inspector(depth ?? Infinity).formatValue(value);
}
inspect.custom = CUSTOM;

const createNumberFormatter = (convert) => (value) =>
  formatPrimitive(typeof value === 'bigint' ? value : typeof value === 'symbol' ? NaN : convert(value));
const DIRECTIVES = {
  s(value) {
    if (typeof value !== 'object' || value === null) return /number|bigint/.test(typeof value) ? formatPrimitive(value) : String(value);
    const isBuiltin = [Object, Array, Date, Error, RegExp].some((Type) => value.toString === Type.prototype.toString);
    return isBuiltin || !value.toString ? inspect(value, { depth: 0 }) : String(value);
  },
  d: createNumberFormatter(Number),
  i: createNumberFormatter(parseInt),
  f: createNumberFormatter(parseFloat),
  j: (value) => JSON.stringify(value),
  o: (value) => inspect(value, { depth: 4 }),
  O: (value) => inspect(value),
  c: () => '',
};

/** @returns {string} */
export function format(...args) {
  if (typeof args[0] === 'string' && args.length > 1) {
    const template = args.shift();
    args.unshift(template.replace(/%([sdifjoOc%])/g, (directive, letter) => {
      if (letter === '%') return letter;
      return args.length ? DIRECTIVES[letter](args.shift()) : directive;
    }));
  }
  return args.map((value) => (typeof value === 'string' ? value : inspect(value))).join(' ');
}
