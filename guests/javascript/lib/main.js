// Installs the globals, and the hooks that the Rust crate calls.

import native, { loadLibrary } from './native.js';
import { createStub } from './errors.js';
import console from './console.js';
import process, { exitWithException, trackRejection } from './process.js';
import { getModuleSource, initializeMeta, resolveModule, runEntry } from './modules.js';
import { runNextTask, timers } from './timers.js';

Object.assign(globalThis, timers, { console, process, global: globalThis });

const LAZY_GLOBALS = { Buffer: 'buffer', TextDecoder: 'text', TextEncoder: 'text', URL: 'url' };
const MISSING_GLOBALS = ['AbortController', 'Blob', 'Intl', 'Temporal', 'URLSearchParams',
  'WebAssembly', 'crypto', 'fetch', 'structuredClone'];
// With `addStubs` on the global object, QuickJS would read any undeclared variable as `undefined`.
for (const name of [...Object.keys(LAZY_GLOBALS), ...MISSING_GLOBALS]) {
  const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true });
  const get = () => (name in LAZY_GLOBALS ? loadLibrary(LAZY_GLOBALS[name]).default[name] : createStub(name));
  Object.defineProperty(globalThis, name, { get, set, configurable: true });
}

// QuickJS's own compares code points, and so would sort differently from Node.js.
String.prototype.localeCompare = function (other, locales, options) {
  return loadLibrary('collation').compareStrings(String(this), String(other), locales, options);
};

Object.assign(native.hooks, {
  start: runEntry,
  handleException: exitWithException,
  runNextTask,
  trackRejection,
  resolveModule,
  getModuleSource,
  initializeMeta,
});
