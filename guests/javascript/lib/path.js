// `node:path`, for POSIX.

import { loadLibrary } from './native.js';
import { addStubs, requireString } from './errors.js';
import process from './process.js';

/** The components of `path`, with `.` and `..` applied. */
function listComponents(path) {
  const components = [];
  for (const component of path.split('/')) {
    if (component !== '..') {
      if (component && component !== '.') components.push(component);
    } else if (components.length && components.at(-1) !== '..') components.pop();
    else if (path[0] !== '/') components.push(component);
  }
  return components;
}

/** Returns the text before the last component, and that component. */
function splitLastComponent(path) {
  let end = requireString(path, 'path').length;
  while (end > 0 && path[end - 1] === '/') end--;
  const start = end ? path.lastIndexOf('/', end - 1) + 1 : 0;
  return [path.slice(0, start), path.slice(start, end)];
}

const isAbsolute = (path) => requireString(path, 'path')[0] === '/';

function normalize(path) {
  const root = isAbsolute(path) ? '/' : '';
  const result = root + listComponents(path).join('/') || '.';
  return path.endsWith('/') && result !== '/' ? `${result}/` : result;
}

function join(...paths) {
  return normalize(paths.filter((path) => requireString(path, 'path')).join('/'));
}

function resolve(...paths) {
  const start = paths.findLastIndex(isAbsolute);
  const parts = start < 0 ? [process.cwd(), ...paths] : paths.slice(start);
  return `/${listComponents(parts.join('/')).join('/')}`;
}

function relative(from, to) {
  const [source, target] = [from, to].map((path) => listComponents(resolve(path)));
  let index = 0;
  while (index < source.length && source[index] === target[index]) index++;
  return [...source.slice(index).fill('..'), ...target.slice(index)].join('/');
}

function dirname(path) {
  const [head] = splitLastComponent(path);
  if (head === '//') return head;
  return head.slice(0, -1) || (path[0] === '/' ? '/' : '.');
}

function basename(path, suffix) {
  const [, base] = splitLastComponent(path);
  if (suffix === path) return '';
  return suffix && base !== suffix && base.endsWith(suffix) ? base.slice(0, -suffix.length) : base;
}

function extname(path) {
  const [, base] = splitLastComponent(path);
  const index = base.lastIndexOf('.');
  return index <= 0 || base === '..' ? '' : base.slice(index);
}

function parse(path) {
  const [head, base] = splitLastComponent(path);
  const root = path[0] === '/' ? '/' : '';
  const ext = extname(path);
  return { root, dir: head.slice(0, -1) || root, base, ext, name: base.slice(0, base.length - ext.length) };
}

function format({ root, dir, base, name = '', ext = '' }) {
  const file = base || `${name}${ext && ext[0] !== '.' ? '.' : ''}${ext}`;
  return !dir || dir === root ? (root ?? '') + file : `${dir}/${file}`;
}

/** The paths that `path.resolve` has derived from the working directory. */
export const workspacePaths = new Set();

function resolveAndRecord(...paths) {
  const result = resolve(...paths);
  if (!paths.some(isAbsolute)) workspacePaths.add(result);
  return result;
}

const path = {
  sep: '/',
  delimiter: ':',
  basename,
  dirname,
  extname,
  format,
  isAbsolute,
  join,
  normalize,
  parse,
  relative,
  resolve,
  matchesGlob: (file, pattern) => loadLibrary('glob').compileGlob(pattern, false).test(file),
  toNamespacedPath: (file) => file,
};

export default path;

/** The module as scripts get it. */
export const publicPath = { ...path, resolve: resolveAndRecord };
publicPath.posix = addStubs('path.', publicPath, 'win32');
