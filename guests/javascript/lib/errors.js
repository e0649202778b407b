// Errors in the form of Node.js, and the refusal of interfaces that are not implemented.

import native from './native.js';

Error.stackTraceLimit = 30;
// QuickJS's own `stack` has no message, and has the frames of this directory.
Error.prepareStackTrace = (error, frames) => {
  let stack = Error.prototype.toString.call(error);
  for (const frame of frames) {
    const file = frame.getFileName();
    if (!file || file.startsWith('internal:')) continue;
    const location = `${toPath(file)}:${frame.getLineNumber()}:${frame.getColumnNumber()}`;
    const name = frame.getFunctionName();
    stack += name && name[0] !== '<' ? `\n    at ${name} (${location})` : `\n    at ${location}`;
  }
  return stack;
};

/** The name of a module that is read from the workspace has this prefix. */
export const LIVE_PREFIX = 'workspace:';

/** @param {string} moduleName */
export function toPath(moduleName) {
  return moduleName.startsWith(LIVE_PREFIX) ? moduleName.slice(LIVE_PREFIX.length) : moduleName;
}

/**
 * @param {ErrorConstructor} Type
 * @param {string} code
 * @param {string} message
 */
export function createError(Type, code, message) {
  return Object.assign(new Type(message), { code });
}

/**
 * @param {unknown} value
 * @param {string} name
 * @returns {string}
 */
export function requireString(value, name) {
  if (typeof value === 'string') return value;
  const received = value == null ? value : `type ${typeof value}`;
  const message = `The "${name}" argument must be of type string. Received ${received}`;
  throw createError(TypeError, 'ERR_INVALID_ARG_TYPE', message);
}

/**
 * Ends the check as an error. An exception would not do: a `catch` could turn it into a pass.
 * @param {string} reason
 * @returns {never}
 */
export function exitWithError(reason) {
  native.writeText(2, `${new Error(reason).stack}\n`.toWellFormed());
  native.exitUnsupported(reason.toWellFormed());
}

/**
 * @param {string} feature
 * @returns {never}
 */
export function exitUnsupported(feature) {
  exitWithError(`${feature} is not available to scripts; see docs/scripts.md`);
}

/**
 * Returns a value that calls `exitUnsupported` on any use.
 * @param {string} feature
 */
export function createStub(feature) {
  const exit = () => exitUnsupported(feature);
  return new Proxy(function () {}, { apply: exit, construct: exit, get: exit });
}

/** The key of the names that `addStubs` has added to an object. */
export const STUB_NAMES = Symbol('stub names');

/**
 * Gives `object` a stub for each of `names`.
 * @template {object} T
 * @param {string} prefix
 * @param {T} object
 * @param {string} names Separated by whitespace.
 * @returns {T}
 */
export function addStubs(prefix, object, names) {
  // A proxy in the prototype chain costs nothing until a property is missing.
  let stubNames;
  const getStubNames = () => (stubNames ??= new Set(names.split(/\s+/)));
  const prototype = new Proxy(Object.getPrototypeOf(object), {
    has: (target, name) => name in target || getStubNames().has(name),
    get(target, name, receiver) {
      if (name === STUB_NAMES) return getStubNames();
      const isMissing = !(name in target) && getStubNames().has(name);
      return isMissing ? createStub(prefix + name) : Reflect.get(target, name, receiver);
    },
  });
  return Object.setPrototypeOf(object, prototype);
}

/**
 * Returns `options` as an object, after refusing any option that is set and not in `supported`.
 * @param {string} functionName
 * @param {any} options An object, or an encoding.
 * @param {string[]} supported
 */
export function checkOptions(functionName, options, supported) {
  if (typeof options === 'string') return { encoding: options };
  for (const name in options) {
    if (options[name] && !supported.includes(name)) {
      exitUnsupported(`the option ${name} of ${functionName}`);
    }
  }
  return options ?? {};
}
