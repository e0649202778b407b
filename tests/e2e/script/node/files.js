const fs = require('fs');
const show = require('./show');

const describe = (stats) => [stats.isFile(), stats.isDirectory(), stats.isSymbolicLink()].join();
for (const file of ['data', 'data/', 'data/a.txt', 'data/a.txt/', 'data/a.txt/b', 'data/link', 'data/dangling',
  'data/loop', 'data/run.sh', 'data/sub/../a.txt', 'data/missing/../a.txt', 'missing', '', 'data/é.txt', 'a\0b', undefined]) {
  console.log('--', file);
  show(
    () => fs.existsSync(file),
    () => fs.readFileSync(file, 'utf8'),
    () => fs.readFileSync(file),
    () => fs.readFileSync(file, { encoding: 'hex' }),
    () => describe(fs.statSync(file)),
    () => describe(fs.lstatSync(file)),
    () => fs.statSync(file, { throwIfNoEntry: false })?.mode,
    () => fs.readdirSync(file),
    () => fs.readlinkSync(file),
    () => fs.accessSync(file),
    () => fs.accessSync(file, fs.constants.X_OK),
  );
}
try {
  fs.readFileSync('missing');
} catch (error) {
  console.log(error.message, error instanceof Error, { ...error });
}
show(
  () => [fs.statSync('data/a.txt').size, fs.statSync('data/a.txt').mtime],
  () => fs.realpathSync('data/link'),
  () => fs.readFileSync('data/invalid.bin', 'utf8'),
  () => fs.readFileSync(0, 'utf8'),
  () => fs.readdirSync('data', { recursive: true }).sort(),
  () => fs.readdirSync('data', { recursive: true, withFileTypes: true })
    .map((entry) => `${entry.parentPath} ${entry.name} ${describe(entry)}`).sort(),
  ...['data/*.txt', 'data/**', '**/*.md', './data/*/*', 'data/{a.txt,b}', 'data/.*', 'data/s?b/**/*.md', 'missing/**']
    .map((pattern) => () => fs.globSync(pattern).sort()),
  () => fs.globSync(['**/*.md', '*.txt'], { cwd: 'data', exclude: ['sub/deep/**'] }).sort(),
  () => [process.chdir('data/sub'), fs.readdirSync('.'), require('path').basename(process.cwd())],
);
fs.promises.readFile('../a.txt', 'utf8').then(console.log);
