//! `donegate batch`

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Project, Run, RunExt, has_tools, wait_until};

/// Creates the workspaces `right` and `wrong`, and `task.toml`, which only `right` passes.
fn create_rollouts(project: Project) -> Project {
    project.write("right/answer", "42\n").write("wrong/answer", "41\n");
    project.write("task.toml", "[[check]]\nid = 'answer'\nrun = 'grep -qx 42 answer'\n");
    project
}

fn create_job(id: impl Into<Value>, workspace: &str) -> Value {
    json!({"id": id.into(), "workspace": workspace, "criteria": "task.toml"})
}

fn create_command_job(id: &str, workspace: &str, command: &str) -> Value {
    json!({"id": id, "workspace": workspace, "criteria": {"check": [{"run": command}]}})
}

fn to_json_lines(jobs: &[Value]) -> String {
    jobs.iter().map(|job| format!("{job}\n")).collect()
}

fn run_batch(project: &Project, args: &[&str], jobs: &[Value]) -> Run {
    project.donegate(&["batch"]).args(args).run_with_input(to_json_lines(jobs))
}

/// One field of every report, in the order of the input.
fn collect_field(run: &Run, field: &str) -> Vec<Value> {
    let mut reports = run.json_lines();
    reports.sort_by_key(|report| report["line"].as_u64());
    reports.iter().map(|report| report[field].clone()).collect()
}

/// A batch process that receives one line at a time.
struct BatchProcess {
    child: Child,
    reports: BufReader<std::process::ChildStdout>,
}

impl BatchProcess {
    fn start(project: &Project, args: &[&str]) -> Self {
        let mut command = project.donegate(&["batch"]);
        let mut child = command
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self { reports: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn send(&mut self, job: &Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{job}").unwrap();
    }

    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.reports.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn send_and_receive(&mut self, job: &Value) -> Value {
        self.send(job);
        self.receive()
    }
}

impl Drop for BatchProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn every_line_gets_a_report_and_the_summary_counts_them() {
    for project in Project::for_each_user().into_iter().map(create_rollouts) {
        let jobs: Vec<_> =
            (0..40).map(|id| create_job(id, if id % 4 == 0 { "wrong" } else { "right" })).collect();
        let run = run_batch(&project, &["--jobs", "3", "--json"], &jobs).expect_code(1);
        assert_eq!(collect_field(&run, "id"), (0..40).collect::<Vec<_>>());
        assert_eq!(
            collect_field(&run, "verdict"),
            ["incomplete", "complete", "complete", "complete"].repeat(10)
        );
        let summary = &serde_json::from_str::<Value>(&run.stderr).unwrap()["summary"];
        assert_eq!(
            summary["checks"]["answer"],
            json!({"total": 40, "pass_rate": 0.75, "pass": 30, "fail": 10})
        );
        assert!(
            summary["duration_ms"]["p50"].as_f64().unwrap()
                <= summary["duration_ms"]["p99"].as_f64().unwrap()
        );

        let bare = [json!({"id": "a", "workspace": "right"})];
        run_batch(&project, &["--criteria", "task.toml"], &bare)
            .expect_code(0)
            .expect_text("answer  100.0% pass");
    }
}

#[test]
fn invalid_line_reports_an_error_and_later_lines_run() {
    let project = create_rollouts(Project::new());
    let bad = [
        ("{not json".to_owned(), "key must be a string"),
        ("7".to_owned(), "expected an object"),
        ("x".repeat(17 << 20), "limit of 16 MiB"),
        (json!({"workspace": "right"}).to_string(), "missing field `id`"),
        (json!({"id": 1, "workspace": "right"}).to_string(), "missing field `criteria`"),
        (json!({"id": 2, "worksapce": "right"}).to_string(), "did you mean `workspace`"),
        (create_job(3, "absent").to_string(), "cannot use absent"),
        (create_job(4, "right/answer").to_string(), "cannot use right/answer"),
        (create_job(5, "").to_string(), "cannot use"),
        (create_command_job("6", "right", " ").to_string(), "empty"),
    ];
    let input: String = bad.iter().map(|(line, _)| format!("{line}\r\n\n")).collect();
    let run = project
        .donegate(&["batch", "-j1"])
        .run_with_input(format!("\u{feff}{input}{}", create_job("last", "right")))
        .expect_code(3);
    let reports = run.json_lines();
    for (report, (_, cause)) in reports.iter().zip(&bad) {
        assert_eq!(report["verdict"], "error");
        assert!(report["error"]["message"].as_str().unwrap().contains(cause), "{report}");
    }
    assert_eq!(
        [&reports[0]["id"], &reports[6]["id"], &reports[6]["line"]],
        [&Value::Null, &json!(3), &json!(13)]
    );
    assert_eq!([&reports[10]["id"], &reports[10]["verdict"]], ["last", "complete"]);
}

#[test]
fn reports_stream_as_jobs_finish_and_edited_criteria_are_reloaded() {
    let project = create_rollouts(Project::new());
    let mut batch = BatchProcess::start(&project, &["--jobs", "2"]);
    batch.send(&create_command_job("slow", "right", "sleep 60"));
    for (expected, verdict) in [(42, "complete"), (43, "incomplete"), (42, "complete")] {
        project.write("task.toml", format!("[[check]]\nrun = 'grep -qx {expected} answer'\n"));
        for pause in [0, 50, 0] {
            std::thread::sleep(Duration::from_millis(pause));
            assert_eq!(batch.send_and_receive(&create_job("quick", "right"))["verdict"], verdict);
        }
    }
}

#[test]
fn unread_output_applies_backpressure_to_input() {
    let project = create_rollouts(Project::new());
    let mut batch = BatchProcess::start(&project, &["--jobs", "2"]);
    assert_eq!(batch.send_and_receive(&create_job(0, "right"))["verdict"], "complete");
    let mut stdin = batch.child.stdin.take().unwrap();
    rustix::io::ioctl_fionbio(&stdin, true).unwrap();
    let (mut accepted, mut refusals) = (0, 0);
    while refusals < 50 {
        match stdin.write(to_json_lines(&[create_job(1, "right")]).as_bytes()) {
            Ok(_) => (accepted, refusals) = (accepted + 1, 0),
            Err(_) => {
                refusals += 1;
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        assert!(accepted < 30_000, "the batch reads without bound");
    }
}

#[test]
fn evaluations_are_isolated() {
    let project = create_rollouts(Project::new());
    project.commit();
    let paths = "made cached/made /tmp/made /dev/shm/made ~/made";
    let command = format!("mkdir -p cached && for at in {paths}; do mkdir $at || exit; done");
    let mut writer = create_command_job("w", "right", &command);
    writer["criteria"]["cache"] = json!(["cached"]);
    let jobs = [
        writer.clone(),
        writer,
        create_command_job("own", "wrong", "grep -q 41 ../wrong/answer"),
        create_command_job("compiled", "right", "grep -q 41 ../wrong/answer"),
        create_command_job("wrapped", "right", "sleep 0 && grep -q 41 ../wrong/answer"),
    ];
    let run = run_batch(&project, &["--jobs", "1"], &jobs);
    assert_eq!(
        collect_field(&run, "verdict"),
        ["complete", "complete", "complete", "incomplete", "incomplete"],
        "{run}"
    );
}

#[test]
fn criteria_and_modules_never_come_from_the_workspace() {
    let project = create_rollouts(Project::new());
    let easy = "[[check]]\nrun = 'true'";
    project.write("wrong/easy.toml", easy).write("easy.toml", easy);
    project.write_module(
        "wrong/m.wasm",
        r#"(module (memory (export "memory") 1) (func (export "_start")))"#,
    );
    symlink("wrong/easy.toml", project.path("into.toml")).unwrap();
    symlink("../easy.toml", project.path("wrong/out.toml")).unwrap();
    symlink("wrong/out.toml", project.path("through.toml")).unwrap();
    for criteria in [
        json!("wrong/easy.toml"),
        json!("into.toml"),
        json!("wrong/out.toml"),
        json!("through.toml"),
        json!({"check": [{"module": "wrong/m.wasm"}]}),
    ] {
        let jobs = ["right", "wrong"].map(
            |workspace| json!({"id": workspace, "workspace": workspace, "criteria": criteria}),
        );
        // A link that leaves the workspace is refused before its target is read.
        let expected = match criteria.as_str() {
            Some("wrong/out.toml") => "out.toml is a symbolic link",
            _ => "is inside the evaluated workspace",
        };
        let run = run_batch(&project, &["-j1"], &jobs).expect_text(expected);
        assert_eq!(collect_field(&run, "verdict"), ["complete", "error"], "{criteria}");
    }
}

/// The `utime` field of `/proc/PID/stat`, or `None` if the process has exited.
fn read_user_cpu_ticks(pid: &str) -> Option<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_, fields_after_name) = stat.rsplit_once(')')?;
    fields_after_name.split_whitespace().nth(11)?.parse().ok()
}

#[test]
fn killed_worker_fails_only_its_current_line() {
    let project = create_rollouts(Project::new());
    let mut batch = BatchProcess::start(&project, &["--jobs", "1", "--timeout", "120s"]);
    batch.send_and_receive(&create_job("before", "right"));
    let list_children = format!("cat /proc/{}/task/*/children", batch.child.id());
    let get_child_cpu_ticks = || -> u64 {
        let children = project.sh(&list_children).stdout;
        children.split_whitespace().filter_map(read_user_cpu_ticks).sum()
    };
    let idle_ticks = get_child_cpu_ticks();
    let loops = "for a in {1..999}; do for b in {1..999}; do for c in {1..99}; do";
    batch.send(&create_command_job(
        "long",
        "right",
        &format!("{loops} test -e answer || exit 1; done; done; done"),
    ));
    crate::support::wait_until("the worker runs the job", || {
        get_child_cpu_ticks() > idle_ticks + 10
    });
    let children = project.sh(&list_children).stdout;
    for pid in children.split_whitespace() {
        kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    }
    assert_eq!(batch.receive()["verdict"], "error");
    assert_eq!(batch.send_and_receive(&create_job("after", "right"))["verdict"], "complete");
}

#[test]
fn resume_completes_output_truncated_at_any_offset() {
    let project = create_rollouts(Project::new());
    project.write(
        "jobs",
        format!(
            "oops\n{}",
            to_json_lines(&[
                create_job("1", "right"),
                create_job(1, "wrong"),
                create_job("z", "right")
            ])
        ),
    );
    let whole = project.run(&["batch", "jobs", "-j1"]).stdout;
    let second_end = whole.match_indices('\n').nth(1).unwrap().0;
    for (cut, resumed) in [
        (0, 0),
        (3, 0),
        (second_end - 9, 1),
        (second_end, 2),
        (second_end + 1, 2),
        (whole.len(), 4),
    ] {
        project.write("out", &whole[..cut]);
        assert_eq!(
            project.run(&["batch", "jobs", "--resume", "out"]).json_lines().len(),
            4 - resumed
        );
        assert_eq!(project.read("out"), whole[..cut]);

        let run = project
            .sh(r#""$DONEGATE" batch jobs --resume out >>out; cat out"#)
            .expect_text("4 jobs: 2 complete, 1 incomplete, 1 error");
        assert_eq!(collect_field(&run, "id"), [Value::Null, json!("1"), json!(1), json!("z")]);
    }
    project
        .run(&["batch", "jobs", "--resume", "jobs"])
        .expect_code(2)
        .expect_text("line 1 is not a report");
}

#[test]
fn an_interrupted_job_gets_no_line_so_that_resume_repeats_it() {
    let project = create_rollouts(Project::new());
    let mut batch = BatchProcess::start(&project, &["--allow-write", "."]);
    batch.send_and_receive(&create_job("done", "right"));
    batch.send(&create_command_job("cut", "right", "touch ready && sleep 60"));
    wait_until("the job runs", || project.path("right/ready").exists());
    kill_process(Pid::from_child(&batch.child), Signal::TERM).unwrap();
    assert_eq!(std::io::read_to_string(&mut batch.reports).unwrap(), "");
    assert!(
        std::io::read_to_string(batch.child.stderr.take().unwrap())
            .unwrap()
            .contains("1 job: 1 complete")
    );
}

#[test]
fn an_archive_is_unpacked_privately_and_removed() {
    let project = create_rollouts(Project::unprivileged());
    project
        .write("tmp/.keep", "")
        .write("right/sealed/file", "")
        .write("canary", "alive")
        .write("policy.toml", "[limits]\ndisk = '1 MB'");
    let pack = r#"ln -s /usr/bin/env right/absolute && tar czf right.tgz --mode=a-w -C right . && tar cf wrong.tar -C wrong .
        tar cPf climbs.tar --transform 's,^,../../,' -C wrong answer
        ln -s "$PWD" link && tar cf through.tar link && tar rf through.tar --transform 's,answer,link/canary,' -C wrong answer
        head -c 2000000 /dev/zero >zeros && tar czf large.tgz zeros && head -c 60 right.tgz >cut.tgz"#;
    project.sh(pack).expect_code(0);
    let jobs = ["right.tgz", "wrong.tar", "climbs.tar", "through.tar", "large.tgz", "cut.tgz"]
        .map(|name| json!({"id": name, "archive": name}));
    let mut command =
        project.donegate(&["batch", "--criteria", "task.toml", "--policy", "policy.toml"]);
    let run = command.env("TMPDIR", project.path("tmp")).run_with_input(to_json_lines(&jobs));
    assert_eq!(
        collect_field(&run, "verdict"),
        ["complete", "incomplete", "error", "error", "incomplete", "error"],
        "{run}"
    );
    assert_eq!(project.read("canary"), "alive");
    assert_eq!(project.path("tmp").read_dir().unwrap().count(), 1);
}

#[test]
fn a_terminal_shows_a_progress_bar() {
    if !has_tools(&["script"]) {
        return;
    }
    let project = create_rollouts(Project::new());
    project.write(
        "jobs",
        to_json_lines(&[create_job(1, "right"), create_command_job("2", "right", "sleep 0.6")]),
    );
    project
        .sh(r#"TERM=xterm script -qec '"$DONEGATE" batch -j1 jobs >out' /dev/null"#)
        .expect_code(0)
        .expect_text("1/2 jobs");
}

#[test]
fn protect_needs_a_base_that_the_rollout_does_not_control() {
    let project = create_rollouts(Project::new());
    project
        .write("task.toml", "protect = ['answer']\n[[check]]\nrun = 'true'")
        .write("base/answer", "42\n")
        .write("wrong/base/answer", "41\n");
    let against = |workspace, base: Value| json!({"id": 0, "workspace": workspace, "criteria": "task.toml", "base": base});
    let jobs = [
        against("right", json!("base")),
        against("wrong", json!("base")),
        against("right", Value::Null),
        against("wrong", json!("./wrong/base")),
    ];
    let run = run_batch(&project, &[], &jobs)
        .expect_text("needs an explicit base")
        .expect_text("is inside the evaluated workspace");
    assert_eq!(collect_field(&run, "verdict"), ["complete", "incomplete", "error", "error"]);
}

#[test]
fn a_rollout_that_commits_its_edit_is_still_compared_with_the_base_commit() {
    let project = create_rollouts(Project::new());
    project.write("task.toml", "protect = ['answer']\n[[check]]\nrun = 'true'");
    let commit = project
        .sh("cd right && git init -q && git add -A && git commit -qm base && git rev-parse HEAD")
        .expect_code(0)
        .stdout;
    let jobs =
        [json!({"id": 0, "workspace": "right", "criteria": "task.toml", "base": commit.trim()})];
    run_batch(&project, &[], &jobs).expect_code(0);
    for cheat in ["echo 0 >answer && git commit -qam edit", "git replace HEAD~ HEAD", "rm -rf .git"]
    {
        project.sh(&format!("cd right && {cheat}")).expect_code(0);
        run_batch(&project, &[], &jobs).expect_code(1);
    }
}

#[test]
fn a_job_carries_its_result_and_its_submission() {
    let project = create_rollouts(Project::new());
    let criteria = json!({"require_result": true, "output_schema": {"required": ["answer"]}});
    let with = |result: &str, submission: Value| json!({"id": 0, "workspace": "right", "criteria": criteria, "result": result, "submission": submission});
    let jobs = [
        with("done", json!({"answer": 42})),
        with(" ", json!({"answer": 42})),
        with("done", json!({})),
        with("done", Value::Null),
    ];
    let run = run_batch(&project, &["-j1"], &jobs);
    assert_eq!(
        collect_field(&run, "verdict"),
        ["complete", "incomplete", "incomplete", "incomplete"],
        "{run}"
    );
}
