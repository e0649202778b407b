const path = require('node:path');
const show = require('./show');

const paths = ['', '.', '..', '/', '//', '///', 'a', 'a/', '/a', '//a', 'a//b', 'a/b//', './a', '../a',
  'a/..', 'a/../..', '/../a', '/a/./b/../c/', '.a', '.a.b', 'a.', 'a..', '..a', '...', 'a.b/c', 'a.tar.gz',
  '/a.b/', 'é/ü.js', 'a/.', '../../'];
for (const first of paths) {
  const names = ['normalize', 'dirname', 'basename', 'extname', 'isAbsolute', 'parse', 'resolve'];
  console.log(JSON.stringify([first, ...names.map((name) => path[name](first))]));
  console.log(path.format(path.parse(first)), ...['.gz', 'a'].map((suffix) => path.basename(`${first}a.gz`, suffix)));
  for (const second of paths) {
    console.log(path.join(first, second), path.resolve('/x', first, second), path.relative(first, second));
  }
}
for (const pattern of ['*', '*.js', '**', '**/*.js', 'a/**', 'a/**/c.*', '?/*', '{a,b}/*.{js,md}', '[a-b]', '[!a]', '.*', 'a+b']) {
  const files = ['a', 'b', '.a', 'x.js', 'a/x.js', 'a/b/c.js', 'a/c.md', '.git/x.js', 'a+b', 'aab'];
  console.log(pattern, files.filter((file) => path.matchesGlob(file, pattern)).join());
}
show(() => path.join('a', 1), () => path.dirname(), () => path.resolve(null), () => path.join(),
  () => path.format({ name: 'a', ext: 'b' }), () => path.posix.sep + path.delimiter);
