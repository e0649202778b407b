// `node:url` and `URL`, for the `file:` URLs with which an ES module finds files.

import { addStubs, createError, exitUnsupported } from './errors.js';
import { publicPath as path } from './path.js';

const PREFIX = 'file://';

class URL {
  protocol = 'file:';

  constructor(input, base) {
    const text = String(input);
    const isAbsolute = text.startsWith(`${PREFIX}/`);
    const isRelative = String(base).startsWith(`${PREFIX}/`) && !/^([a-z][\w+.-]*:|\/\/)/i.test(text);
    if (!(isAbsolute || isRelative) || /[?#\\]/.test(text)) exitUnsupported('a URL that is not a file path');
    let pathname = isAbsolute ? text.slice(PREFIX.length) : text;
    if (pathname[0] !== '/') pathname = String(base).slice(PREFIX.length).replace(/[^/]*$/, (name) => text || name);
    const slash = /\/\.\.?$/.test(pathname) ? '/' : '';
    this.pathname = path.normalize(pathname + slash).replace(/[^!-~]|["<>^`{}]/gu, encodeURIComponent);
    this.href = PREFIX + this.pathname;
  }
  toString() {
    return this.href;
  }
  toJSON() {
    return this.href;
  }
}

/** @param {string | URL} url */
export function fileURLToPath(url) {
  if (!String(url).startsWith('file:')) {
    throw createError(TypeError, 'ERR_INVALID_URL_SCHEME', 'The URL must be of scheme file');
  }
  return decodeURIComponent(new URL(url).pathname);
}

/** @param {string} file */
export function pathToFileURL(file) {
  const absolute = path.join(path.resolve(file), file.endsWith('/') ? '/' : '');
  return new URL(PREFIX + absolute.replace(/[%?#\\[\]|]/g, encodeURIComponent).replaceAll('~', '%7E'));
}

addStubs('URL.', URL, 'canParse parse');

export default addStubs('url.', { URL, fileURLToPath, pathToFileURL }, `URLPattern URLSearchParams
  Url domainToASCII domainToUnicode fileURLToPathBuffer format parse resolve resolveObject
  urlToHttpOptions`);
