#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { readFile } from 'fs/promises';
import { createRequire } from 'node:module';
import * as path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import common, { named } from './modules/common.js';
import data from './modules/data.json' with { type: 'json' };
import { count, increment } from './modules/module.js';

const require = createRequire(import.meta.url);
increment();
console.log(common, named, data, count, require('./modules/module.js').count, require('./modules/directory'));
console.log((await import('./modules/module.js')).count, require('./modules/data') === data);
console.log(import.meta.main, import.meta.filename === process.argv[1], import.meta.dirname, import.meta.url);
console.log(fileURLToPath(new URL('..', import.meta.url)), pathToFileURL('a b#%é~.txt').href, path.sep);
console.log(readFileSync(new URL('../data/a.txt', import.meta.url), 'utf8'), await readFile('data/a.txt'));
console.log((await import(path.resolve('data/library.mjs'))).value, require(path.resolve('data/package.json')));
await import('./modules/missing.js').catch(() => console.log('missing'));
try {
  require('./modules/throws.mjs');
} catch (error) {
  console.log(error.message);
}

const interval = setInterval(() => [console.log('interval'), clearInterval(interval)], 1);
clearTimeout(setTimeout(() => console.log('cleared')));
setTimeout(() => console.log('unreferenced'), 1e6).unref();
queueMicrotask(() => console.log('microtask'));
process.on('exit', (code) => console.log('exit', code));
console.log(await new Promise((resolve) => setTimeout(resolve, 20, 'timeout')));
