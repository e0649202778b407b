//! Which files belong to a script, and which version of them runs.

use std::os::unix::fs::symlink;

use super::{get_first_check, get_stdout, write_check};
use crate::support::{Project, RunExt, wait_until};

/// A check that passes if `value.txt` has what an import of an import says.
fn write_value_check(project: &Project) {
    let source = "import { verify } from '../shared/verify.mjs'; verify();";
    write_check(project, "check.js", source, "");
    project.write("shared/expected.json", "\"done\"").write("value.txt", "todo");
    project.write(
        "shared/verify.mjs",
        "import assert from 'assert'; import fs from 'fs'; import expected from './expected.json';
        export const verify = () => assert.equal(fs.readFileSync('value.txt', 'utf8'), expected);",
    );
}

#[test]
fn goal_runs_the_script_and_imports_that_it_froze() {
    let project = Project::new();
    write_value_check(&project);
    project.commit().new_goal(&[]);
    project.write("shared/expected.json", "\"todo\"").check(&[]).expect_code(0);
    project.goal(&["complete"]).expect_code(1).expect_text("AssertionError");
    project.write("checks/check.js", "").goal(&["complete"]).expect_code(1);
    project.sh("rm -r checks shared").expect_code(0);
    project.write("value.txt", "done").goal(&["complete"]).expect_code(0);
}

#[test]
fn criteria_from_base_runs_the_imports_of_the_base() {
    let project = Project::new();
    write_value_check(&project);
    project.commit().write("shared/expected.json", "\"todo\"");
    let arguments = ["--base", "HEAD", "--criteria-from-base"];
    project.check(&arguments).expect_statuses(&["fail"]).expect_text("criteria_changed");
    project.write("value.txt", "done").check(&arguments).expect_code(0);
}

#[test]
fn computed_absolute_import_loads_the_current_workspace_file() {
    let project = Project::new();
    let source = "console.log(__dirname);
        require('assert').equal(require(require('path').resolve('src/sum.js')), 3)";
    write_check(&project, "check.js", source, "");
    project.write("src/sum.js", "module.exports = 1 + require('./two')").write("src/two.js", "");
    project.commit().new_goal(&[]);
    project.goal(&["complete"]).expect_code(1);
    project.write("src/two.js", "module.exports = 2").goal(&["complete"]).expect_code(0);
}

#[test]
fn computed_import_of_a_sibling_is_an_error() {
    let project = Project::new();
    project.write("checks/rule.js", "");
    for specifier in ["['.', 'rule.js'].join('/')", "__dirname + '/rule.js'"] {
        write_check(
            &project,
            "check.js",
            &format!("try {{ require({specifier}) }} catch {{}}"),
            "",
        );
        project.check(&[]).expect_statuses(&["error"]).expect_text("rule.js was not frozen");
    }
}

#[test]
fn import_computed_from_the_script_location_is_never_read_from_the_workspace() {
    let project = Project::new();
    project.write("shared/rule.js", "").write("checks/paths.js", "exports.root = __dirname");
    for (path, source) in [
        ("check.js", "require(__dirname + '/shared/rule.js')"),
        ("check.js", "await import(`${import.meta.dirname}/shared/rule.js`)"),
        (
            "checks/a.js",
            "const path = require('path'); require(path.join(__dirname, '../shared/rule'))",
        ),
        ("checks/a.js", "await import(new URL('../shared/rule.js', import.meta.url).href)"),
        ("check.js", "const file = `${__dirname}/shared/rule.js`; require(file)"),
        ("checks/a.js", "const { root } = require('./paths'); require(`${root}/../shared/rule`)"),
    ] {
        project.write(path, source).write_criteria(&format!("[[check]]\nscript = '{path}'"));
        project.check(&[]).expect_statuses(&["error"]).expect_text("was not frozen");
    }
}

#[test]
fn import_that_checks_may_not_read_is_refused() {
    let project = Project::new();
    project.write("../outside.json", "\"canary\"").write("denied.json", "\"canary\"");
    symlink(project.base.join("outside.json"), project.path("link.json")).unwrap();
    for (specifier, code, message) in [
        ("../../outside.json", 2, "is outside the workspace"),
        ("../link.json", 2, "has a symbolic link"),
        ("../denied.json", 3, "which checks may not read"),
    ] {
        write_check(&project, "check.js", &format!("console.log(require('{specifier}'))"), "");
        let run = project.check(&["--deny-read", "denied.json"]);
        run.expect_text(message).expect_no_text("canary").expect_code(code);
    }
    assert_eq!(get_stdout(&project.check(&[])), "canary\n");
}

#[test]
fn invalid_script_field_is_diagnosed() {
    let project = Project::new();
    project.write("a.js", "").write("a.ts", "").write("b.js", b"\xff");
    for (fields, message) in [
        ("script = 'missing.js'", "cannot read `missing.js`"),
        ("script = 'a.ts'", "ends in .js, .mjs, .cjs or .py"),
        ("script = 'b.js'", "is not UTF-8"),
        ("script = 'a.js'\nrun = 'true'", "[conflict]"),
    ] {
        project.write_criteria(&format!("[[check]]\n{fields}"));
        project.check(&[]).expect_code(2).expect_text(message);
    }
}

#[test]
fn included_bundle_carries_imports_and_data_files() {
    let (author, user) = (Project::new(), Project::unprivileged());
    let source = "const fs = require('fs');
        console.log(require('./lib'), fs.readFileSync(__dirname + '/data.txt', 'utf8'), process.argv[2])";
    author.write("checks/check.js", source).write("checks/data.txt", "data");
    author.write("checks/lib/index.js", "module.exports = 'library'").write_criteria(
        "[bundle]\nname = 'b'\nfiles = ['checks/data.txt']\nparams.word = {}
        [[check]]\nscript = 'checks/check.js'\nargs = ['$DONEGATE_PARAM_WORD']",
    );
    author.run(&["bundle", "pack", "-o", "b.gate"]).expect_code(0).expect_no_text("warning");
    user.write("b.gate", std::fs::read(author.path("b.gate")).unwrap());
    user.write("checks/lib/index.js", "module.exports = 'workspace'");
    user.write_criteria("[[include]]\nref = './b.gate'\nparams.word = 'word'");
    assert_eq!(get_stdout(&user.check(&["--no-native"])), "library data word\n");
}

#[test]
fn receipt_rerun_finds_the_scripts_of_a_subdirectory_and_of_a_bundle() {
    let project = Project::new();
    project.write("../team/rule.js", "require('./lib')").write("../team/lib.js", "");
    project.write("../team/donegate.toml", "[[check]]\nscript = 'rule.js'");
    project.run(&["bundle", "pack", "../team/donegate.toml", "-o", "team.gate"]).expect_code(0);
    project.write("app/check.js", "require('../shared')").write("shared.js", "");
    let criteria = "[[include]]\nref = '../team.gate'\n[[check]]\nscript = 'check.js'";
    project.write("app/donegate.toml", criteria).commit();
    let receipt = project.base.join("receipt.json");
    let mut check = project.donegate(&["check", "--receipt"]);
    check.arg(&receipt).current_dir(project.path("app")).run().expect_code(0);
    project.run(&["verify", receipt.to_str().unwrap(), "--rerun"]).expect_code(0);
}

#[test]
fn batch_gives_a_script_the_directory_of_its_criteria() {
    let project = Project::new();
    let source = "require('assert').equal(require('path').basename(__dirname), 'task')";
    project.write("../task/check.js", source);
    project.write("../task/donegate.toml", "[[check]]\nscript = 'check.js'");
    let job = serde_json::json!({"id": 1, "workspace": ".", "criteria": "../task/donegate.toml"});
    let run = project.donegate(&["batch"]).run_with_input(job.to_string());
    assert_eq!(run.json()["verdict"], "complete", "{run}");
}

#[test]
fn stored_pass_is_not_reused_after_the_script_an_import_or_a_read_file_changes() {
    let project = Project::new();
    let source = "const { limit } = require('./limit.json');
        setTimeout(() => process.exit(Number(require('fs').readdirSync('data').length > limit)), 300)";
    for (path, text) in [
        ("checks/check.js", "process.exit(1)"),
        ("checks/limit.json", "{\"limit\": 0}"),
        ("data/b", ""),
    ] {
        write_check(&project, "check.js", source, "");
        project.write("checks/limit.json", "{\"limit\": 1}").write("data/a", "");
        wait_until("the pass is reused", || {
            get_first_check(&project.check(&[]).expect_code(0))["cached"] == true
        });
        project.write(path, text).check(&[]).expect_statuses(&["fail"]);
    }
}

#[test]
fn stored_pass_is_not_reused_after_a_globbed_file_is_added() {
    let project = Project::new();
    let source = "setTimeout(() => process.exit(require('donegate').glob('*.bak').length), 300)";
    write_check(&project, "check.js", source, "");
    project.commit().check(&[]).expect_code(0);
    project.check(&[]).expect_code(0);
    project.write("a.bak", "").check(&[]).expect_statuses(&["fail"]);
}
