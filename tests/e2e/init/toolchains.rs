//! `init && check` with real toolchains.

use std::path::PathBuf;

use crate::support::{Project, RunExt, find_installed, has_tools, list_toolchain_variables};

/// `init && check` passes, and then fails with `evidence` once `source` adds where it should
/// multiply.
fn assert_init_detects_regression(
    project: &Project,
    source: &str,
    evidence: &str,
    env: &[(&str, PathBuf)],
) {
    project.commit().run(&["init"]).expect_code(0);
    let check = || project.donegate(&["check"]).envs(env.iter().cloned()).run();
    check().expect_code(0);
    project.write(source, project.read(source).replace("* 2", "+ 2"));
    check().expect_code(1).expect_text(evidence);
    project.write(source, project.read(source).replace("+ 2", "* 2"));
    check().expect_code(0);
    let status = project.sh("git status --porcelain").stdout;
    assert_eq!(status, "?? .donegate.schema\n?? donegate.toml\n");
}

#[test]
fn init_detects_regression_in_rust_project() {
    if !has_tools(&["cargo", "git"]) {
        return;
    }
    let project = Project::new();
    // Building donegate has downloaded `itoa`.
    project.write("Cargo.toml", "[package]\nname = 'double'\nedition = '2021'\n[lib]\ndoctest = false\n[dependencies]\nitoa = '1'\n");
    project.write(".gitignore", "target\n").write(
        "src/lib.rs",
        "pub fn double(n: u8) -> String { itoa::Buffer::new().format(n * 2).into() }\n\
         #[test] fn doubles() { assert_eq!(double(21), \"42\") }\n",
    );
    let toolchain = list_toolchain_variables();
    project
        .command("cargo")
        .args(["generate-lockfile", "--offline"])
        .envs(toolchain.clone())
        .run()
        .expect_code(0);
    assert_init_detects_regression(&project, "src/lib.rs", "left: \"23\"", &toolchain);
    assert!(
        project.read("donegate.toml").contains("cache = [\"target\"]")
            && !project.path("target").exists()
    );
}

#[test]
fn init_detects_regression_in_python_virtualenv() {
    let Some(wheels) = find_installed("init/wheels").filter(|_| has_tools(&["python3", "git"]))
    else {
        return;
    };
    let project = Project::new();
    project.write("requirements.txt", "six\npytest\n").write(".gitignore", ".venv\n");
    project.write("double.py", "import six\ndef double(n): return six.text_type(n * 2)\n");
    project.write(
        "tests/test_double.py",
        "from double import double\ndef test_doubles(): assert double(21) == '42'\n",
    );
    let install = format!(
        "python3 -m venv --without-pip .venv && python3 -m pip --python .venv/bin/python install -q --no-compile --no-index -f '{}' -r requirements.txt",
        wheels.display()
    );
    project.sh(&install).expect_code(0);
    assert_init_detects_regression(
        &project,
        "double.py",
        "'23' == '42'",
        &list_toolchain_variables(),
    );
}

#[test]
fn init_detects_regression_in_node_project() {
    let Some(modules) =
        find_installed("init/node/node_modules").filter(|_| has_tools(&["npm", "git"]))
    else {
        return;
    };
    let project = Project::new();
    project.write(
        "package.json",
        r#"{"scripts": {"test": "node --test"}, "dependencies": {"is-number": "7"}}"#,
    );
    project
        .write(".gitignore", "node_modules\n")
        .write("double.js", "module.exports = n => require('is-number')(n) && n * 2\n");
    project.write("double.test.js", "require('node:test')('doubles', () => require('assert').strictEqual(require('./double')(21), 42))\n");
    project.command("cp").arg("-r").arg(modules).arg(".").run().expect_code(0);
    assert_init_detects_regression(&project, "double.js", "23 !== 42", &[]);
}

#[test]
fn init_detects_regression_in_cmake_project_with_optional_tests() {
    if !has_tools(&["cmake", "cc", "make", "git"]) {
        return;
    }
    let project = Project::new();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(double C)\n\
         option(DOUBLE_BUILD_TESTS \"Build the tests\" OFF)\n\
         if(DOUBLE_BUILD_TESTS)\nenable_testing()\nadd_executable(double double.c)\n\
         add_test(NAME doubles COMMAND double)\nendif()\n",
    );
    project.write("double.c", "int main(void) { return 21 * 2 != 42; }\n");
    assert_init_detects_regression(&project, "double.c", "doubles (Failed)", &[]);
}

#[test]
fn init_uses_fetched_cmake_dependency_without_its_remote() {
    if !has_tools(&["cmake", "make", "git"]) {
        return;
    }
    let (project, remote) = (Project::new(), Project::new());
    remote.write("CMakeLists.txt", "").commit().sh("git branch release").expect_code(0);
    let manifest = format!(
        "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\ninclude(FetchContent)\n\
         FetchContent_Declare(b GIT_REPOSITORY {} GIT_TAG release)\nFetchContent_MakeAvailable(b)\n",
        remote.path(".git").display()
    );
    project.write(".gitignore", "build\n").write("CMakeLists.txt", manifest);
    project.commit().sh("cmake -B build").expect_code(0);
    project.run(&["init"]).expect_code(0);
    project.check(&[]).expect_code(0);
}

#[test]
fn init_detects_regression_in_dependent_package_of_npm_workspace() {
    if !has_tools(&["npm", "git"]) {
        return;
    }
    let project = Project::new();
    project.write(".gitignore", "dist.js\n").write(
        "package.json",
        r#"{"workspaces": ["packages/*"], "scripts": {"test": "npm test --workspaces --if-present"}}"#,
    );
    project.write("packages/math/double.js", "module.exports = n => n * 2\n").write(
        "packages/math/package.json",
        r#"{"name": "math", "scripts": {"build": "cp double.js dist.js"}}"#,
    );
    project.write(
        "packages/app/package.json",
        r#"{"name": "app", "dependencies": {"math": "*"}, "scripts": {"test": "node --test"}}"#,
    );
    project.write("packages/app/app.test.js", "require('node:test')('doubles', () => require('assert').strictEqual(require('../math/dist')(21), 42))\n");
    assert_init_detects_regression(&project, "packages/math/double.js", "23 !== 42", &[]);
}
