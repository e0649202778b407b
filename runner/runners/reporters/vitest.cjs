// Records the results that Vitest passes to its reporters. A `--reporter` option would replace the
// reporters in the user's configuration.
'use strict';
const { readFileSync } = require('node:fs');
const { registerHooks } = require('node:module');
const { startRun } = require('./run.cjs');

const COMMANDS_WITHOUT_TESTS = /^(list|bench|init|doctor|--(clearCache|clear-cache|listTags|list-tags))$/;

function hasFocusedTest({ task }) {
  // Older versions do not pass `containsOnly` to the main process.
  const call = /^\s*(it|test|describe|suite)(\.\w+)*\.only\b/m;
  return task.containsOnly ?? call.test(readFileSync(task.filepath, 'utf8'));
}

function recordModule(run, testModule) {
  const file = testModule.moduleId;
  const project = testModule.project.name ? [testModule.project.name] : [];
  if (testModule.errors().length > 0) run.addTest('failed', file);
  const tests = [...testModule.children.allTests()];
  for (const test of tests) {
    const { state } = test.result();
    const isCounted = state === 'failed' || (state === 'passed' && !test.options.fails);
    run.addTest(isCounted ? state : 'skipped', file, [...project, test.fullName]);
  }
  if (tests.some((test) => test.options.mode === 'skip') && hasFocusedTest(testModule)) {
    run.addFocusedFile(file);
  }
}

function attachReporter(Vitest) {
  const run = startRun('vitest');
  if (!run) return;
  const { report } = Vitest.prototype;
  Vitest.prototype.report = function (event, ...args) {
    if (event === 'onInit' && process.env.DONEGATE_TEST_FILTER) {
      this.setGlobalTestNamePattern?.(process.env.DONEGATE_TEST_FILTER);
    }
    if (event === 'onInit' && process.env.DONEGATE_TEST_ALL) {
      for (const { config } of [this, ...this.projects]) config.bail = 0;
    }
    if (event === 'onTestRunEnd') {
      for (const testModule of args[0]) recordModule(run, testModule);
      run.finish();
    }
    return report.call(this, event, ...args);
  };
}

// No module exports the class, so a statement is appended to the one that declares it.
if (!process.env.DONEGATE_TEST_RUN && !process.argv.some((word) => COMMANDS_WITHOUT_TESTS.test(word))) {
  const hooks = registerHooks({
    load(url, context, loadNext) {
      const loaded = loadNext(url, context);
      const source = url.includes('/vitest/dist/') ? String(loaded.source) : '';
      if (!source.includes('\nclass Vitest {') || !source.includes('"onTestRunEnd"')) return loaded;
      hooks.deregister();
      globalThis[Symbol.for('donegate')] = attachReporter;
      return { ...loaded, source: `${source}\nglobalThis[Symbol.for('donegate')](Vitest);` };
    },
  });
}
