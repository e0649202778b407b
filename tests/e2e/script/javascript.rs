//! JavaScript: its agreement with Node.js, its exit status, and the `donegate` module.

use std::fs;

use serde_json::json;

use super::{get_first_check, get_stdout, write_check};
use crate::support::{Project, RunExt, get_repository_root, has_tools};

const DATA: &str = r#"mkdir -p data/sub/deep && cd data
echo hello > a.txt; echo é > é.txt; echo > .hidden; echo > sub/b.md; echo > sub/deep/c.md
printf '\xff\xfea\xc3' > invalid.bin; echo > run.sh; chmod +x run.sh
ln -s a.txt link; ln -s nothing dangling; ln -s loop loop
echo 'export const value = 1' > library.mjs; echo '{"a": 1}' > package.json"#;

/// Runs `node/NAME` under donegate and under Node.js, and compares their output.
fn compare_with_node(project: &Project, name: &str) {
    if !has_tools(&["node"]) {
        return;
    }
    let sources = get_repository_root().join("tests/e2e/script/node");
    std::process::Command::new("cp").arg("-r").args([sources, project.path("checks")]).run();
    project.sh(DATA).expect_code(0);
    let script = format!("checks/{name}");
    let mut node = project.command("node");
    let node = node.args([&script, "a", "b c"]).env("EXAMPLE", "é").run_with_input("input");
    let expected = node.expect_code(0).stdout;
    let check = json!({
        "script": script, "args": ["a", "b c"], "env": {"EXAMPLE": "é"}, "stdin": "input",
        "expect_stdout": expected,
    });
    project.write("donegate.json", json!({"check": [check]}).to_string());
    project.check(&["--no-native"]).expect_code(0);
}

#[test]
fn assert_module_matches_node() {
    compare_with_node(&Project::new(), "assert.js");
}

#[test]
fn console_output_matches_node() {
    compare_with_node(&Project::new(), "console.js");
}

#[test]
fn file_reads_match_node() {
    Project::for_each_user().iter().for_each(|project| compare_with_node(project, "files.js"));
}

#[test]
fn file_writes_match_node() {
    Project::for_each_user().iter().for_each(|project| compare_with_node(project, "writes.js"));
}

#[test]
fn module_loading_and_timers_match_node() {
    compare_with_node(&Project::new(), "modules.mjs");
}

#[test]
fn path_module_matches_node() {
    compare_with_node(&Project::new(), "path.js");
}

#[test]
fn buffers_and_collation_match_node() {
    compare_with_node(&Project::new(), "text.js");
}

#[test]
fn builtin_modules_export_every_name_that_node_does() {
    if !has_tools(&["node"]) {
        return;
    }
    let project = Project::new();
    let listing =
        "for (const name of 'assert buffer console fs fs/promises os path url util'.split(' '))
        console.log(name, ...Object.keys(require(name)).filter((key) => key[0] !== '_'))";
    let names = project.command("node").args(["-e", listing]).run().expect_code(0).stdout;
    let fields = format!("stdin = '''{names}'''\nexpect_stdout = ''");
    write_check(&project, "exports.mjs", include_str!("exports.mjs"), &fields);
    project.check(&[]).expect_code(0);
}

#[test]
fn script_with_any_kind_of_failure_never_passes() {
    let cases = [
        ("js", "throw null", 1),
        ("js", "undeclared", 1),
        ("js", "let x = ;", 1),
        ("js", "Promise.reject(new Error())", 1),
        ("js", "(async () => { await 1; throw 1 })()", 1),
        ("js", "Promise.reject(1); process.exit(0)", 1),
        ("js", "process.on('unhandledRejection', () => {}); Promise.reject(1)", 1),
        ("js", "process.on('uncaughtException', () => process.exit(0)); throw 1", 1),
        ("js", "process.on('exit', () => { process.exitCode = 0 }); throw 1", 1),
        ("js", "process.on('exit', () => { process.exitCode = 4 })", 4),
        ("js", "setTimeout(() => { throw 1 }, 1)", 1),
        ("js", "queueMicrotask(() => { throw 1 })", 1),
        ("js", "process.exitCode = 3", 3),
        ("js", "process.exitCode = '3'; process.exit()", 3),
        ("js", "process.exitCode = 256", 1),
        ("js", "process.exitCode = true", 1),
        ("js", "process.exit(-1)", 255),
        ("js", "try { process.exit(2) } finally { process.exit(0) }", 2),
        ("js", "require('donegate').report('finding'); process.exit(0)", 1),
        ("js", "await Promise.reject(1)", 1),
        ("js", "(function recurse() { recurse() })()", 1),
        ("js", "(function recurse() { [1].map(recurse) })()", 1),
        ("mjs", "await 1; throw 1", 1),
        ("mjs", "await new Promise(() => {})", 13),
        ("mjs", "import './missing.js'", 1),
        ("mjs", "import('./missing.js')", 1),
        ("mjs", "import { missing } from 'node:fs'", 1),
        ("cjs", "import 'node:fs'", 1),
    ];
    let project = Project::new();
    let mut criteria = String::new();
    for (index, (extension, source, _)) in cases.iter().enumerate() {
        project.write(format!("{index}.{extension}"), source);
        criteria += &format!("[[check]]\nscript = '{index}.{extension}'\n");
    }
    let report = project.write_criteria(&criteria).check(&[]).expect_code(1).json();
    for (index, (_, source, exit_code)) in cases.into_iter().enumerate() {
        let check = &report["checks"][index];
        assert_eq!(
            (&check["status"], &check["exit_code"]),
            (&json!("fail"), &json!(exit_code)),
            "{source}: {check}"
        );
    }
}

#[test]
fn json_that_exhausts_the_native_stack_crashes_despite_catch() {
    let project = Project::new();
    write_check(&project, "check.js", "try { JSON.parse('['.repeat(1e5)) } catch {}", "");
    project.check(&[]).expect_statuses(&["crash"]).expect_text("call stack exhausted");
}

#[test]
fn rejection_that_is_handled_later_in_the_task_passes() {
    let project = Project::new();
    let source = "const promise = Promise.reject(1); await 1; await promise.catch(() => {})";
    write_check(&project, "check.js", source, "");
    project.check(&[]).expect_code(0);
}

#[test]
fn missing_interface_is_an_error_that_names_it_and_cannot_be_caught() {
    let project = Project::new();
    for (code, name) in [
        ("await import('node:child_process')", "the module node:child_process"),
        ("await import('lodash')", "the module lodash"),
        ("fs.openSync('a')", "fs.openSync"),
        ("fs.readFile('a', () => {})", "fs.readFile"),
        ("fs.statSync('.', { bigint: true })", "the option bigint of fs.statSync"),
        ("new URL('https://example.invalid')", "a URL that is not a file path"),
        ("new Intl.Collator()", "Intl"),
        ("process.stdin.on('data', () => {})", "process.stdin"),
    ] {
        let source = format!("import * as fs from 'fs';\ntry {{ {code} }} catch {{}}");
        write_check(&project, "check.js", &source, "");
        let run = project.check(&[]).expect_statuses(&["error"]);
        run.expect_text(&format!("{name} is not available to scripts"));
    }
}

#[test]
fn exception_gives_stack_trace_and_earlier_output() {
    let project = Project::new();
    project.write(
        "checks/helper.js",
        "\nexport function explode() {\n  throw new TypeError('bad');\n}",
    );
    let source = "import { explode } from './helper.js';\nconsole.log('before');\nexplode();";
    write_check(&project, "check.js", source, "");
    let run = project.check(&[]).expect_statuses(&["fail"]).expect_text("TypeError: bad");
    assert_eq!(get_stdout(&run), "before\n");
    run.expect_text("at explode (")
        .expect_text("checks/helper.js:3:")
        .expect_text("checks/check.js:3:");
}

#[test]
fn timeout_gives_stack_trace_and_earlier_output() {
    let project = Project::new();
    let source = "process.stdout.write('before');\nfunction spin() { for (;;) try { for (;;); } catch {} }\n";
    for call in ["spin()", "await 1; spin()", "spin(fs.writeFileSync)"] {
        let source = format!("import fs from 'fs'; {source}{call}");
        write_check(&project, "check.js", &source, "timeout = '1s'\nexpect_exit = 1");
        let run = project.check(&[]).expect_statuses(&["timeout"]);
        assert_eq!(get_stdout(&run), "before");
        run.expect_text("at spin (").expect_text("checks/check.js:3:");
    }
}

#[test]
fn writes_reach_later_checks_and_not_the_workspace() {
    let project = Project::new();
    project.write("checks/read.js", "console.log(require('fs').readFileSync('out/a', 'utf8'))");
    let source = "const fs = require('fs'); fs.mkdirSync('out'); fs.writeFileSync('out/a', 'text')";
    let reader = "[[check]]\nscript = 'checks/read.js'\nexpect_stdout = 'text'";
    write_check(&project, "write.js", source, reader);
    project.check(&[]).expect_code(0);
    assert!(!project.path("out").exists());

    write_check(&project, "write.js", "require('fs')['write' + 'FileSync']('a', '')", "");
    project.check(&[]).expect_statuses(&["error"]).expect_text("names the function");
}

#[test]
fn reads_outside_the_capability_set_fail_unless_granted() {
    for project in Project::for_each_user() {
        let outside = project.home.join("canary.txt");
        project.write(&outside, "outside").write("denied/a.txt", "denied");
        let source = "const fs = require('fs');
            for (const file of process.argv.slice(2)) {
              try { console.log(fs.readFileSync(file, 'utf8')) } catch { console.log('refused') }
            }
            console.log(fs.readdirSync('.').includes('checks'), require('donegate').glob('**/*.txt'))";
        write_check(&project, "check.js", source, &format!("args = [{outside:?}, 'denied/a.txt']"));
        let run = project.check(&["--deny-read", "denied"]);
        assert_eq!(get_stdout(&run), "refused\nrefused\ntrue []\n");
        let run = project.check(&["--allow-read", outside.to_str().unwrap()]);
        assert_eq!(get_stdout(&run), "outside\ndenied\ntrue [ 'denied/a.txt' ]\n");
    }
}

#[test]
fn script_that_exceeds_the_memory_limit_crashes() {
    let project = Project::new();
    project.write("../policy.toml", "[limits]\nmemory = '64MiB'");
    write_check(&project, "check.js", "try { new Uint8Array(200e6).fill(1) } catch {}", "");
    let run = project.check(&["--policy", "../policy.toml"]);
    run.expect_statuses(&["crash"]).expect_text("memory limit");
}

#[test]
fn donegate_module_lists_files_and_changes_relative_to_cwd() {
    let project = Project::new();
    let source = "import { changedFiles, glob, readDiff, report } from 'donegate';
        console.log(JSON.stringify([glob('**/*.txt'), glob(['**', '!sub/**', '!*.log']), changedFiles(),
          changedFiles('*.txt'), readDiff().includes('+new')]));
        report('message', { path: 'a.txt', line: 2 });";
    write_check(&project, "check.js", source, "cwd = 'app'");
    project.write("app/tracked.log", "").write("app/removed.txt", "").write("top.txt", "").commit();
    project.write(".gitignore", "*.log\nbuild\n.gitignore").write("app/build/a.txt", "");
    project.write("app/sub/.a.txt", "new\n").write("app/é\n\".txt", "").write("top.txt", "x");
    fs::remove_file(project.path("app/removed.txt")).unwrap();

    let run = project.check(&["--no-native"]).expect_statuses(&["fail"]);
    let quoted = "é\n\".txt";
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&get_stdout(&run)).unwrap(),
        json!([
            ["sub/.a.txt", quoted],
            [quoted],
            ["removed.txt", "sub/.a.txt", quoted, "../top.txt"],
            ["removed.txt", quoted],
            true
        ])
    );
    let finding = json!([{"path": "a.txt", "line": 2, "message": "message"}]);
    assert_eq!(get_first_check(&run)["findings"], finding);
}

#[test]
fn glob_matches_directories_absolute_patterns_and_every_argument() {
    let project = Project::new();
    let source = "const { glob } = require('donegate'), assert = require('assert');
        for (const patterns of [['src'], ['s*/'], [process.cwd() + '/src/**'], ['none', 'src/*/*'],
            ['.', '!checks', '!*.*']]) assert.deepEqual(glob(...patterns), ['src/a/b'], `${patterns}`);
        assert.throws(() => glob('*', { cwd: 'src' }), TypeError);
        try { glob('/src/**') } catch {}";
    write_check(&project, "check.js", source, "");
    let run = project.write("src/a/b", "").write("src.txt", "").check(&[]);
    run.expect_statuses(&["error"]).expect_text("/src/** is outside the working directory");
}

#[test]
fn changed_files_without_a_base_is_an_error_and_glob_works() {
    let project = Project::new();
    let source = "const { changedFiles, glob } = require('donegate');
        console.log(glob('*.toml')); try { changedFiles() } catch {}";
    write_check(&project, "check.js", source, "");
    let run = project.check(&[]).expect_statuses(&["error"]).expect_text("needs a git repository");
    assert_eq!(get_stdout(&run), "[ 'donegate.toml' ]\n");
}

#[test]
fn document_parsers_return_values_and_the_lines_of_errors() {
    let project = Project::new();
    let source = r#"import assert from 'node:assert/strict';
import { parseToml, parseYaml, parseYamlDocuments } from 'donegate';
assert.deepEqual(
  parseToml('\uFEFFa = [1_000, 0xff, 1.5, -inf]\r\nb = 1979-05-27\n[[c.d]]\ne = 9223372036854775807'),
  { a: [1000, 255, 1.5, -Infinity], b: '1979-05-27', c: { d: [{ e: 9223372036854775807n }] } });
assert.deepEqual(
  parseYaml('a: &a {b: 1, c: 2}\nd:\n  c: 3\n  <<: *a\non: [~, yes, "1", !Ref 2, !!str 3, True, 0x10]\ne: |\n  f\n'),
  { a: { b: 1, c: 2 }, d: { b: 1, c: 3 }, on: [null, 'yes', '1', '2', '3', true, 16], e: 'f\n' });
assert.deepEqual(parseYamlDocuments('a\n---\n- b'), ['a', ['b']]);
assert.deepEqual([parseToml('__proto__ = 1'), parseYaml('__proto__: 1')].map(Object.keys), [['__proto__'], ['__proto__']]);
assert.equal(parseYaml('# empty'), null);
assert.throws(() => parseYaml('a\n---\nb'), /2 documents/);
assert.throws(() => parseToml('a = 1\na = 2'), { name: 'SyntaxError', line: 2 });
for (const text of ['a: 1\na: 2', 'a: 1\nb: [', 'a: 1\nb: *c']) assert.throws(() => parseYaml(text), { line: 2 });"#;
    write_check(&project, "check.js", source, "");
    project.check(&[]).expect_code(0);
}
