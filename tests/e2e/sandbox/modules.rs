//! Which WASI commands run, and how the others are refused.

use serde_json::json;

use super::{SandboxFixture, wat};
use crate::support::{Project, RunExt};

const START: &str = r#"(func (export "_start"))"#;
const CRITERIA: &str = "[[check]]\nmodule = 'check.wasm'";

#[test]
fn module_with_exceptions_gc_or_tail_calls_runs() {
    let project = Project::new();
    let modules = [
        r#"(tag $error (param i32)) (func (export "_start")
            (block $caught (result i32)
              (try_table (catch $error $caught) (throw $error (i32.const 7))) (unreachable))
            (if (i32.ne (i32.const 7)) (then unreachable)))"#,
        // It allocates 100 MB in all, and retains none of it.
        r#"(type $bytes (array (mut i8))) (func (export "_start") (local $count i32)
            (loop $again (drop (array.new_default $bytes (i32.const 1000000)))
              (br_if $again (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const 100)))))"#,
        r#"(func $finish) (func (export "_start") (return_call $finish))"#,
    ];
    project.write("../policy.toml", "[limits]\nmemory = '32MiB'").write_criteria(CRITERIA);
    for fields in modules {
        project.write_module("check.wasm", &format!("(module {fields})"));
        project.check(&["--policy", "../policy.toml"]).expect_statuses(&["pass"]);
    }
}

#[test]
fn gc_heap_past_the_memory_limit_crashes_the_check() {
    let project = Project::new();
    // It retains 100 MB, which is harmless without a limit.
    let module = r#"(module (type $bytes (array (mut i8)))
      (type $node (struct (field anyref) (field anyref)))
      (func (export "_start") (local $count i32) (local $list anyref)
        (loop $again
          (local.set $list (struct.new $node (array.new_default $bytes (i32.const 1000000)) (local.get $list)))
          (br_if $again (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const 100))))))"#;
    project.write_module("check.wasm", module).write_criteria(CRITERIA);
    project.check(&[]).expect_statuses(&["pass"]);
    project.write("../policy.toml", "[limits]\nmemory = '32MiB'");
    let run = project.check(&["--policy", "../policy.toml"]);
    run.expect_statuses(&["crash"]).expect_text("memory limit of 32");
}

/// A component whose `run` has `body`. It imports an old version of a WASI interface that is
/// offered, one that is not, and `report`.
fn build_importing_component(body: &str) -> String {
    format!(
        r#"(component
  (import "wasi:io/poll@0.2.0" (instance $poll (export "pollable" (type (sub resource)))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:http/types@0.2.3" (instance $http
    (export "pollable" (type (eq $pollable)))
    (export "fields" (type (sub resource)))
    (export "send" (func))))
  (import "wasi:random/random@0.2.0" (instance $random
    (export "get-random-u64" (func (result u64)))
    (export "future-function" (func))))
  (import "donegate:check/findings@0.1.0" (instance $findings
    (export "report" (func (param "path" (option string)) (param "line" (option u64)) (param "message" string)))))
  (core module $data (memory (export "memory") 1) (data (i32.const 0) "src/a.tsis too long"))
  (core instance $data (instantiate $data))
  (core func $send (canon lower (func $http "send")))
  (core func $random (canon lower (func $random "get-random-u64")))
  (core func $report (canon lower (func $findings "report") (memory (core memory $data "memory"))))
  (core module $main
    (import "host" "send" (func $send))
    (import "host" "random" (func $random (result i64)))
    (import "host" "report" (func $report (param i32 i32 i32 i32 i64 i32 i32)))
    (func (export "run") (result i32) {body}))
  (core instance $main (instantiate $main (with "host" (instance
    (export "send" (func $send)) (export "random" (func $random)) (export "report" (func $report))))))
  (func $run (result (result)) (canon lift (core func $main "run")))
  (instance $command (export "run" (func $run)))
  (export "wasi:cli/run@0.2.0" (instance $command)))"#
    )
}

#[test]
fn unknown_import_traps_only_when_called() {
    let project = Project::new();
    let build_module = |body| {
        format!(
            r#"(module (import "env" "system" (func $system)) (func (export "_start") {body}))"#
        )
    };
    let cases = [
        (build_module(""), "pass", ""),
        (build_module("(call $system)"), "crash", "env::system"),
        (build_importing_component("(drop (call $random)) (i32.const 0)"), "pass", ""),
        (build_importing_component("(call $send) (i32.const 0)"), "crash", "wasi:http/types#send"),
    ];
    for (text, status, reason) in cases {
        project.write_module("check.wasm", &text).write_criteria(CRITERIA);
        project.check(&[]).expect_statuses(&[status]).expect_text(reason);
    }
}

#[test]
fn component_reports_findings() {
    let report = |has_location: u8| {
        format!(
            "(call $report (i32.const {has_location}) (i32.const 0) (i32.const 8) \
             (i32.const {has_location}) (i64.const 12) (i32.const 8) (i32.const 11))"
        )
    };
    let component =
        build_importing_component(&format!("{} {} (i32.const 1)", report(1), report(0)));
    for project in Project::for_each_user() {
        project.write_module("check.wasm", &component).write_criteria(CRITERIA);
        let findings =
            &project.check(&[]).expect_statuses(&["fail"]).json()["checks"][0]["findings"];
        assert_eq!(findings[0], json!({"path": "src/a.ts", "line": 12, "message": "is too long"}));
        assert_eq!(findings[1]["message"], "is too long");
        assert!(findings[1]["path"].is_null() && findings[1]["line"].is_null(), "{findings}");
    }
}

#[test]
fn module_that_is_truncated_or_unlinkable_is_invalid_criteria() {
    let project = Project::new();
    let parse = |text: &str| ::wat::parse_str(text).unwrap();
    let valid = parse(&wat::build_exit_module(1));
    let import = r#"(import "wasi_snapshot_preview1" "fd_write" (func))"#;
    let cases = [
        (valid[..valid.len() / 2].to_vec(), "end"),
        (parse("(module)"), "_start"),
        (parse(r#"(module (func (export "_start") (param i32)))"#), "_start"),
        (parse(r#"(module (func (export "_start") (i32.const 1)))"#), "type mismatch"),
        (parse(&format!("(module {import} {START})")), "fd_write"),
        (parse(&format!(r#"(module (import "env" "heap" (memory 1)) {START})"#)), "env::heap"),
        (parse(&format!("(module {} {START})", "(memory 1)".repeat(5000))), "memories"),
        (parse("(component)"), "wasi:cli/run"),
    ];
    project.write_criteria(&format!("{CRITERIA}\nexpect_exit = 1"));
    for (bytes, reason) in cases {
        project.write("check.wasm", bytes);
        for arguments in [&["check"][..], &["explain"], &["goal", "new", "finish"]] {
            let run = project.run(arguments).expect_code(2);
            run.expect_text("`check.wasm` is not a valid").expect_text(reason);
        }
        // A rollout gets no reward of zero for its grader's fault.
        let job = json!({"id": 1, "workspace": project.root});
        project
            .write("../jobs.jsonl", job.to_string())
            .write("../criteria.toml", "[[check]]\nmodule = 'copy.wasm'");
        project.sh("cp check.wasm ../copy.wasm").expect_code(0);
        let run = project.run(&["batch", "../jobs.jsonl", "--criteria", "../criteria.toml"]);
        assert_eq!(run.json_lines()[0]["verdict"], "error", "{run}");
    }
}

fn build_slow_compiling_module() -> String {
    let function = format!(
        "(func (param i32) (result i32) (local.get 0) {})",
        "(local.get 0) (i32.div_u) ".repeat(2000)
    );
    format!("(module {START} {})", function.repeat(30))
}

#[test]
fn module_compilation_is_shared_and_outside_the_check_timeout() {
    let project = Project::new().with_cold_cache();
    project.write_module("../slow.wasm", &build_slow_compiling_module());
    project.write("../criteria.toml", "[[check]]\nmodule = 'slow.wasm'\ntimeout = '1s'");
    let jobs = (0..3).map(|id| format!("{}\n", json!({"id": id, "workspace": project.root})));
    project.write("../jobs.jsonl", jobs.collect::<String>());
    let mut batch = project.donegate(&["batch", "../jobs.jsonl", "--criteria", "../criteria.toml"]);
    let run = batch.args(["-j", "3"]).env("DONEGATE_LOG", "info").run().expect_code(0);
    let verdicts: Vec<_> = run.json_lines().iter().map(|line| line["verdict"].clone()).collect();
    assert_eq!(verdicts, ["complete"; 3], "{run}");
    assert_eq!(run.stderr.matches("code cache miss").count(), 1, "{run}");
}

#[test]
fn module_compilation_obeys_the_deadline() {
    let project = Project::new().with_cold_cache();
    project.write_module("check.wasm", &build_slow_compiling_module()).write_criteria(CRITERIA);
    project.check(&["--deadline", "100ms"]).expect_code(1).expect_text("deadline");
    assert_eq!(project.sh(r#"find "$DONEGATE_HOME" -name '*.cwasm'"#).stdout, "");
}

/// Exits 0 after creating `name` in the preopen that is called `directory`, and else 1.
fn build_preopen_writer(directory: &str, name: &str) -> String {
    let comparison: String = (directory.bytes().chain([0]).enumerate())
        .map(|(index, byte)| {
            format!(
                "(br_if $next (i32.ne (i32.load8_u (i32.const {})) (i32.const {byte})))",
                1000 + index
            )
        })
        .collect();
    let body = format!(
        "(local.set $fd (i32.const 2))
        (loop $next
          (memory.fill (i32.const 1000) (i32.const 0) (i32.const 1000))
          (if (call $name (local.tee $fd (i32.add (local.get $fd) (i32.const 1))) (i32.const 1000) (i32.const 999))
            (then (call $exit (i32.const 1))))
          {comparison})
        (call $exit (call $open (local.get $fd) (i32.const 0) (i32.const 100) (i32.const {})
          (i32.const 1) (i64.const 64) (i64.const 0) (i32.const 0) (i32.const 16)))",
        name.len()
    );
    let import = r#"(import "wasi_snapshot_preview1" "fd_prestat_dir_name" (func $name (param i32 i32 i32) (result i32)))"#;
    wat::build_module(name, &body).replacen("(module", &format!("(module {import}"), 1)
}

#[test]
fn module_shares_the_private_tmp_with_commands_unless_it_shadows_the_workspace() {
    for fixture in SandboxFixture::for_each_jail() {
        let name = format!("canary-{}", fastrand::u64(..));
        fixture.write_module("check.wasm", &build_preopen_writer("/tmp", &name));
        fixture
            .write_criteria(&format!("{CRITERIA}\n[[check]]\nrun = 'rm ${{TMPDIR:-/tmp}}/{name}'"));
        fixture.check(&[]).expect_statuses(&["pass", "pass"]);
        fixture.write_criteria(CRITERIA);
        fixture.check(&[]).expect_statuses(&["pass"]);
        assert!(!std::path::Path::new("/tmp").join(&name).exists());

        fixture.write("tmp/file", "");
        fixture.check(&[]).expect_statuses(&["fail"]);
    }
}

#[test]
fn module_writes_to_the_private_home() {
    for project in Project::for_each_user() {
        let home = project.home.to_string_lossy();
        project.write_module("check.wasm", &build_preopen_writer(&home, "canary"));
        project.write_criteria(&format!("{CRITERIA}\n[[check]]\nrun = 'rm ~/canary'"));
        project.check(&[]).expect_statuses(&["pass", "pass"]);
    }
}
