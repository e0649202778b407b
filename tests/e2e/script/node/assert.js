const assert = require('node:assert');
const show = require('./show');

class Point { x = 1; }
const createValues = () => {
  const cycle = {};
  cycle.self = cycle;
  return [0, -0, 1, '1', '', NaN, null, undefined, true, 1n, [], [1], ['1'], [1, 2], [2, 1], [,], [undefined], {},
    { x: 1 }, { x: '1' }, { x: undefined }, { y: undefined }, { x: [{ y: 1 }] }, { x: [{ y: 2 }] }, new Point(),
    Object.create(null), { [Symbol.for('a')]: 1 }, new Date(0), new Date(1), /a/, /a/g, new Set([1, 2]), new Set([2, 1]),
    new Set([{ x: 1 }]), new Set([{ x: 2 }]), new Map([[1, 2]]), new Map([[2, 1]]), new Map([[1, '2']]), new Error('a'),
    new Error('b'), new TypeError('a'), Buffer.from('a'), Buffer.from('b'), new Uint8Array([97]), new ArrayBuffer(1),
    new ArrayBuffer(2), Object(1), Object(2), new WeakMap(), () => {}, cycle];
};
const passes = (action) => {
  try {
    return action() ?? 'y';
  } catch (error) {
    return error instanceof assert.AssertionError ? '.' : error.name;
  }
};
for (const name of ['equal', 'notEqual', 'strictEqual', 'notStrictEqual', 'deepEqual', 'notDeepEqual', 'deepStrictEqual', 'notDeepStrictEqual']) {
  const isComparable = (value) => name.includes('eep') || typeof value !== 'object' || value === null;
  const [firsts, seconds] = [createValues().filter(isComparable), createValues().filter(isComparable)];
  firsts.forEach((first, index) => {
    console.log(name, index, seconds.map((second) => passes(() => assert[name](first, second))).join(''));
  });
}

const fail = () => { throw Object.assign(new TypeError('bad input'), { code: 1 }); };
show(
  () => assert(1), () => assert(0), () => assert.ok(), () => assert.fail(), () => assert.equal(undefined),
  () => assert(0, new RangeError('own')), () => assert.strict.equal(1, '1'), () => require('assert/strict').deepEqual([1], ['1']),
  () => assert.match('a', /a/), () => assert.match('a', /b/), () => assert.match(1, /1/), () => assert.match('a', 'a'),
  () => assert.doesNotMatch('a', /a/), () => assert.doesNotMatch(undefined, /a/), () => assert.ifError(null), () => assert.ifError(0),
  () => assert.throws(() => {}), () => assert.throws(1), () => assert.doesNotThrow(fail), () => assert.doesNotThrow(fail, RangeError),
  ...[undefined, 'message', TypeError, RangeError, Error, /bad/, /good/, { code: 1 }, { code: '1' }, { message: /^bad/ },
    { other: undefined }, () => true, () => 1, new TypeError('other')].map((expected) => () => assert.throws(fail, expected)),
);
try {
  assert.ok(0, 'custom');
} catch ({ message, actual, expected, operator, generatedMessage }) {
  console.log(message, actual, expected, operator, generatedMessage);
}
Promise.allSettled([assert.rejects(async () => fail(), TypeError), assert.rejects(async () => {}), assert.rejects(fail),
  assert.doesNotReject(async () => fail())]).then((results) => console.log(results.map(({ status }) => status)));
