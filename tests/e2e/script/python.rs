//! Python scripts, and the example bundle that has one.
//!
//! Building the runtime and compiling it are slow, so one user runs every script.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use super::{get_first_check, get_stdout, write_check};
use crate::support::{Project, Run, RunExt, find_installed, get_repository_root, has_tools};

/// The state directory's `python`, after a build.
static RUNTIMES: LazyLock<PathBuf> = LazyLock::new(|| {
    let project = Project::new();
    let directory = project.state.join("code").read_link().unwrap().with_file_name("python");
    fs::create_dir_all(&directory).unwrap();
    symlink(&directory, project.state.join("python")).unwrap();
    write_check(&project, "check.py", "", "");
    project.run(&["bundle", "pack", "-o", "a.gate"]).expect_code(0);
    directory
});

fn install_runtime(project: Project) -> Option<Project> {
    has_tools(&["componentize-py"]).then(|| {
        Command::new("cp").arg("-r").args([&*RUNTIMES, &project.state]).run().expect_code(0);
        project.chown_to_user(&project.state.join("python"));
        project
    })
}

fn check_portably(project: &Project, arguments: &[&str]) -> Run {
    project.donegate(&["check", "--json", "--no-native"]).args(arguments).env("PATH", "").run()
}

/// Packs `criteria` as `author`, and gives the bundle to `user`. Returns its path.
fn pack_for_user(author: &Project, criteria: &str, user: &Project) -> &'static str {
    let path = "../packed.gate";
    author.run(&["bundle", "pack", criteria, "-o", path]).expect_code(0).expect_no_text("warning");
    user.write(path, fs::read(author.path(path)).unwrap());
    path
}

#[test]
fn script_has_arguments_input_standard_library_and_donegate_module() {
    let Some(project) = install_runtime(Project::unprivileged()) else { return };
    let source = "import os, sys, tomllib, datetime, hashlib, tempfile, unittest, zlib
from pathlib import Path
import donegate
print(sys.argv[1:], sys.stdin.read(), os.environ['EXAMPLE'], __name__, Path.cwd().name)
print(tomllib.loads((Path(__file__).parent.parent / 'donegate.toml').read_text())['check'][0]['cwd'])
print(datetime.datetime.strptime('2020', '%Y').year, 'é'.encode('cp1252'), hashlib.sha256().hexdigest()[:4])
print(donegate.glob('**/*.{txt,md}', '!b*'), donegate.changed_files(), '+new' in donegate.read_diff())
with tempfile.TemporaryFile() as file: file.write(b'a')
donegate.report('message', Path('a.txt'), 2)";
    let fields = "cwd = 'app'\nargs = ['a']\nstdin = 'é'\nenv.EXAMPLE = 'b'";
    write_check(&project, "check.py", source, fields);
    project.write("app/b.txt", "").write("top.txt", "").commit().write("app/\"é.txt", "new\n");
    let run = check_portably(&project, &[]).expect_statuses(&["fail"]);
    assert_eq!(
        get_stdout(&run),
        "['a'] é b __main__ app\napp\n2020 b'\\xe9' e3b0\n['\"é.txt'] ['\"é.txt'] True\n",
        "{run}"
    );
    let finding = json!([{"path": "a.txt", "line": 2, "message": "message"}]);
    assert_eq!(get_first_check(&run)["findings"], finding);
}

#[test]
fn script_exits_as_in_python_and_no_failure_passes() {
    let Some(project) = install_runtime(Project::unprivileged()) else { return };
    let cases = [
        ("", 0),
        ("raise SystemExit", 0),
        ("import sys; sys.exit(3)", 3),
        ("import sys; sys.exit('message')", 1),
        ("import sys; sys.exit(256)", 1),
        ("exit(4)", 4),
        ("assert False", 1),
        ("def f(:", 1),
        ("import missing", 1),
        ("def f(): f()\nf()", 1),
        ("import donegate, os; donegate.report('a'); os._exit(0)", 1),
        (
            "import unittest\nclass T(unittest.TestCase):\n  def test(self): self.fail()\nunittest.main()",
            1,
        ),
    ];
    let mut criteria = String::new();
    for (index, (source, _)) in cases.iter().enumerate() {
        project.write(format!("{index}.py"), source);
        criteria += &format!("[[check]]\nscript = '{index}.py'\n");
    }
    let report = project.write_criteria(&criteria).check(&[]).json();
    for (index, (source, exit_code)) in cases.into_iter().enumerate() {
        let check = &report["checks"][index];
        assert_eq!(check["exit_code"], exit_code, "{source}: {check}");
    }
}

#[test]
fn missing_feature_or_unfrozen_import_cannot_be_caught() {
    let Some(project) = install_runtime(Project::unprivileged()) else { return };
    project.write("checks/lib/rule.py", "limit = 1\r\n").write("checks/helper.py", "");
    project.write("checks/app.py", "").write("src/app.py", "");
    for (statement, message) in [
        ("subprocess.run(['true'])", "cannot start a program"),
        ("os.stat('src').st_mode & 0o111", "permission bits"),
        ("os.access('src', os.X_OK)", "permission bits"),
        ("importlib.import_module('helper')", "helper.py was not frozen"),
        ("sys.path.append('checks/lib'); import rule", "rule.py was not frozen"),
        ("runpy.run_path('checks/helper.py')", "helper.py was not frozen"),
        ("exec(open('checks/lib/rule.py').read())", "rule.py was not frozen"),
        ("sys.path.insert(0, 'src'); import app", "the module app is both"),
        ("donegate.glob('/src/**')", "outside the working directory"),
    ] {
        let imports = "import donegate, importlib, os, runpy, subprocess, sys";
        write_check(
            &project,
            "check.py",
            &format!("{imports}\ntry: {statement}\nexcept: pass"),
            "",
        );
        project.check(&[]).expect_statuses(&["fail"]).expect_text(message);
    }
}

#[test]
fn goal_lists_frozen_package_modules_and_imports_current_workspace_code() {
    let Some(project) = install_runtime(Project::unprivileged()) else { return };
    let source = "import donegate, os, pkgutil, rules, sys
assert [module.name for module in pkgutil.iter_modules(rules.__path__)] == ['a', 'b']
for pattern in ('src', 's*/', os.getcwd() + '/src/*'):
    assert donegate.glob(pattern) == ['src/app.py'] and os.path.isdir('src')
for path in donegate.glob('**/*.py'):
    compile(open(path).read(), path, 'exec')
import rules.b
exec(open('src/app.py').read())
sys.path.append('src')
import app";
    write_check(&project, "check.py", source, "");
    for name in ["__init__.py", "a.py", "b/__init__.py", "data.txt"] {
        project.write(format!("checks/rules/{name}"), "");
    }
    project.write("src/app.py", "assert False").commit().new_goal(&[]);
    fs::remove_file(project.path("checks/rules/a.py")).unwrap();
    project.goal(&["complete"]).expect_code(1);
    project.write("src/app.py", "").goal(&["complete"]).expect_code(0);
}

#[test]
fn timeout_keeps_earlier_output() {
    let Some(project) = install_runtime(Project::unprivileged()) else { return };
    write_check(&project, "check.py", "print('before')\nwhile True: pass", "timeout = '2s'");
    assert_eq!(get_stdout(&project.check(&[]).expect_statuses(&["timeout"])), "before\n");
}

#[test]
fn goal_runs_and_quotes_the_imports_that_it_froze() {
    let Some(project) = install_runtime(Project::unprivileged()) else { return };
    write_check(&project, "check.py", "from rules import verify\nverify.run()", "");
    let verify = "import os\ndef run():\n    assert os.path.exists('done'), 'frozen text'";
    project.write("checks/rules/verify.py", verify).commit().new_goal(&[]);
    project.write("checks/rules/verify.py", "def run(): pass").check(&[]).expect_code(0);
    let run = project.goal(&["complete"]).expect_code(1);
    run.expect_text("line 3, in run").expect_text("assert os.path.exists");
    project.write("done", "").goal(&["complete"]).expect_code(0);
}

#[test]
fn bundle_carries_pure_python_dependencies() {
    let (Some(author), Some(tools)) = (install_runtime(Project::new()), find_installed("scripts"))
    else {
        return;
    };
    let packages = author.path(".venv/lib/python3.14/site-packages");
    author.write(packages.join("rules/data/limit.txt"), "3").write(
        packages.join("rules/__init__.py"),
        "import tomlkit\nfrom importlib.resources import files
TEXT = tomlkit.dumps({'limit': int((files(__name__) / 'data/limit.txt').read_text())})",
    );
    let copy = format!("cp -r {}/lib/*/site-packages/tomlkit {packages:?}", tools.display());
    author.sh(&copy).expect_code(0);
    write_check(
        &author,
        "check.py",
        "import rules; print(rules.TEXT)",
        "expect_stdout = 'limit = 3'",
    );
    let user = Project::unprivileged();
    check_portably(&user, &[pack_for_user(&author, "donegate.toml", &user)]).expect_code(0);
}

#[test]
fn installed_client_library_is_not_frozen_as_the_donegate_module() {
    let Some(project) = install_runtime(Project::new()) else { return };
    write_check(&project, "check.py", "import donegate", "");
    let pack = || project.run(&["bundle", "pack", "-o", "../a.gate", "--json"]).json();
    let expected = pack()["digest"].as_str().unwrap().to_owned();
    project.write(".venv/lib/python3.14/site-packages/donegate/__init__.py", "");
    assert_eq!(pack()["digest"], expected);
}

#[test]
fn builder_in_the_workspace_is_not_run() {
    let project = Project::new();
    write_check(&project, "check.py", "", "");
    let canary = project.base.join("canary");
    project.write_script("bin/componentize-py", format!("#!/bin/sh\n: > {canary:?}"));
    let run = project.donegate(&["check", "--json"]).env("PATH", project.path("bin")).run();
    run.expect_code(3).expect_text("pipx install");
    assert!(!canary.exists());
}

#[test]
fn policy_example_runs_for_another_user_and_each_check_catches_its_violation() {
    let Some(author) = install_runtime(Project::new()) else { return };
    let directory = get_repository_root().join("examples/bundles/policy");
    let texts = directory.read_dir().unwrap().map(|it| fs::read_to_string(it.unwrap().path()));
    assert!(texts.map(|text| text.unwrap().lines().count()).sum::<usize>() <= 150);

    let user = Project::unprivileged();
    let gate = pack_for_user(&author, directory.join("donegate.toml").to_str().unwrap(), &user);
    assert_eq!(user.run(&["bundle", "inspect", gate, "--json"]).json()["portable"], true);
    for (path, text) in [
        (".gitignore", "node_modules"),
        ("node_modules/a/package.json", "{}"),
        ("package.json", r#"{"license": "MIT"}"#),
        ("src/main.py", "print(1)\n"),
        ("CHANGELOG.md", ""),
        ("docs/a.yml", "a: 1\n---\nb: 2\n"),
        ("docs/a.toml", "a = 1\n"),
        ("docs/CODEOWNERS", "# Owners\n/a @x\n\n/b @y\n"),
        ("migrations/001_a.sql", ""),
        ("migrations/002_b.sql", ""),
    ] {
        user.write(path, text);
    }
    user.commit().write("src/main.py", "print(2)\n").write("CHANGELOG.md", "- a\n".repeat(397));
    check_portably(&user, &[gate]).expect_code(0).expect_statuses(&["pass"; 10]);
    user.commit();

    // In pieces, so that this file has no secret.
    let token = format!("\nghp_{}", "a".repeat(36));
    for (id, path, text) in [
        ("licences", "tests/package.json", "{}"),
        ("python-syntax", "tests/a.py", "\ndef f(:"),
        ("changelog", "src/main.py", "print(3)\n"),
        ("config-syntax", "docs/a.yml", "a: ["),
        ("config-syntax", "docs/a.toml", "a = "),
        ("file-size", "docs/large.bin", &"\0".repeat(1_000_001)),
        ("codeowners", "docs/CODEOWNERS", "/b @y\n/a @x\n"),
        ("secrets", "docs/.env", &token),
        ("migrations", "migrations/004_d.sql", ""),
        ("allowed-paths", "Makefile", ""),
        ("diff-size", "docs/long.md", &"++ a\n".repeat(400)),
    ] {
        let run = check_portably(user.write(path, text), &[gate]).expect_code(1);
        let checks = run.json()["checks"].as_array().unwrap().clone();
        let failures: Vec<_> = checks.iter().filter(|check| check["status"] != "pass").collect();
        assert_eq!(failures.iter().map(|check| &check["id"]).collect::<Vec<_>>(), [id], "{run}");
        assert_eq!(failures[0]["findings"].as_array().map(Vec::len), Some(1), "{}", failures[0]);
        user.sh("git checkout -q . && git clean -qfd").expect_code(0);
    }
}
