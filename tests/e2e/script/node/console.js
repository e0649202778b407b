const util = require('node:util');

class Point { x = 1; }
class Child extends Point {}
const cycle = { name: 'cycle' };
cycle.self = [cycle];
const range = (length) => Array.from({ length }, (_, index) => index);
for (const value of [
  -0, 1e21, NaN, 10n, null, undefined, Symbol('a'), true, '', [], {}, ['a', "b'", `c'"`, 'd\'"`', '\n\t\\\0\x7f\ud800é'],
  { a: 1, 'b-c': 2, 3: 4, $d: 5, [Symbol('e')]: 6 }, { a: { b: { c: { d: 1 } } } }, [[[[1]], []]], [1, , , 4],
  range(7), range(30), range(120), range(12).map((index) => `file-${index * 37}.js`), range(8).map((id) => ({ id })),
  range(7).map((index) => 'long name '.repeat(index)), { text: 'line\n'.repeat(20) }, { text: 'x'.repeat(100) },
  ...range(8).map((index) => ({ first: 'a'.repeat(20), second: 'b'.repeat(24 + index) })),
  new Map([['a', { b: 1 }]]), new Set([1, 'a']), new Map(), new Date(0), /a/g, new Point(), new Child(), Point, Child,
  function named() {}, async () => {}, Object.assign(() => {}, { a: 1 }), Object.create(null), cycle,
  Object.assign(Object.create(null), { a: 1 }), { get a() { return 1; }, set b(_) {} }, new Uint8Array(3),
  Buffer.from('ab'), Buffer.alloc(60), Object(1), Object('ab'), Promise.resolve(1), new Promise(() => {}),
  /(?<word>b)/.exec('ab'), { name: 'app', dependencies: { first: '^1.0.0', second: '^2.0.0' }, files: ['dist', 'src'] },
]) console.log(value);

console.log('%s|%d|%i|%f|%j|%O|%c|%%|%x', 'a', '2.5', 2.5, '1.5', { a: 1 }, [1], 'css', 'rest', { b: 2 });
console.log('%s %s %s %s %s', null, 1n, { a: { b: 1 } }, Symbol('s'));
console.log('100%', '%%', 1);
console.log('%%');
console.log();
console.log(util.inspect('a'), util.inspect({ a: { b: { c: { d: { e: 1 } } } } }, { depth: null }), util.format(1, 'a'));
console.group('group');
console.info('a\nb');
console.groupEnd();
process.stdout.write('no newline ');
process.stdout.write(Buffer.from('é\n'));
console.log(new TypeError('message').stack.split('\n')[0], process.argv.slice(2), process.env.EXAMPLE);
