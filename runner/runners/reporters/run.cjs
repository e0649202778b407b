// One run's results file and environment.
'use strict';
const { appendFileSync, unlinkSync } = require('node:fs');
const { join } = require('node:path');

/** Creates a results file for `runner`. Returns undefined if that is not permitted. */
function createRun(runner) {
  const path = join(__dirname, 'results', `${runner}.${process.pid}-${process.hrtime.bigint()}`);
  try {
    appendFileSync(path, '');
  } catch {
    return undefined;
  }
  let isOpen = true;
  const close = (action) => {
    if (isOpen) action();
    isOpen = false;
  };
  const records = [];
  const run = {
    addTest(status, file, titles = []) {
      const name = [file, titles.join(' > ')].filter(Boolean).join('::');
      records.push(`${status} ${name.replaceAll('\n', ' ')}\n`);
    },
    addFocusedFile: (file) => records.push(`focused ${file}\n`),
    finish: () => close(() => appendFileSync(path, `${records.join('')}end\n`)),
    discard: () => close(() => unlinkSync(path)),
  };
  // A nonzero status already shows that the run did not succeed.
  process.on('exit', (status) => status && run.discard());
  return run;
}

/** Removes `entry` from the list in `variable`, and unsets `variable` if nothing remains. */
function removeEntry(variable, separator, entry) {
  const list = `${separator}${process.env[variable] ?? ''}${separator}`;
  const remainder = list.replaceAll(`${separator}${entry}${separator}`, separator);
  if (remainder === list) return;
  if (remainder.length > 2) process.env[variable] = remainder.slice(1, -1);
  else delete process.env[variable];
}

/** Hides the reporters from the tests in this process, and from the processes that they start. */
function restoreEnvironment() {
  removeEntry('NODE_OPTIONS', ' ', `--require=${__dirname}/preload.cjs`);
  removeEntry('NODE_OPTIONS', ' ', `--require="${__dirname}/preload.cjs"`);
  removeEntry('PYTHONPATH', ':', __dirname);
  removeEntry('PATH', ':', `${__dirname}/bin`);
}

/** Like `createRun`, but returns undefined inside another run. */
function startRun(runner) {
  if (process.env.DONEGATE_TEST_RUN) return undefined;
  process.env.DONEGATE_TEST_RUN = runner;
  // The worker processes of the other runners need the preload.
  if (runner === 'mocha' || runner === 'vitest') restoreEnvironment();
  return createRun(runner);
}

module.exports = { createRun, restoreEnvironment, startRun };
