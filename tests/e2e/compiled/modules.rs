//! The SDK and the example checks, built with the real toolchains.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::write_criteria;
use crate::support::{
    Project, RunExt, find_installed, get_repository_root, has_tools, ignore_test,
};

/// Builds a crate of one program, and returns its module.
fn build_rust(manifest: &Path, name: &str) -> Option<PathBuf> {
    let libraries =
        Command::new("rustc").args(["--print", "target-libdir", "--target", "wasm32-wasip1"]).run();
    if !Path::new(libraries.stdout.trim()).exists() {
        ignore_test("Rust's wasm32-wasip1 target is not installed");
        return None;
    }
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    Command::new(env!("CARGO"))
        .args(["build", "--offline", "--release", "--target", "wasm32-wasip1", "--manifest-path"])
        .arg(manifest)
        .env("CARGO_TARGET_DIR", &target)
        .env("CARGO_BUILD_BUILD_DIR", &target)
        .run()
        .expect_code(0);
    Some(target.join(format!("wasm32-wasip1/release/{name}.wasm")))
}

#[test]
fn rust_example_runs_commands_and_reports_findings() {
    let Some(module) =
        build_rust(&get_repository_root().join("examples/rust-check/Cargo.toml"), "todo-check")
    else {
        return;
    };
    let project = Project::new();
    project.write("lib/a.rs", "// TODO(ana)\n").commit();
    let criteria = |arg| write_criteria(&project, vec![json!({ "module": module, "args": [arg] })]);
    project.check(&[&criteria("lib")]).expect_code(0).expect_text("files read: 1");
    project.write("lib/a.rs", "\n// TODO\n");
    for arg in [".", "lib", "--changed"] {
        let report = project.check(&[&criteria(arg)]).expect_code(1).json();
        assert_eq!(
            report["checks"][0]["findings"],
            json!([{ "path": "lib/a.rs", "line": 2, "message": "this TODO has no owner" }])
        );
    }
    project.run(&["check", &criteria("lib")]).expect_text("lib/a.rs:2");
    project.check(&[&criteria("bin")]).expect_code(1).expect_text("error: bin: No such file");
    project.check(&["--no-native", &criteria("--changed")]).expect_statuses(&["error"]);
}

#[test]
fn module_panic_reports_message_backtrace_and_partial_output() {
    let project = Project::new();
    let sdk = get_repository_root().join("guests/sdk");
    project.write("Cargo.toml", format!("[package]\nname = 'panics'\nedition = '2024'\n[dependencies]\ndonegate-sdk.path = {sdk:?}\n"));
    project.write(
        "src/main.rs",
        r#"#[inline(never)]
        fn count_widgets() { panic!("no widgets in {}", std::env::args().count()) }
        fn main() -> std::process::ExitCode {
            donegate_sdk::check(|_| { print!("one, "); donegate_sdk::exec("printf 'two, '"); print!("three"); count_widgets(); Ok(()) })
        }"#,
    );
    let Some(module) = build_rust(&project.path("Cargo.toml"), "panics") else {
        return;
    };
    let criteria = write_criteria(&project, vec![json!({ "module": module, "expect_exit": 101 })]);
    project.check(&[&criteria]).expect_statuses(&["crash"]);
    let run = project.run(&["check", &criteria]).expect_code(1).expect_text("one, two, three");
    run.expect_text("src/main.rs:2")
        .expect_text("no widgets in 1")
        .expect_text("panics::count_widgets");
}

#[test]
fn c_example_reports_findings() {
    if !has_tools(&["clang", "wasm-ld"]) {
        return;
    }
    let (project, example) = (Project::new(), get_repository_root().join("examples/c-check"));
    for name in ["long-lines.c", "donegate.toml"] {
        project.write(name, std::fs::read(example.join(name)).unwrap());
    }
    let built = project.sh("clang --target=wasm32-wasi -O2 long-lines.c -o long-lines.wasm");
    if built.stderr.contains("not found") || built.stderr.contains("cannot open") {
        return ignore_test("wasi-libc or clang's WebAssembly runtime is not installed");
    }
    built.expect_code(0);
    project.check(&[]).expect_code(0);
    project.write("long-lines.c", format!("\n{}", "x".repeat(121)));
    project
        .run(&["check"])
        .expect_code(1)
        .expect_text("long-lines.c:2")
        .expect_text("the line has 121 bytes");
}

#[test]
fn go_example_reports_findings() {
    let Some(go) = find_installed("go/bin/go") else { return };
    let (project, example) = (Project::new(), get_repository_root().join("examples/go-check"));
    for name in ["main.go", "go.mod", "donegate.toml"] {
        project.write(name, std::fs::read(example.join(name)).unwrap());
    }
    (project.command(go).args(["build", "-trimpath", "-o", "final-newline.wasm"]))
        .envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("GOTOOLCHAIN", "local")])
        .env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"))
        .run()
        .expect_code(0);
    project.check(&[]).expect_code(0);
    project.write("go.mod", "module example");
    let report = project.check(&[]).expect_code(1).json();
    assert_eq!(report["checks"][0]["findings"][0]["path"], "go.mod");
}
