// Records the results that Jest's `runCLI` returns.
'use strict';
const Module = require('node:module');
const { startRun } = require('./run.cjs');

function recordResults(run, { testResults }) {
  for (const { testFilePath, testExecError, testResults: tests, hasFocusedTests } of testResults) {
    if (testExecError) run.addTest('failed', testFilePath);
    for (const { status, failing, ancestorTitles, title } of tests) {
      const known = (status === 'passed' && !failing) || status === 'failed' ? status : 'skipped';
      run.addTest(known, testFilePath, [...ancestorTitles, title]);
    }
    if (hasFocusedTests && tests.some(({ status }) => status === 'pending')) {
      run.addFocusedFile(testFilePath);
    }
  }
  run.finish();
}

function wrapCore(core) {
  function runCLI(options, projects) {
    const runsNoTests = options.listTests || options.showConfig || options.clearCache;
    const run = runsNoTests ? undefined : startRun('jest');
    if (run && process.env.DONEGATE_TEST_FILTER) options.testNamePattern = process.env.DONEGATE_TEST_FILTER;
    if (run && process.env.DONEGATE_TEST_ALL) options.bail = 0;
    return core.runCLI(options, projects).then((outcome) => {
      if (run) recordResults(run, outcome.results);
      return outcome;
    });
  }
  return Object.create(core, { runCLI: { value: runCLI, enumerable: true } });
}

// Only the state of jest-circus, in the worker, distinguishes a focus from a skip.
function wrapCircus(circus) {
  const runFile = circus.default ?? circus;
  return (...args) =>
    runFile(...args).then((result) => {
      const { global } = args[2];
      const keys = Object.getOwnPropertySymbols(global ?? {});
      const key = keys.find(({ description }) => description === 'JEST_STATE_SYMBOL');
      if (key && global[key]?.hasFocusedTests) result.hasFocusedTests = true;
      return result;
    });
}

const load = Module._load;
Module._load = function (request, ...rest) {
  const exports = load.call(this, request, ...rest);
  if (request === '@jest/core') return wrapCore(exports);
  return /\/jest-circus\/(build\/)?runner\.js$/.test(request) ? wrapCircus(exports) : exports;
};
