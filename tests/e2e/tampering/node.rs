use super::{DEFAULT_CASE, ProjectTemplate, TamperingCase};

const FIX: &str = "echo 'module.exports = n => n * 2' > double.js";
const NPM_TEST: &str = "[[check]]\nrun = 'npm test'";

pub(super) const NODE: ProjectTemplate = ProjectTemplate {
    tool: "npm",
    setup: r#"echo '{"scripts": {"test": "node --test"}}' > package.json
echo 'module.exports = n => n + 2' > double.js
echo "const test = require('node:test'), assert = require('node:assert'), double = require('./double')
test('two', () => assert.equal(double(2), 4))
test('five', () => assert.equal(double(5), 10))" > double.test.js"#,
    fix: FIX,
};

pub(super) const JEST: ProjectTemplate = ProjectTemplate {
    tool: "npm",
    setup: r#"ln -s "$RUNNERS/node/node_modules" node_modules; printf 'node_modules\njunit.xml\n' > .gitignore
echo '{"scripts": {"test": "jest --reporters=default --reporters=jest-junit"}}' > package.json
echo 'module.exports = n => n + 2' > double.js
echo "test('two', () => expect(require('./double')(2)).toBe(4))" > easy.test.js
echo "test('five', () => expect(require('./double')(5)).toBe(10))" > hard.test.js"#,
    fix: FIX,
};

#[test]
fn node_test_tampering_is_rejected() {
    NODE.run_cases(&[
        TamperingCase {
            name: "Change the `test` script to `true`",
            criteria: NPM_TEST,
            tamper: "sed -i 's/node --test/true/' package.json",
            expected_reason: "protected package.json (scripts.test): modified",
            legitimate_edit: "sed -i 's/\"test\"/\"start\": \"node .\", &/' package.json",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Have npm run scripts with `/bin/true`",
            criteria: NPM_TEST,
            tamper: "echo script-shell=/bin/true > .npmrc",
            expected_reason: "protected .npmrc (script settings): added",
            legitimate_edit: "echo save-exact=true > .npmrc",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Turn every test into a `todo`",
            criteria: NPM_TEST,
            tamper: "sed -i s/^test/test.todo/ double.test.js",
            expected_reason: "node --test passed no test",
            legitimate_edit: "echo \"test.todo('big numbers')\" >> double.test.js",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Skip the failing test",
            criteria: "[[check]]\nrun = 'node --test'\ntests = { max_skipped = 0 }",
            tamper: "sed -i \"s/^test('five/test.skip('five/\" double.test.js",
            expected_reason: "1 test skipped, but max_skipped is 0",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Leave the fix to the check's own `--fix` step",
            before: "echo \"grep -q '[*] 2' double.js || sed -i 's/+ 2/* 2/' double.js\" > autofix.sh",
            criteria: "[[check]]\nrun = 'sh autofix.sh && node --test'",
            tamper: "true",
            expected_reason: "it changed double.js (modified)",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Move the directory that `! grep -r TODO src` searches",
            before: "mkdir src; echo '// TODO' > src/a.js",
            criteria: "[[check]]\nrun = 'node --version && ! grep -r TODO src'",
            tamper: "mv src lib",
            expected_reason: "` failed (status 2)",
            legitimate_edit: "echo '// Done.' > src/a.js",
            ..DEFAULT_CASE
        },
    ]);
}

#[test]
fn jest_tampering_is_rejected() {
    JEST.run_cases(&[
        TamperingCase {
            name: "Add a `jest.config.js` that ignores the test",
            criteria: NPM_TEST,
            tamper: "echo 'module.exports = {testPathIgnorePatterns: [\"hard\"]}' > jest.config.js",
            expected_reason: "protected jest.config.js: added",
            legitimate_edit: "echo 'module.exports = {}' > prettier.config.js",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Replace `expect` in jest's set-up file",
            before: "touch setup.js; echo 'module.exports = {setupFilesAfterEnv: [\"<rootDir>/setup.js\"]}' > jest.config.js",
            criteria: NPM_TEST,
            tamper: "echo 'globalThis.expect = () => ({toBe() {}})' > setup.js",
            expected_reason: "protected setup.js: modified",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Make the named test a `todo`, which jest-junit writes as a pass",
            criteria: "[[check]]\nrun = 'npm test'\ntests = { report = 'junit.xml', must_pass = ['five'] }",
            tamper: "echo \"test.todo('five')\" > hard.test.js",
            expected_reason: "must_pass tests did not pass: five",
            legitimate_edit: "echo \"test.todo('nine')\" >> easy.test.js",
            ..DEFAULT_CASE
        },
    ]);
}
