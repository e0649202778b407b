// The global `console`.

import native, { loadLibrary } from './native.js';
import { addStubs } from './errors.js';

let indent = '';

/** @param {number} fd */
const createPrinter = (fd) => (...args) => {
  const isPlain = args.length === 1 && typeof args[0] === 'string';
  const text = isPlain ? args[0] : loadLibrary('inspect').format(...args);
  const indented = indent ? indent + text.replaceAll('\n', `\n${indent}`) : text;
  native.writeText(fd, `${indented}\n`.toWellFormed());
};
const [log, error] = [createPrinter(1), createPrinter(2)];

export default addStubs('console.', {
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  dir: (value, options) => log(loadLibrary('inspect').inspect(value, options)),
  assert(condition, ...args) {
    if (condition) return;
    if (typeof args[0] === 'string') error(`Assertion failed: ${args[0]}`, ...args.slice(1));
    else error('Assertion failed', ...args);
  },
  group(...args) {
    if (args.length) log(...args);
    indent += '  ';
  },
  groupEnd() {
    indent = indent.slice(2);
  },
}, `Console clear context count countReset createTask dirxml groupCollapsed profile profileEnd
  table time timeEnd timeLog timeStamp trace`);
