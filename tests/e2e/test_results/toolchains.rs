//! Counting the tests of bun, Deno, Playwright, Maven, Gradle, CTest, RSpec, PHPUnit and dotnet.

use serde_json::{Value, json};

use crate::support::{Project, RunExt, find_installed, has_tools};

/// A command, its expected numbers of passed, failed and skipped tests, and part of the expected
/// reason for its failure, which is empty for a pass.
type Case<'a> = (&'a str, [u64; 3], &'a str);

/// Runs each case as a check, with no network. Returns the checks' reports.
fn assert_cases(project: &Project, cases: &[Case]) -> Value {
    let mut command = project.donegate(&["check", "--json", "--allow-read"]);
    command.arg(find_installed("toolchains").unwrap_or_else(|| project.path(".")));
    for variable in ["DO_NOT_TRACK", "DENO_NO_UPDATE_CHECK"] {
        command.env(variable, "1").args(["--allow-env", variable]);
    }
    for (run, ..) in cases {
        command.args(["--run", run]);
    }
    let checks = command.run().json()["checks"].take();
    let mismatches = cases.iter().enumerate().filter_map(|(index, (run, counts, reason))| {
        let check = &checks[index];
        let get_count = |name| check["tests"][name].as_u64().unwrap_or(0);
        let is_match = ["passed", "failed", "skipped"].map(get_count) == *counts
            && (check["status"] == "pass") == reason.is_empty()
            && check["reason"].as_str().unwrap_or_default().contains(reason);
        (!is_match).then(|| format!("{run}: expected {counts:?} and {reason:?}, got {check}\n"))
    });
    let mismatches: String = mismatches.collect();
    assert!(mismatches.is_empty(), "{mismatches}");
    checks
}

fn list_passing_names(check: &Value) -> Value {
    let mut names = check["tests"]["passing"].as_array().cloned().unwrap_or_default();
    names.sort_by_key(Value::to_string);
    names.into()
}

#[test]
fn bun_results_are_counted() {
    if !has_tools(&["bun"]) {
        return;
    }
    let project = Project::new();
    let tests =
        "describe('g', () => { test('a', () => {}) }); test.skip('s', () => {}); test.todo('t')";
    let failing = "test('f', () => { throw 1 })";
    project
        .write(
            "package.json",
            r#"{"scripts": {"early": "bun test ./exit.js", "focus": "bun test ./each.js"}}"#,
        )
        .write("bunfig.toml", "[test]\npreload = ['./setup.js']")
        .write("setup.js", "globalThis.isPreloaded = true")
        .write("a.test.js", tests)
        .write("b.test.js", tests)
        .write("preload.js", "test('p', () => { expect(isPreloaded).toBe(true); test.only })")
        .write("skip.js", "test.skip('s', () => {})")
        .write("empty.js", "")
        .write("fail.js", failing)
        .write(
            "exit.js",
            format!("test('a', () => {{}}); test('e', () => process.exit(0)); {failing}"),
        )
        .write("only.js", format!("test.only('a', () => {{}}); {failing}"))
        .write(
            "each.js",
            format!("describe.only.each([1])('g', () => {{ it('a', () => {{}}) }}); {failing}"),
        );
    let checks = assert_cases(
        &project,
        &[
            ("bun test", [2, 0, 4], ""),
            ("FORCE_COLOR=1 bun test", [2, 0, 4], ""),
            ("bun test --dots", [2, 0, 4], ""),
            ("bun test --parallel", [2, 0, 4], ""),
            ("bun test ./preload.js", [1, 0, 0], ""),
            ("bun setup.js", [0, 0, 0], ""),
            ("bun test ./fail.js", [0, 1, 0], "exit"),
            ("bun test ./skip.js", [0, 0, 1], "bun test passed no test"),
            ("bun test ./empty.js", [0, 0, 0], "bun test passed no test"),
            ("bun run early", [0, 0, 0], "bun test was ended early"),
            ("bun test ./only.js", [1, 0, 0], "focused"),
            ("bun run focus", [1, 0, 0], "focused"),
        ],
    );
    assert_eq!(list_passing_names(&checks[0]), json!(["a.test.js::g > a", "b.test.js::g > a"]));
}

#[test]
fn deno_results_are_counted() {
    if !has_tools(&["deno"]) {
        return;
    }
    let project = Project::new();
    let tests = "Deno.test('a', async t => { await t.step('b', () => console.log('text')) }); Deno.test.ignore('s', () => {})";
    let failing = "Deno.test('f', () => { throw 1 })";
    project
        .write("a.test.js", tests)
        .write("b.test.js", tests)
        .write("fail.js", failing)
        .write("exit.js", format!("Deno.exit(0); {failing}"))
        .write(
            "unsanitized.js",
            format!("Deno.test('e', {{ sanitizeExit: false }}, () => Deno.exit(0)); {failing}"),
        )
        .write("only.js", format!("Deno.test.only('a', () => {{}}); {failing}"));
    let checks = assert_cases(
        &project,
        &[
            ("deno test", [4, 0, 2], ""),
            ("NO_COLOR=1 deno test --parallel", [4, 0, 2], ""),
            ("deno test --reporter=dot", [4, 0, 2], ""),
            ("deno test --no-run", [0, 0, 0], ""),
            ("deno test fail.js", [0, 1, 0], "exit"),
            ("deno test --filter /^s$/", [0, 0, 2], "deno test passed no test"),
            ("deno test --filter typo", [0, 0, 0], "deno test passed no test"),
            ("deno test exit.js a.test.js", [2, 0, 1], "deno test was ended early"),
            ("deno test unsanitized.js", [0, 0, 0], "deno test"),
            ("deno test only.js", [1, 0, 0], "exit"),
        ],
    );
    let expected = json!(["a.test.js::a", "a.test.js::b", "b.test.js::a", "b.test.js::b"]);
    assert_eq!(list_passing_names(&checks[0]), expected);
    assert_eq!(list_passing_names(&checks[1]), expected);
}

#[test]
fn playwright_results_are_counted() {
    let Some(modules) = find_installed("toolchains/node/node_modules") else {
        return;
    };
    let project = Project::new();
    std::os::unix::fs::symlink(modules, project.path("node_modules")).unwrap();
    let tests = "test.describe('g', () => { test('a', () => {}) }); test.skip('s', () => {})";
    let failing = "test('f', () => { throw 1 })";
    for (name, source) in [
        ("pass1", tests.to_owned()),
        ("pass2", tests.to_owned()),
        ("skip", "test.skip('s', () => {})".to_owned()),
        ("flaky", "test('f', () => { if (!test.info().retry) throw 1 })".to_owned()),
        ("fail", failing.to_owned()),
        ("exit", format!("process.exit(0); {failing}")),
        ("only", format!("test.only('a', () => {{}}); {failing}")),
    ] {
        let source = format!("const {{ test }} = require('@playwright/test'); {source}");
        project.write(format!("{name}.spec.js"), source);
    }
    let checks = assert_cases(
        &project,
        &[
            ("playwright test pass", [2, 0, 2], ""),
            ("playwright test pass1 --reporter=json", [1, 0, 1], ""),
            ("PW_TEST_REPORTER= FORCE_COLOR=1 playwright test pass1", [1, 0, 1], ""),
            ("playwright test flaky --retries=1", [1, 0, 0], ""),
            ("playwright test fail", [0, 1, 0], "exit"),
            ("playwright test skip", [0, 0, 1], "playwright passed no test"),
            ("playwright test exit", [0, 0, 0], "playwright was ended early"),
            ("playwright test only", [1, 0, 0], "focused"),
        ],
    );
    assert_eq!(
        list_passing_names(&checks[0]),
        json!(["pass1.spec.js::g > a", "pass2.spec.js::g > a"])
    );
}

#[test]
fn rspec_results_are_counted() {
    if !has_tools(&["rspec"]) {
        return;
    }
    let project = Project::new();
    let tests = "RSpec.describe('G') { it('a') {}; xit('s') {}; it('p') { pending; raise } }";
    project
        .write(".rspec", "--require ./helper.rb")
        .write("helper.rb", "RSpec.configure { |config| config.filter_run_when_matching :focus }")
        .write("spec/a_spec.rb", tests)
        .write("spec/b_spec.rb", tests)
        .write("fail.rb", "RSpec.describe('G') { it('f') { raise } }")
        .write("load.rb", "exit 0")
        .write(
            "exit.rb",
            "RSpec.describe('G') { it('a') {}; it('e') { exit 0 }; it('f') { raise } }",
        )
        .write("only.rb", "RSpec.describe('G') { fit('a') {}; it('f') { raise } }");
    let checks = assert_cases(
        &project,
        &[
            ("rspec", [2, 0, 4], ""),
            ("SPEC_OPTS= rspec --force-color", [2, 0, 4], ""),
            ("rspec --format json", [2, 0, 4], ""),
            ("rspec fail.rb", [0, 1, 0], "exit"),
            ("rspec -e 'G s'", [0, 0, 2], "rspec passed no test"),
            ("rspec -e typo", [0, 0, 0], "rspec passed no test"),
            ("rspec load.rb", [0, 0, 0], "rspec was ended early"),
            ("rspec exit.rb", [1, 0, 1], "rspec was ended early"),
            ("rspec only.rb", [1, 0, 0], "focused"),
        ],
    );
    assert_eq!(
        list_passing_names(&checks[0]),
        json!(["spec/a_spec.rb::G a", "spec/b_spec.rb::G a"])
    );
}

#[test]
fn minitest_and_test_unit_results_are_counted() {
    if !has_tools(&["ruby", "rspec"]) {
        return;
    }
    let project = Project::new();
    for (file, library, class, skip) in [
        ("mini.rb", "minitest/autorun", "Minitest::Test", "skip"),
        ("unit.rb", "test/unit", "Test::Unit::TestCase", "omit"),
    ] {
        let methods = format!("def test_ok = assert(true); def test_skip = {skip}");
        project.write(file, format!("require '{library}'; class A < {class}; {methods}; end"));
    }
    project
        .write("spec/a_spec.rb", "require 'minitest/autorun'; RSpec.describe('a') { it('b') {} }");
    assert_cases(
        &project,
        &[
            ("ruby mini.rb && ruby unit.rb", [2, 0, 2], ""),
            ("ruby mini.rb -n test_skip", [0, 0, 1], "passed no test"),
            ("ruby unit.rb -n test_skip", [0, 0, 1], "passed no test"),
            ("ruby -r minitest/autorun -e ''", [0, 0, 0], "passed no test"),
            ("rspec", [1, 0, 0], ""),
        ],
    );
}

#[test]
fn phpunit_results_are_counted() {
    if !has_tools(&["phpunit"]) {
        return;
    }
    let project = Project::new();
    let passing = "function testOk() { $this->assertTrue(true); }";
    for (class, methods) in [
        ("PassTest", passing.to_owned()),
        ("SkipTest", format!("{passing} function testSkip() {{ $this->markTestSkipped(); }}")),
        ("FailTest", "function testFail() { $this->fail(); }".to_owned()),
        ("ExitTest", format!("{passing} function testExit() {{ exit(0); }}")),
        ("EmptyTest", String::new()),
    ] {
        let source =
            format!("<?php class {class} extends PHPUnit\\Framework\\TestCase {{ {methods} }}");
        project.write(format!("{class}.php"), source);
    }
    assert_cases(
        &project,
        &[
            ("phpunit --colors=always PassTest.php", [1, 0, 0], ""),
            ("phpunit --testdox SkipTest.php", [1, 0, 1], ""),
            ("phpunit --version", [0, 0, 0], ""),
            ("phpunit FailTest.php", [0, 1, 0], "exit"),
            ("phpunit --filter testSkip SkipTest.php", [0, 0, 1], "phpunit passed no test"),
            ("phpunit --filter typo PassTest.php", [0, 0, 0], "phpunit passed no test"),
            ("phpunit EmptyTest.php", [0, 0, 1], "phpunit passed no test"),
            ("phpunit ExitTest.php", [0, 0, 0], "phpunit was ended early"),
        ],
    );
}

#[test]
fn ctest_results_are_counted() {
    if !has_tools(&["ctest"]) {
        return;
    }
    let project = Project::new();
    project.write("empty/.keep", "").write(
        "CTestTestfile.cmake",
        "add_test(ok true)\nadd_test([[ends with.]] true)\nadd_test(fail false)\n\
         add_test(skip false)\nset_tests_properties(skip PROPERTIES SKIP_RETURN_CODE 1)\n\
         add_test(off false)\nset_tests_properties(off PROPERTIES DISABLED 1)\n",
    );
    let checks = assert_cases(
        &project,
        &[
            ("ctest -E fail", [2, 0, 2], ""),
            ("CLICOLOR_FORCE=1 ctest -E fail -V -j2", [2, 0, 2], ""),
            ("ctest -R ok --repeat until-fail:3", [1, 0, 0], ""),
            ("ctest -N", [0, 0, 0], ""),
            ("ctest", [2, 1, 2], "exit"),
            ("ctest -R 'skip|off'", [0, 0, 2], "ctest passed no test"),
            ("ctest -R typo", [0, 0, 0], "ctest passed no test"),
            ("cd empty && ctest", [0, 0, 0], "ctest passed no test"),
        ],
    );
    assert_eq!(list_passing_names(&checks[0]), json!(["ends with.", "ok"]));
}

/// Two JUnit 4 classes with a test of one name. `MODE` makes one test fail or exit.
fn create_java_project() -> Project {
    let project = Project::new();
    project
        .write("src/test/java/ATest.java", "import org.junit.*; public class ATest { @Test public void ok() {} @Ignore @Test public void skip() {} }")
        .write(
            "src/test/java/BTest.java",
            r#"import org.junit.*; public class BTest { @Test public void ok() {
                 if ("exit".equals(System.getenv("MODE"))) System.exit(0);
                 Assert.assertNull(System.getenv("MODE")); } }"#,
        );
    project
}

#[test]
fn maven_results_are_counted() {
    if !has_tools(&["mvn"]) {
        return;
    }
    let project = create_java_project();
    project
        .write(".mvn/maven.config", "--offline -Dmaven.repo.local=/usr/share/maven-repo")
        .write(".mvn/jvm.config", "-XX:TieredStopAtLevel=1")
        .write(
            "pom.xml",
            "<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>a</artifactId><version>1</version>\
             <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>\
             <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies></project>",
        );
    let checks = assert_cases(
        &project,
        &[
            ("mvn -q test", [2, 0, 1], ""),
            ("mvn test -DdisableXmlReport", [2, 0, 1], ""),
            ("mvn test -DskipTests", [0, 0, 0], "maven passed no test"),
            ("MODE=fail mvn -B test -Dmaven.test.failure.ignore", [1, 1, 1], "fail"),
            ("MODE=exit mvn test -DforkCount=0 -Dtest=BTest", [0, 0, 0], "maven"),
        ],
    );
    assert_eq!(list_passing_names(&checks[0]), json!(["ATest::ok", "BTest::ok"]));
}

#[test]
fn gradle_results_are_counted() {
    if !has_tools(&["gradle"]) {
        return;
    }
    let project = create_java_project();
    project.write("gradle.properties", "org.gradle.jvmargs=-XX:TieredStopAtLevel=1").write(
        "build.gradle",
        "plugins { id 'java' }\n\
         dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }\n\
         test.enabled = System.getenv('MODE') != 'disabled'\n\
         if (System.getenv('MODE') == 'skip') test.filter.includeTestsMatching('ATest.skip')\n",
    );
    let checks = assert_cases(
        &project,
        &[
            ("gradle -g /tmp/gradle --offline test", [2, 0, 1], ""),
            // The task would be up to date, and the next run would find the old reports.
            ("gradle -g /tmp/gradle --offline -q check", [2, 0, 1], ""),
            ("MODE=skip gradle -g /tmp/gradle --offline check", [0, 0, 1], "gradle passed no test"),
            (
                "MODE=disabled gradle -g /tmp/gradle --offline test",
                [0, 0, 0],
                "gradle passed no test",
            ),
            (
                "MODE=exit gradle -g /tmp/gradle --offline test --tests BTest",
                [0, 0, 1],
                "gradle passed no test",
            ),
        ],
    );
    assert_eq!(list_passing_names(&checks[0]), json!(["ATest::ok", "BTest::ok"]));
}

/// The test frameworks of .NET need NuGet, so this replays each logger's format.
#[test]
fn dotnet_summary_formats_are_counted() {
    let project = Project::new();
    let format_line = |outcome: &str, passed: u8, skipped: u8| {
        let total = passed + skipped;
        format!(
            "{outcome} - Failed:     0, Passed: {passed:5}, Skipped: {skipped:5}, Total: {total:5}, Duration: 9 ms - A.dll (net10.0)\n"
        )
    };
    project
        .write_script("replay", "#!/bin/sh\ncat \"$1\"\n")
        .write("minimal", format_line("Passed! ", 2, 1) + &format_line("Skipped!", 0, 1))
        .write("normal", "Test Run Successful.\nTotal tests: 3\n     Passed: 2\n    Skipped: 1\n Total time: 0.5333 Seconds\n")
        .write("terminal", "Test summary: total: 3, failed: 0, succeeded: 2, skipped: 1, duration: 0.9s\n")
        .write("platform", "Test run summary: Passed!\n  total: 3\n  failed: 0\n  succeeded: 2\n  skipped: 1\n  duration: 743ms\n")
        .write("skipped", format_line("Skipped!", 0, 1))
        .write("filtered", "No test matches the given testcase filter `typo` in /src/A.dll\n")
        .write("unrelated", "Total tests: 3\n  failed: 1\n");
    assert_cases(
        &project,
        &[
            ("./replay minimal", [2, 0, 2], ""),
            ("./replay normal", [2, 0, 1], ""),
            ("./replay terminal", [2, 0, 1], ""),
            ("./replay platform", [2, 0, 1], ""),
            ("./replay skipped", [0, 0, 1], "dotnet test passed no test"),
            ("./replay filtered", [0, 0, 0], "dotnet test passed no test"),
            ("./replay unrelated", [0, 0, 0], ""),
        ],
    );
}
