// `process`, and the rules that give the script its exit status.

import native, { loadLibrary } from './native.js';
import { addStubs, createError, exitUnsupported } from './errors.js';

const UNSETTLED_AWAIT_STATUS = 13;

/** What makes the script fail, whatever status it exits with. */
export const state = { hasFailed: false, isEntryPending: false };
/** @type {Map<Promise<unknown>, unknown>} */
const rejections = new Map();
/** @type {Record<string, Function[]>} */
const listeners = { exit: [], uncaughtException: [], unhandledRejection: [] };
let exitCode;

/** @param {number} fd */
function createStream(fd) {
  const write = (chunk, ...rest) => {
    if (typeof chunk === 'string') native.writeText(fd, chunk.toWellFormed());
    else native.writeBytes(fd, loadLibrary('buffer').toBinaryString(chunk));
    if (typeof rest.at(-1) === 'function') queueMicrotask(rest.at(-1));
    return true;
  };
  return addStubs(fd === 1 ? 'process.stdout.' : 'process.stderr.', { fd, write }, 'end on once');
}

function addListener(event, listener) {
  (listeners[event] ?? exitUnsupported(`the event ${event} of process`)).push(listener);
  return process;
}

/** Calls each listener at most once, since a listener may call `process.exit`. */
function emitEvent(event, value) {
  while (listeners[event].length) listeners[event].shift()(value);
}

const process = {
  argv: ['node', '', ...native.args],
  execArgv: [],
  env: native.env,
  platform: 'linux',
  arch: 'wasm32',
  pid: 1,
  version: 'v26.0.0',
  versions: { node: '26.0.0' },
  stdout: createStream(1),
  stderr: createStream(2),
  on: addListener,
  once: addListener,
  cwd: () => workingDirectory,
  chdir(directory) {
    workingDirectory = loadLibrary('fs').resolveDirectory(directory);
  },
  nextTick: (callback, ...args) => queueMicrotask(() => callback(...args)),
  get exitCode() {
    return exitCode;
  },
  set exitCode(code) {
    const number = typeof code === 'string' && code !== '' ? Number(code) : code;
    if (code != null && !Number.isInteger(number)) {
      const message = `The "code" argument must be an integer. Received ${String(code)}`;
      const isNumber = typeof code === 'number';
      throw isNumber
        ? createError(RangeError, 'ERR_OUT_OF_RANGE', message)
        : createError(TypeError, 'ERR_INVALID_ARG_TYPE', message);
    }
    exitCode = number ?? undefined;
  },
  exit(code) {
    if (code !== undefined) process.exitCode = code;
    emitEvent('exit', exitCode ?? 0);
    exitIfRejected();
    // Truncation to eight bits, as in Node.js, would turn 256 into a pass.
    native.exit(exitCode & 255 || (exitCode || state.hasFailed ? 1 : 0));
  },
};
let workingDirectory = native.env.PWD;
const { exit } = process;

export default addStubs('process.', process, `abort addListener argv0 cpuUsage emit emitWarning
  execPath getBuiltinModule getegid geteuid getgid getuid hrtime kill loadEnvFile memoryUsage off
  ppid release removeAllListeners removeListener resourceUsage stdin title umask uptime`);

/** @type {Native['hooks']['trackRejection']} */
export function trackRejection(promise, reason, isHandled) {
  if (isHandled) rejections.delete(promise);
  else rejections.set(promise, reason);
}

/** Forgets every rejection with `reason`, which the caller throws instead. */
export function discardRejections(reason) {
  for (const [promise, other] of rejections) {
    if (Object.is(other, reason)) rejections.delete(promise);
  }
}

export function exitIfRejected() {
  for (const reason of rejections.values()) exitWithException(reason, 'unhandledRejection');
}

/** Unlike in Node.js, a listener for `event` cannot make the script pass. */
export function exitWithException(exception, event = 'uncaughtException') {
  state.hasFailed = true;
  rejections.clear();
  exitCode = 1;
  const text = loadLibrary('inspect').inspect(exception);
  native.writeText(2, `${exception instanceof Error ? '' : 'Uncaught '}${text}\n`.toWellFormed());
  emitEvent(event, exception);
  exit();
}

/** Exits because the event loop is empty. */
export function exitWhenIdle() {
  if (state.isEntryPending) {
    native.writeText(2, 'A top-level await never settled\n');
    state.hasFailed = true;
    exitCode ||= UNSETTLED_AWAIT_STATUS;
  }
  exit();
}
