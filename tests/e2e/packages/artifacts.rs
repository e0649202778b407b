//! The archives, wheels and npm packages of `packaging/release.py`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{VERSION, build_artifacts, package_executable};
use crate::agents::fixture::{can_run_agent, run_agent};
use crate::support::{Project, RunExt, find_installed, find_tool, get_repository_root, has_tools};

const TARGETS: [&str; 3] =
    ["x86_64-unknown-linux-musl", "aarch64-unknown-linux-musl", "aarch64-apple-darwin"];

/// Artifacts in `dist` for every target, whose executable prints the target's name.
fn create_project_with_all_targets() -> Project {
    let project = Project::new();
    for target in TARGETS {
        project.write(target, format!("#!/bin/sh\necho {target} \"$@\"\n"));
        package_executable(&project.path(target), target, &project.path("dist"));
    }
    project
}

#[test]
fn each_artifact_gates_a_project_for_an_ordinary_user_without_rust() {
    if !has_tools(&["/usr/bin/python3", "node", "npm", "shasum", "strip"]) {
        return;
    }
    let project = Project::unprivileged();
    let artifacts = build_artifacts(&project);
    let script = fs::read(get_repository_root().join("packaging/test-install")).unwrap();
    project.write_script("test-install", script).write("bin/.keep", "");
    for tool in ["node", "npm"] {
        symlink(find_tool(tool).unwrap(), project.path("bin").join(tool)).unwrap();
    }
    let mut command = project.command("bash");
    command.env("PATH", format!("{}:/usr/bin:/bin", project.path("bin").display()));
    let run = command.arg("test-install").arg(artifacts).run().expect_code(0);
    for package in ["archive", "wheel", "npm"] {
        assert!(run.stdout.contains(&format!("{package}: donegate {VERSION}")), "{run}");
    }
}

#[test]
fn pip_selects_the_wheel_of_each_platform() {
    let Some(pip) = find_installed("python/bin/pip") else { return };
    let project = create_project_with_all_targets();
    for (platform, target) in [
        ("manylinux_2_17_x86_64", TARGETS[0]),
        ("musllinux_1_1_aarch64", TARGETS[1]),
        ("macosx_15_0_arm64", TARGETS[2]),
    ] {
        let mut command = project.command(&pip);
        command.args(["install", "--no-index", "--find-links=dist", "--only-binary=:all:"]);
        command.args(["--platform", platform, "--target", platform, "donegate"]);
        command.run().expect_code(0);
        project.sh(&format!("{platform}/bin/donegate")).expect_code(0).expect_text(target);
    }
}

#[test]
fn npm_launcher_runs_the_optional_dependency_of_this_platform_or_reports_it_missing() {
    if !has_tools(&["npm"]) {
        return;
    }
    let project = create_project_with_all_targets();
    let overrides: Value = ["linux-x64", "linux-arm64", "darwin-arm64"]
        .into_iter()
        .map(|name| {
            let tarball = project.path(format!("dist/donegate-{name}-{VERSION}.tgz"));
            (format!("@donegate/{name}"), format!("file:{}", tarball.display()))
        })
        .collect();
    let dependencies = json!({"donegate": format!("file:dist/donegate-{VERSION}.tgz")});
    let manifest = json!({"dependencies": dependencies, "overrides": overrides});
    project.write("package.json", manifest.to_string());

    let run =
        project.sh("npm install --offline --silent && node_modules/.bin/donegate check 'a b'");
    let expected = format!("{}-unknown-linux-musl check a b\n", std::env::consts::ARCH);
    assert_eq!(run.expect_code(0).stdout, expected);
    assert_eq!(project.path("node_modules/@donegate").read_dir().unwrap().count(), 1);

    project
        .sh("rm -r node_modules/@donegate && node_modules/.bin/donegate check")
        .expect_code(3)
        .expect_text("reinstall donegate with its optional dependencies");
}

#[test]
fn release_script_with_equal_executables_writes_equal_artifacts() {
    let project = Project::new();
    for directory in ["first", "second"] {
        project.write("executable", "content");
        package_executable(&project.path("executable"), TARGETS[0], &project.path(directory));
    }
    assert_eq!(project.path("first").read_dir().unwrap().count(), 5);
    project.sh("diff --recursive first second").expect_code(0);
}

#[test]
fn init_with_hooks_from_a_wheel_or_npm_package_gates_a_real_agent() {
    let Some(pip) = find_installed("python/bin/pip") else { return };
    if !can_run_agent("claude") || !has_tools(&["make", "npm", "strip"]) {
        return;
    }
    let builder = Project::new();
    let artifacts = build_artifacts(&builder);
    for install in [
        format!(
            "{} install --no-index --prefix ~/.local {}/*.whl",
            pip.display(),
            artifacts.display()
        ),
        format!("npm install --global --offline --prefix ~/.local {}/*.tgz", artifacts.display()),
    ] {
        let project = Project::new();
        project
            .write("Makefile", "test:\n\tgrep -x 42 answer.txt\n")
            .write("answer.txt", "42\n")
            .commit();
        project.sh(&format!("{install} && ~/.local/bin/donegate init --hooks")).expect_code(0);
        let settings = project.read(project.home.join(".claude/settings.json"));
        assert!(settings.contains(project.home.join(".local").to_str().unwrap()), "{settings}");

        let steps = json!([
            {"shell": "echo 41 > answer.txt"},
            {"text": "done"},
            {"shell": "echo 42 > answer.txt"},
        ]);
        let agent_run = run_agent(&project, "claude", &[], steps);
        assert!(agent_run.model_inputs[2].contains("[donegate] Not done"), "{agent_run:#?}");
    }
}

#[test]
fn release_workflow_passes_actionlint() {
    if has_tools(&["actionlint"]) {
        let project = Project::new();
        project.command("actionlint").current_dir(get_repository_root()).run().expect_code(0);
    }
}
