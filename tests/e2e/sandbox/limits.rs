//! Each limit gives a result that names it. Every load here is bounded, and harmless without the
//! limit.

use super::{Machine, PYTHON, SandboxFixture, wat};
use crate::support::{Project, has_tools};

fn expect_limit(limits: &str, script: &str, status: &str, name: &str) {
    for fixture in SandboxFixture::for_machines(&[Machine::Native, Machine::Docker]) {
        fixture.write("policy.toml", format!("[limits]\n{limits}"));
        let run = fixture.check(&[
            "--policy",
            "policy.toml",
            "--timeout",
            "60s",
            "--run",
            script,
            "--run",
            "test -d .",
        ]);
        run.expect_code(1).expect_text(name).expect_text(&format!(r#""status":"{status}""#));
    }
}

#[test]
fn memory_limit_is_enforced() {
    if has_tools(&[PYTHON]) {
        let script =
            format!("{PYTHON} -Sc 'import time; data = b\"x\" * 200_000_000; time.sleep(50)'");
        expect_limit("memory = '64MiB'", &script, "crash", "limits.memory");
    }
}

#[test]
fn process_limit_is_enforced() {
    expect_limit(
        "processes = 20",
        "for n in {1..40}; do sleep 50 & done; wait $!",
        "crash",
        "limits.processes",
    );
}

#[test]
fn disk_limit_is_enforced() {
    expect_limit(
        "disk = '8MiB'",
        "for n in {1..8}; do head -c 3M /dev/zero > $n; done; sleep 50",
        "crash",
        "limits.disk",
    );
    expect_limit("disk = '8MiB'", r#"head -c 20M /dev/zero > "$(mktemp)""#, "crash", "limits.disk");
}

#[test]
fn open_file_limit_is_enforced() {
    expect_limit(
        "open_files = 64",
        "for n in {1..100}; do exec {fd}< . || exit 1; done",
        "fail",
        "limits.open_files",
    );
}

#[test]
fn memory_limit_ignores_reserved_address_space() {
    if has_tools(&["node"]) {
        let project = Project::new();
        project.write("policy.toml", "limits.memory = '256MiB'");
        let script = "node -e 'new WebAssembly.Memory({initial: 1, maximum: 65536}); setTimeout(() => {}, 300)'";
        project.check(&["--policy", "policy.toml", "--run", script]).expect_code(0);
    }
}

#[test]
fn over_limit_module_reports_its_cause() {
    let project = Project::new();
    let start = r#"(func (export "_start"))"#;
    let opens = "(loop $more (drop (call $open (i32.const 3) (i32.const 0) (i32.const 100) (i32.const 1) (i32.const 2) (i64.const 0) (i64.const 0) (i32.const 0) (i32.const 16)))
        (br_if $more (i32.lt_u (local.tee $fd (i32.add (local.get $fd) (i32.const 1))) (i32.const 900))))";
    let modules = [
        (
            wat::build_module(
                "",
                "(drop (memory.grow (i32.const 60000))) (call $exit (i32.const 1))",
            ),
            "crash",
            "memory limit",
        ),
        (
            wat::build_module(
                "",
                "(drop (table.grow (ref.null func) (i32.const 2000000))) (call $exit (i32.const 1))",
            ),
            "crash",
            "table elements",
        ),
        (wat::build_module(".", opens), "crash", "open handles"),
        (
            wat::build_module("", "(if (i32.eqz (i32.load (i32.const 500))) (then (call $deep)))")
                .replace("(table 1", "(func $deep (call $deep)) (table 1"),
            "crash",
            "stack",
        ),
        (format!("(module {} {start})", "(memory 1)".repeat(50)), "crash", "memory count"),
        (
            format!("(module (func $spin (loop $again (br $again))) (start $spin) {start})"),
            "timeout",
            "no result",
        ),
    ];
    for (text, status, reason) in modules {
        project
            .write_module("check.wasm", &text)
            .write_criteria("[[check]]\nmodule = 'check.wasm'\nexpect_exit = 1\ntimeout = '3s'");
        project.check(&[]).expect_statuses(&[status]).expect_text(reason);
    }
}
