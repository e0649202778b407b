// Records the events of `node --test`. A `--test-reporter` option would conflict with the user's.
'use strict';
const { readFileSync } = require('node:fs');
const { resolve } = require('node:path');
const { Readable } = require('node:stream');
const { createRun, startRun } = require('./run.cjs');

/** Whether `file` declares tests, rather than being a plain script that is itself one test. */
function declaresTests(file) {
  try {
    return /node:test|^\s*(test|it|describe|suite)\(/m.test(readFileSync(file, 'utf8'));
  } catch {
    return false;
  }
}

function recordEvents(run, stream) {
  const titles = [];
  stream.on('test:start', ({ name, nesting }) => titles.splice(nesting, Infinity, name));
  const recordTest = (status, { name, nesting, details, skip, todo, expectFailure, ...location }) => {
    const file = location.entryFile ?? location.file;
    const isSkipped = [skip, todo, expectFailure].some((mark) => mark || mark === '');
    if (nesting === 0 && resolve(name) === file) {
      // Node.js reports a file in which no test ran as one test.
      if (status === 'failed' || !declaresTests(file)) run.addTest(status, file);
    } else if (details.type !== 'suite' || details.error?.failureType === 'hookFailed') {
      run.addTest(isSkipped ? 'skipped' : status, file, [...titles.slice(0, nesting), name]);
    }
  };
  stream.on('test:pass', (data) => recordTest('passed', data));
  stream.on('test:fail', (data) => recordTest('failed', data));
  stream.on('test:diagnostic', ({ message, file }) => {
    if (!file && message.startsWith('duration_ms ')) run.finish();
  });
}

function watchRunner() {
  const run = startRun('node');
  if (!run) return;
  const filter = process.env.DONEGATE_TEST_FILTER;
  if (filter && process.allowedNodeEnvironmentFlags.has('--test-name-pattern')) {
    // The process of each test file inherits it.
    process.env.NODE_OPTIONS += ` --test-name-pattern=${filter}`;
  }
  Readable.prototype.emit = function (...args) {
    if (this.constructor.name === 'TestsStream') {
      delete Readable.prototype.emit;
      recordEvents(run, this);
    }
    return Object.getPrototypeOf(Readable.prototype).emit.apply(this, args);
  };
}

// The runner counts a file whose process exits 0 as passed. This leaves an unfinished run instead.
function watchTestFile() {
  process.env.DONEGATE_TEST_RUN = 'node-file';
  const run = declaresTests(process.argv[1]) && createRun('node');
  if (!run) return;
  process.once('beforeExit', run.discard);
  process.once('exit', () => {
    // With --test-force-exit, the harness itself calls process.exit.
    if (/process\.exit .*\n.*node:internal\/test_runner/.test(new Error().stack)) run.discard();
  });
}

if (process.env.DONEGATE_TEST_RUN === 'node' && process.env.NODE_TEST_CONTEXT) watchTestFile();
else if (process.execArgv.includes('--test')) watchRunner();
