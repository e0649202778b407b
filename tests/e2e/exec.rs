//! `donegate exec` passes input, output and the exit status through.

use crate::support::{Project, RunExt};

#[test]
fn exec_forwards_output_and_exit_code_on_both_routes() {
    let project = Project::new();
    for engine in ["compiled", "wrapped"] {
        let run = project
            .run(&["exec", "--engine", engine, r"echo out; echo err >&2; false"])
            .expect_code(1);
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("out\n", "err\n"));
        let entry =
            project.run(&["exec", "--json", "--engine", engine, "echo out"]).expect_code(0).json();
        assert_eq!(
            [&entry["engine"], &entry["status"], &entry["stdout"]],
            [engine, "pass", "out\n"]
        );
    }
}

#[test]
fn exec_forwards_large_binary_output_unchanged() {
    let project = Project::new();
    let bytes: Vec<u8> = (0..12_000_000_u32).map(|index| (index % 251) as u8).collect();
    project.write("big", &bytes);
    for engine in ["compiled", "wrapped"] {
        let output = project.donegate(&["exec", "--engine", engine, "cat big"]).output().unwrap();
        assert!(output.status.success() && output.stdout == bytes, "{engine}: {:?}", output.status);
    }
}

#[test]
fn exec_with_fallback_forwards_stdin_and_prints_output_once() {
    let run =
        Project::new().donegate(&["exec", "echo once; grep -c a"]).run_with_input("a\nb\na\n");
    assert_eq!(run.expect_code(0).stdout, "once\n2\n");
}

#[test]
fn exec_of_unvalidated_command_returns_exit_code_of_bash() {
    let project = Project::new();
    for (command, code) in [
        ("", 0),
        ("false || true", 0),
        ("echo (", 2),
        ("no-such-program", 127),
        ("exit 255", 255),
        ("kill -KILL $$", 137),
    ] {
        project.run(&["exec", command]).expect_code(code);
    }
}

#[test]
fn exec_exits_124_on_timeout_and_125_on_internal_error() {
    let project = Project::new();
    project
        .run(&["exec", "--timeout", "5s", "echo partial; sleep 60"])
        .expect_code(124)
        .expect_text("partial\n");
    project
        .run(&["exec", "--engine", "compiled", "sleep 0"])
        .expect_code(125)
        .expect_text("`sleep`");
    project.run(&["exec", "--no-native", "sleep 0"]).expect_code(125);
    project.run(&["-C", "absent", "exec", "true"]).expect_code(125);
    project.run(&["exec", "--timeout", "soon", "true"]).expect_code(125);
    project.run(&["exec"]).expect_code(125);
}

#[test]
fn exec_exits_141_when_stdout_is_closed() {
    let run = Project::new()
        .sh(r#""$DONEGATE" exec --timeout 60 yes | head -1; exit "${PIPESTATUS[0]}""#);
    assert_eq!(run.expect_code(141).stdout, "y\n");
}

#[test]
fn exec_enforces_deny_read_globs_and_reports_unmatched_ones() {
    let project = Project::new();
    project.write("keys/canary.pem", "canary-value\n");
    for engine in ["compiled", "wrapped"] {
        let args = ["exec", "--engine", engine, "cat keys/canary.pem"];
        assert_eq!(project.run(&args).expect_code(0).stdout, "canary-value\n");
        let denials = ["--deny-read", "**/*.pem", "--deny-read", "*.absent"];
        let run = project.run(&[&args[..], &denials].concat());
        assert_eq!(run.stdout, "", "{engine}");
        run.expect_text("not enforced: deny_read `*.absent`, which matches no file");
    }
    project
        .run(&["exec", "--sandbox", "none", "--deny-read", "**/*.pem", "cat keys/canary.pem"])
        .expect_code(125)
        .expect_text("cannot enforce deny_read");
}
