// Records the events of Mocha's runner.
'use strict';
const { realpathSync } = require('node:fs');
const { startRun } = require('./run.cjs');

function listFocusedFiles(suite) {
  const focused = [...suite._onlyTests, ...suite._onlySuites];
  return [...focused.map(({ file }) => file), ...suite.suites.flatMap(listFocusedFiles)];
}

function disableBail(suite) {
  suite.bail(false);
  suite.suites.forEach(disableBail);
}

function recordEvents(run, runner, { dryRun }) {
  const focusedFiles = new Set(listFocusedFiles(runner.suite));
  const testCount = runner.suite.total();
  runner.once('start', () => {
    if (runner.suite.total() < testCount) focusedFiles.forEach((file) => run.addFocusedFile(file));
  });
  const statuses = { pass: dryRun ? 'skipped' : 'passed', fail: 'failed', pending: 'skipped' };
  for (const [event, status] of Object.entries(statuses)) {
    runner.on(event, (test) => run.addTest(status, test.file, test.titlePath()));
  }
  runner.once('end', run.finish);
}

function attachReporter(Mocha) {
  const { loadFilesAsync } = Mocha.prototype;
  const { runAsync } = Mocha.Runner.prototype;
  if (!runAsync) return;
  let run;
  Mocha.prototype.loadFilesAsync = function (...args) {
    run ??= startRun('mocha');
    return loadFilesAsync.apply(this, args);
  };
  Mocha.Runner.prototype.runAsync = function (settings) {
    run ??= startRun('mocha');
    if (run && process.env.DONEGATE_TEST_FILTER) this.grep(new RegExp(process.env.DONEGATE_TEST_FILTER), false);
    if (run && process.env.DONEGATE_TEST_ALL) {
      disableBail(this.suite);
      // The workers of `--parallel` get these options.
      if (settings?.options) settings.options.bail = false;
    }
    if (run) recordEvents(run, this, settings?.options ?? {});
    return runAsync.call(this, settings);
  };
}

const root = /^.*\/node_modules\/mocha(?=\/)/.exec(realpathSync(process.argv[1]))?.[0];
if (root && !process.env.DONEGATE_TEST_RUN) {
  const exported = require(root);
  attachReporter(exported.default ?? exported);
}
