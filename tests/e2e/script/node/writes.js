const fs = require('node:fs');
const path = require('node:path');
const show = require('./show');

const root = fs.mkdtempSync('output-');
process.chdir(root);
show(
  () => root.length,
  () => [fs.writeFileSync('a', 'é'), fs.appendFileSync('a', Buffer.from([0, 255])), fs.readFileSync('a')],
  () => fs.writeFileSync('a', 'b', { flag: 'wx' }),
  () => [fs.writeFileSync('a', '6869', 'hex'), fs.readFileSync('a', 'utf8')],
  () => fs.writeFileSync('a', 1),
  () => fs.writeFileSync('missing/a', ''),
  () => fs.mkdirSync('b/c'),
  () => path.relative('.', fs.mkdirSync('b/c', { recursive: true })),
  () => fs.mkdirSync('b/c', { recursive: true }),
  () => fs.mkdirSync('a', { recursive: true }),
  () => fs.mkdirSync('b'),
  () => [fs.copyFileSync('a', 'b/c/d'), fs.renameSync('a', 'e'), fs.readdirSync('.', { recursive: true }).sort()],
  () => fs.rmdirSync('b'),
  () => fs.rmSync('b'),
  () => fs.rmSync('missing'),
  () => fs.rmSync('missing', { force: true }),
  () => [fs.rmSync('b', { recursive: true }), fs.unlinkSync('e'), fs.mkdirSync('b'), fs.readdirSync('b')],
);
process.chdir('..');
fs.rmSync(root, { recursive: true });
console.log(fs.existsSync(root));
