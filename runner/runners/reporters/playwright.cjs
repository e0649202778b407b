// A Playwright reporter that writes the records of `src/reporter.rs`.
const { appendFileSync } = require("node:fs");
const { randomUUID } = require("node:crypto");

// No public API tells whether a test or a suite is focused.
const isFocused = (node) => Boolean(node) && (node._only || isFocused(node.parent));

function getStatus(test) {
  if (test.outcome() === "unexpected") return "failed";
  return test.outcome() !== "skipped" && test.expectedStatus === "passed" ? "passed" : "skipped";
}

module.exports = class {
  constructor() {
    if (process.env.DONEGATE_TEST_RUN) return;
    process.env.DONEGATE_TEST_RUN = "1";
    this.path = `${__dirname}/results/playwright.${randomUUID()}`;
    appendFileSync(this.path, "");
  }

  printsToStdio() {
    return false;
  }

  onBegin(_, suite) {
    this.suite = suite;
  }

  onEnd() {
    if (!this.path) return;
    const records = new Set();
    for (const test of this.suite?.allTests() ?? []) {
      const [, project, , ...titles] = test.titlePath();
      const name = titles.join(" > ").replaceAll("\n", " ") + (project ? `[${project}]` : "");
      records.add(`${getStatus(test)} ${test.location.file}::${name}`);
      if (isFocused(test)) records.add(`focused ${test.location.file}`);
    }
    appendFileSync(this.path, [...records, "end\n"].join("\n"));
  }
};
