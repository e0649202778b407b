// `node:buffer`.

import native from './native.js';
import { addStubs, createError, exitUnsupported } from './errors.js';

const CHUNK_BYTES = 8192;

/** @param {ArrayBufferView} view */
export function toBinaryString(view) {
  if (!ArrayBuffer.isView(view)) {
    throw createError(TypeError, 'ERR_INVALID_ARG_TYPE', 'The "data" argument must be a string or a Buffer');
  }
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  let text = '';
  for (let offset = 0; offset < bytes.length; offset += CHUNK_BYTES) {
    text += String.fromCharCode.apply(null, bytes.subarray(offset, offset + CHUNK_BYTES));
  }
  return text;
}

const encodeLatin1 = (text) => Uint8Array.from(text.split(''), (character) => character.charCodeAt(0));

/** As in Node.js, either alphabet is accepted and other characters are skipped. */
function parseBase64(text) {
  const digits = text.split('=')[0].replaceAll('-', '+').replaceAll('_', '/').replace(/[^\w+/]/g, '');
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

const utf8 = [(text) => native.encodeUtf8(text.toWellFormed()), (bytes) => native.decodeUtf8(toBinaryString(bytes))];
/** The conversions from and to a string, for each encoding. */
const ENCODINGS = {
  utf8,
  'utf-8': utf8,
  latin1: [encodeLatin1, toBinaryString],
  binary: [encodeLatin1, toBinaryString],
  ascii: [encodeLatin1, (bytes) => toBinaryString(bytes.map((byte) => byte & 127))],
  hex: [(text) => Uint8Array.fromHex(/^([\da-f]{2})*/i.exec(text)[0]), (bytes) => bytes.toHex()],
  base64: [parseBase64, (bytes) => bytes.toBase64()],
  base64url: [parseBase64, (bytes) => bytes.toBase64({ alphabet: 'base64url', omitPadding: true })],
};
const getEncoding = (name) => ENCODINGS[(name || 'utf8').toLowerCase()] ?? exitUnsupported(`the encoding ${name}`);

class Buffer extends Uint8Array {
  static from(value, encodingOrOffset, length) {
    if (typeof value === 'string') return new Buffer(getEncoding(encodingOrOffset)[0](value).buffer);
    if (value instanceof ArrayBuffer) return new Buffer(value, encodingOrOffset, length);
    if (value?.length !== undefined) return new Buffer(value);
    throw createError(TypeError, 'ERR_INVALID_ARG_TYPE', 'The first argument must be a string, a Buffer or an array');
  }
  static alloc(size, fill = 0) {
    return new Buffer(size).fill(fill);
  }
  static isBuffer(value) {
    return value instanceof Buffer;
  }
  static byteLength(value, encoding) {
    return (typeof value === 'string' ? Buffer.from(value, encoding) : value).byteLength;
  }
  static concat(list, length = list.reduce((sum, part) => sum + part.length, 0)) {
    const result = new Buffer(length);
    let offset = 0;
    for (const part of list) {
      if (offset < length) result.set(part.subarray(0, length - offset), offset);
      offset += part.length;
    }
    return result;
  }
  static compare(first, second) {
    const [left, right] = [toBinaryString(first), toBinaryString(second)];
    return left < right ? -1 : Number(left > right);
  }
  compare(other, ...range) {
    return range.length ? exitUnsupported('a range in Buffer.compare') : Buffer.compare(this, other);
  }
  equals(other) {
    return Buffer.compare(this, other) === 0;
  }
  fill(value, ...range) {
    return typeof value === 'number' ? super.fill(value, ...range) : exitUnsupported('a pattern in Buffer.fill');
  }
  #search(method, value, offset, encoding) {
    if (typeof offset === 'string') return this.#search(method, value, undefined, offset);
    if (typeof value === 'number') {
      return Uint8Array.prototype[method].call(this, value & 255, offset ?? (method === 'indexOf' ? 0 : -1));
    }
    const needle = toBinaryString(Buffer.from(value, typeof value === 'string' ? encoding : undefined));
    return toBinaryString(this)[method](needle, offset < 0 ? offset + this.length : offset);
  }
  indexOf(value, offset, encoding) {
    return this.#search('indexOf', value, offset, encoding);
  }
  lastIndexOf(value, offset, encoding) {
    return this.#search('lastIndexOf', value, offset, encoding);
  }
  includes(value, offset, encoding) {
    return this.indexOf(value, offset, encoding) >= 0;
  }
  slice(start, end) {
    return this.subarray(start, end);
  }
  toString(encoding, start = 0, end = this.length) {
    return getEncoding(encoding)[1](this.subarray(Math.max(start, 0), Math.max(end, 0)));
  }
  toJSON() {
    return { type: 'Buffer', data: [...this] };
  }
  [Symbol.for('nodejs.util.inspect.custom')]() {
    const remaining = this.length - 50;
    const suffix = remaining > 0 ? ` ... ${remaining} more byte${remaining > 1 ? 's' : ''}` : '';
    return `<Buffer ${this.toString('hex', 0, 50).replace(/..(?!$)/g, '$& ')}${suffix}>`;
  }
}

const NUMBER_TYPES = ['Int8', 'UInt8', 'Uint8'].concat(
  ...['Int', 'UInt', 'Uint', 'BigInt64', 'BigUInt64', 'Double', 'Float', 'Int16', 'UInt16', 'Uint16', 'Int32', 'UInt32', 'Uint32']
    .map((type) => [`${type}BE`, `${type}LE`]),
);
addStubs('Buffer.', Buffer.prototype, `copy swap16 swap32 swap64 write ${NUMBER_TYPES.map((type) => `read${type} write${type}`).join(' ')}`);
Buffer.allocUnsafe = Buffer.alloc;

export default addStubs('buffer.', { Buffer, atob, btoa }, `Blob File INSPECT_MAX_BYTES constants
  isAscii isLatin1 isUtf8 kMaxLength kStringMaxLength resolveObjectURL transcode`);
