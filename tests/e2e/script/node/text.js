const show = require('./show');

for (const encoding of ['utf8', 'latin1', 'ascii', 'hex', 'base64', 'base64url']) {
  console.log(Buffer.from('é😀?>\ud800').toString(encoding), Buffer.from('6f+_ é=', encoding));
}
const buffer = Buffer.from('abcabc');
show(
  () => [buffer.length, `${buffer}`, buffer.toString('utf8', 1, 3), buffer.slice(-2), buffer.subarray(1, 2), JSON.stringify(buffer)],
  () => [buffer.includes(0), buffer.includes('ca'), buffer.indexOf('b', 2), buffer.indexOf(98, -3), buffer.lastIndexOf('a'), buffer.lastIndexOf(97)],
  () => [buffer.equals(Buffer.from('abcabc')), Buffer.compare(buffer, Buffer.from('b')), Buffer.concat([buffer, buffer], 8)],
  () => [Buffer.byteLength('é'), Buffer.isBuffer(buffer), Buffer.isBuffer(new Uint8Array()), Buffer.alloc(2, 1), Buffer.from([257])],
  () => Buffer.from(1),
  () => [new TextEncoder().encode('é'), new TextDecoder().decode(Buffer.from('\uFEFFé')), new TextDecoder().decode(Buffer.from([255]))],
  () => new TextDecoder('utf-8', { fatal: true }).decode(Buffer.from([255])),
  () => [btoa('a'), atob('YQ==')],
);

const words = ['a', 'B', 'A', 'b', '', 'a b', 'a-b', 'a_b', 'ab', 'aB', 'Ab', 'é', 'e', 'E', 'è', 'ê', 'f', 'ée', 'eé', 'ñ',
  'v10', 'v9', 'v09', '/docs', '*.js', '.github', ...Array.from({ length: 95 }, (_, index) => String.fromCharCode(32 + index))];
for (const options of [undefined, { numeric: true }, { sensitivity: 'base' }, { sensitivity: 'accent' }, { sensitivity: 'case' }]) {
  console.log(words.toSorted((first, second) => first.localeCompare(second, undefined, options)).join(' '));
}
