// Loads donegate's reporter if this Node.js process is a test runner. Node.js runs this at start-up.
'use strict';
const { readFileSync, statSync } = require('node:fs');
const { createRun, restoreEnvironment } = require('./run.cjs');

const MAX_TEST_FILE_BYTES = 1 << 20;

function importsNodeTest(path) {
  try {
    // Reading a pipe would consume the program's input.
    const file = statSync(path);
    if (!file.isFile() || file.size > MAX_TEST_FILE_BYTES) return false;
    return /(from|require\(|import\()\s*['"]node:test['"]/.test(readFileSync(path, 'utf8'));
  } catch {
    return false;
  }
}

function selectReporter() {
  if (process.env.NODE_TEST_CONTEXT || process.execArgv.includes('--test')) return 'node';
  const program = /(?:node_modules\/(?:\.bin\/)?|\/(?=[^/]+$))_?(jest|react-scripts|vitest|mocha)\b/;
  const name = program.exec(process.argv[1])?.[1];
  return name === 'react-scripts' ? 'jest' : name;
}

// node:test emits no event for a test that `only` excludes, and does not export its `Test` class.
function watchFocus() {
  let run;
  const hook = require('node:async_hooks').createHook({
    init(_id, type, _triggerId, resource) {
      if (type !== 'Test') return;
      hook.disable();
      const prototype = Object.getPrototypeOf(resource);
      const { applyFilters } = prototype;
      if (!applyFilters) return;
      prototype.applyFilters = function () {
        applyFilters.call(this);
        if (run || !this.filtered || this.filteredByName || this.filteredByTag || this.only === false) return;
        const focused = this.parent.subtests.find((test) => test.only || test.hasOnlyTests);
        run = createRun('node');
        run?.addFocusedFile((focused ?? this).loc?.file ?? process.argv[1]);
        run?.finish();
      };
    },
  });
  hook.enable();
}

// Jest's workers need the preload, so it stays until a process creates a test's context.
function restoreEnvironmentBeforeTests() {
  const vm = require('node:vm');
  const { createContext } = vm;
  vm.createContext = (...args) => {
    if (process.env.DONEGATE_TEST_RUN) restoreEnvironment();
    return createContext(...args);
  };
}

const reporter = selectReporter();
const outerRun = process.env.DONEGATE_TEST_RUN;
const isWorker = outerRun === 'node' && reporter === 'node';
const runsNodeTestsInProcess = reporter
  ? reporter === 'node' && /-isolation[= ]none/.test(`${process.execArgv.join(' ')} ${process.env.NODE_OPTIONS}`)
  : importsNodeTest(process.argv[1]);
try {
  if (isWorker || (runsNodeTestsInProcess && !outerRun)) watchFocus();
  if (reporter === 'jest' && !outerRun) restoreEnvironmentBeforeTests();
  if (reporter) require(`./${reporter}.cjs`);
} catch {
  // An unsupported version of the runner is counted by its summary.
}

const wrapperDirectory = `${__dirname}/bin`;
if (outerRun || runsNodeTestsInProcess) {
  restoreEnvironment();
} else if (!reporter && process.env.PATH?.split(':').includes(wrapperDirectory) === false) {
  // The wrapper removed itself from PATH, and a package manager's scripts need it.
  process.env.PATH = `${wrapperDirectory}:${process.env.PATH}`;
}
