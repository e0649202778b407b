// `node:assert` and `node:assert/strict`. Generated messages are shorter than those of Node.js.

import { loadLibrary } from './native.js';
import { addStubs, createError } from './errors.js';

const inspect = (value) => loadLibrary('inspect').inspect(value, { depth: 20 });
const isEqual = (...args) => loadLibrary('equality').isEqual(...args);

class AssertionError extends Error {
  constructor({ message, actual, expected, operator, generatedMessage = false }) {
    super(message);
    Object.assign(this, { generatedMessage, code: 'ERR_ASSERTION', actual, expected, operator });
  }
}
Object.defineProperty(AssertionError.prototype, 'name', { value: 'AssertionError', writable: true });

/** @returns {never} */
function throwFailure(message, generated, details) {
  if (message instanceof Error) throw message;
  throw new AssertionError({ ...details, message: message ?? generated, generatedMessage: message == null });
}

function ok(actual, message) {
  if (!actual) throwFailure(message, `${inspect(actual)} == true`, { actual, expected: true, operator: '==' });
}

const createComparison = (operator, relation, compare) => (...args) => {
  if (args.length < 2) {
    throw createError(TypeError, 'ERR_MISSING_ARGS', 'The "actual" and "expected" arguments must be specified');
  }
  const [actual, expected, message] = args;
  if (compare(actual, expected)) return;
  throwFailure(message, `Expected ${inspect(actual)} ${relation} ${inspect(expected)}`, { actual, expected, operator });
};

/** Returns a comparison and its negation, named `name` and `negatedName`. */
const createComparisons = (name, negatedName, verb, compare) => ({
  [name]: createComparison(name, `to ${verb}`, compare),
  [negatedName]: createComparison(negatedName, `not to ${verb}`, (...pair) => !compare(...pair)),
});

const createMatch = (operator, relation, isExpected) => createComparison(operator, relation, (text, pattern) => {
  if (pattern instanceof RegExp) return typeof text === 'string' && pattern.test(text) === isExpected;
  throw createError(TypeError, 'ERR_INVALID_ARG_TYPE', 'The "regexp" argument must be an instance of RegExp');
});

/** @param {RegExp | Function | object} expected */
function matchesError(error, expected) {
  if (expected instanceof RegExp) return expected.test(String(error));
  if (typeof expected === 'function') {
    if (expected.prototype && error instanceof expected) return true;
    return expected !== Error && !Error.isPrototypeOf(expected) && expected.call({}, error) === true;
  }
  const keys = [...Object.keys(expected), ...(expected instanceof Error ? ['name', 'message'] : [])];
  return Object(error) === error && keys.every((key) => {
    const isPattern = expected[key] instanceof RegExp && typeof error[key] === 'string';
    return isPattern ? expected[key].test(error[key]) : key in error && isEqual(error[key], expected[key], true);
  });
}

/** `outcome` is `{ error }`, or `undefined` if nothing was thrown. */
function expectError(operator, outcome, expected, message) {
  if (typeof expected === 'string') return expectError(operator, outcome, undefined, expected);
  const details = { actual: outcome?.error, expected, operator };
  if (!outcome) {
    const noun = operator === 'throws' ? 'exception' : 'rejection';
    throwFailure(undefined, `Missing expected ${noun}${message ? `: ${message}` : '.'}`, details);
  }
  if (expected != null && !matchesError(outcome.error, expected)) {
    throwFailure(message, `The error does not match ${inspect(expected)}`, details);
  }
}

function expectNoError(operator, outcome, expected, message) {
  if (typeof expected === 'string') return expectNoError(operator, outcome, undefined, expected);
  if (!outcome) return;
  if (expected != null && !matchesError(outcome.error, expected)) throw outcome.error;
  const generated = `Got unwanted exception${message ? `: ${message}` : '.'}`;
  throwFailure(undefined, generated, { actual: outcome.error, expected, operator });
}

function captureError(action) {
  if (typeof action !== 'function') {
    throw createError(TypeError, 'ERR_INVALID_ARG_TYPE', 'The "fn" argument must be of type function');
  }
  try {
    return void action();
  } catch (error) {
    return { error };
  }
}

function captureRejection(action) {
  const promise = typeof action === 'function' ? action() : action;
  if (typeof promise?.then !== 'function') {
    throw createError(TypeError, 'ERR_INVALID_RETURN_VALUE', 'Expected a promise');
  }
  return promise.then(() => undefined, (error) => ({ error }));
}

const members = {
  AssertionError,
  ok,
  fail: (message) => throwFailure(message, 'Failed', { operator: 'fail' }),
  ...createComparisons('equal', 'notEqual', 'equal', (left, right) => left == right || Object.is(left, right)),
  ...createComparisons('strictEqual', 'notStrictEqual', 'strictly equal', Object.is),
  ...createComparisons('deepEqual', 'notDeepEqual', 'deeply equal', (left, right) => isEqual(left, right, false)),
  ...createComparisons('deepStrictEqual', 'notDeepStrictEqual', 'deeply equal', (left, right) => isEqual(left, right, true)),
  match: createMatch('match', 'to match', true),
  doesNotMatch: createMatch('doesNotMatch', 'not to match', false),
  throws: (action, ...rest) => expectError('throws', captureError(action), ...rest),
  doesNotThrow: (action, ...rest) => expectNoError('doesNotThrow', captureError(action), ...rest),
  rejects: async (action, ...rest) => expectError('rejects', await captureRejection(action), ...rest),
  doesNotReject: async (action, ...rest) => expectNoError('doesNotReject', await captureRejection(action), ...rest),
  ifError(actual) {
    if (actual == null) return;
    const generated = `ifError got unwanted exception: ${actual.message ?? inspect(actual)}`;
    throwFailure(undefined, generated, { actual, expected: null, operator: 'ifError' });
  },
};

const createAssert = (overrides) =>
  addStubs('assert.', Object.assign((...args) => ok(...args), members, overrides), 'Assert partialDeepStrictEqual');

export const strict = createAssert({
  equal: members.strictEqual,
  notEqual: members.notStrictEqual,
  deepEqual: members.deepStrictEqual,
  notDeepEqual: members.notDeepStrictEqual,
});
strict.strict = strict;

export default createAssert({ strict });
