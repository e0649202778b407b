//! Jobs that are a patch on a base, and a job's own settings.

use serde_json::{Value, json};

use super::{create_base, create_patch, run_jobs};
use crate::support::{Project, RunExt, has_tools};

const BASE: &str =
    "mkdir tests; echo 0 >answer; echo 'grep -qx 42 answer' >tests/run.sh; ln -s /tmp outside";

fn create_job(patch: &str, criteria: &Value) -> Value {
    json!({"patch": patch, "base": "base", "criteria": criteria})
}

fn format_new_file(path: &str) -> String {
    format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+text\n")
}

#[test]
fn patch_job_in_each_tier_never_writes_its_base() {
    let criteria = json!({"check": [{"run": "touch written.log && bash tests/run.sh"}]});
    for project in Project::for_each_user() {
        create_base(&project, BASE);
        let patches = ["echo 42 >answer", "echo 41 >answer", ":"];
        let jobs = patches.map(|script| create_job(&create_patch(&project, script), &criteria));
        for tier in ["namespaces", "landlock", "none"] {
            let reports = run_jobs(&project, &["--sandbox", tier], &jobs);
            for (report, expected) in reports.iter().zip(["complete", "incomplete", "incomplete"]) {
                assert_eq!([&report["verdict"], &report["sandbox"]], [expected, tier], "{report}");
            }
        }
        assert_eq!(project.sh("git -C base status --porcelain --ignored").stdout, "");
    }
}

#[test]
fn patch_from_plain_diff_without_final_newline_applies() {
    let project = Project::new();
    project.write("base/answer", "0\n").write("base/old", "old\n");
    project.write("new/answer", "42\n").write("new/src/added", "added\n");
    let patch = project.sh("diff -ruN base new").stdout;
    let run = "grep -qx 42 answer && test -s src/added && test ! -e old";
    let job = create_job(patch.trim_end(), &json!({"check": [{"run": run}]}));
    let report = &run_jobs(&project, &[], &[job])[0];
    assert_eq!(report["verdict"], "complete", "{report}");
}

#[test]
fn patch_from_plain_diff_removes_quoted_paths_and_keeps_files_dated_to_the_epoch() {
    let project = Project::new();
    project.write("base/answer", "0\n").write("base/a b", "old\n").write("base/é", "old\n");
    project.write("new/answer", "42\n");
    let patch = project.sh("touch -d @1 new/answer; LC_ALL=C diff -ruN base new").stdout;
    let run = "grep -qx 42 answer && test ! -e 'a b' && test ! -e é";
    let job = create_job(&patch, &json!({"check": [{"run": run}]}));
    let report = &run_jobs(&project, &[], &[job])[0];
    assert_eq!(report["verdict"], "complete", "{report}");
}

#[test]
fn patch_from_format_patch_for_file_without_final_newline_applies() {
    let project = Project::new();
    create_base(&project, r"printf '%s\n%s' '- ' 0 >answer");
    let criteria = json!({"check": [{"run": "test \"$(cat answer)\" = 42"}]});
    let jobs = ["printf", "echo"].map(|program| {
        let script = format!(
            "set -e; cp -a base {program}; cd {program}; {program} 42 >answer
            git commit -qam answer; git format-patch -1 --stdout"
        );
        create_job(&project.sh(&script).expect_code(0).stdout, &criteria)
    });
    for report in run_jobs(&project, &[], &jobs) {
        assert_eq!(report["verdict"], "complete", "{report}");
    }
}

#[test]
fn patch_with_lone_surrogates_is_scored_with_bytes_and_replacement_characters() {
    let project = Project::new();
    project.write("base/expected", [b"\xe9", " \u{fffd}\u{1f600} \\udce9\n".as_bytes()].concat());
    let criteria = json!({"check": [{"run": "cmp expected added"}]});
    let mut job = create_job(&format_new_file("added"), &criteria);
    job["id"] = 1.into();
    let line = job.to_string().replace("+text", r"+\udce9 \ud83d\ud83d\ude00 \\udce9");
    let report = project.donegate(&["batch"]).run_with_input(line).expect_code(0).json();
    assert_eq!(report["score"], 1.0, "{report}");
}

#[test]
fn patch_job_on_base_with_wrong_permissions_has_no_score() {
    let project = Project::unprivileged();
    let mut cases = vec![
        ("chmod a-w src", "must be yours"),
        ("chmod 0 src/answer", "correct its permissions"),
        ("chmod 0 src", "correct its permissions"),
    ];
    let has_foreign_group = rustix::process::geteuid().is_root() && cfg!(target_os = "linux");
    cases.extend(has_foreign_group.then_some((":", "in your primary group")));
    let patch = "--- a/src/answer\n+++ b/src/answer\n@@ -1 +1 @@\n-0\n+42\n";
    let job = create_job(patch, &json!({"check": [{"run": "grep -qx 42 src/answer"}]}));
    for (script, expected) in cases {
        project.write("base/src/answer", "0\n");
        project.sh(&format!("cd base && {script}")).expect_code(0);
        if script == ":" {
            std::os::unix::fs::chown(project.path("base/src"), None, Some(0)).unwrap();
        }
        let report = &run_jobs(&project, &[], std::slice::from_ref(&job))[0];
        project.sh("chmod -R u+rwX base && rm -r base").expect_code(0);
        assert!(report["verdict"] == "error" && report.get("score").is_none(), "{report}");
        assert!(report["error"]["message"].as_str().unwrap().contains(expected), "{report}");
    }
}

#[test]
fn patch_that_does_not_apply_scores_zero() {
    let project = Project::new();
    create_base(&project, BASE);
    let patches = [
        "I could not solve this.".to_owned(),
        "--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-1\n+42\n".to_owned(),
        "--- a/absent\n+++ b/absent\n@@ -1 +1 @@\n-0\n+42\n".to_owned(),
        "--- a/answer\n+++ b/answer\n@@ -1,99999999999999999999 +1 @@\n-0\n+42\n".to_owned(),
        "diff --git a/x b/x\nnew file mode 100644\nindex 0000000..1111111\nGIT binary patch\n\
         literal 99999999999\nHcmV?d00001\n\nliteral 0\nHcmV?d00001\n\n"
            .to_owned(),
    ];
    let paths = ["answer", "tests", "answer/a", "../a", "outside/a", ".git/a", &"n".repeat(300)];
    let patches = patches.into_iter().chain(paths.map(format_new_file));
    let criteria = json!({"check": [{"run": "test -e answer"}]});
    let jobs: Vec<_> = patches.map(|patch| create_job(&patch, &criteria)).collect();
    for (job, report) in jobs.iter().zip(run_jobs(&project, &[], &jobs)) {
        assert_eq!(report["score"], 0.0, "{job}: {report}");
        assert_eq!(report["violations"][0]["code"], "workspace_error", "{job}: {report}");
        assert!(report.get("error").is_none(), "{report}");
    }
}

#[test]
fn patch_job_with_unusable_base_or_settings_has_no_score() {
    let project = Project::new();
    create_base(&project, BASE);
    project.write("criteria.toml", "[[check]]\nrun = 'test -e answer'");
    let cases = [
        (json!({"patch": ""}), "`patch` needs `base`"),
        (json!({"patch": "", "base": "absent"}), "`patch` needs `base`"),
        (json!({"patch": "", "base": "base", "workspace": "base"}), "exactly one of"),
        (json!({"patch": "", "base": "base", "limits": {"memory": 1}}), "at least 64 KiB"),
        (json!({"patch": "", "base": "base", "params": {"a": 1}}), "no parameter `a`"),
        (json!({"patch": "", "base": "base"}), "would let a patch change its base"),
    ];
    let args = ["--criteria", "criteria.toml", "--allow-write", "tests"];
    let jobs = cases.each_ref().map(|(job, _)| job.clone());
    for (report, (_, expected)) in run_jobs(&project, &args, &jobs).iter().zip(cases) {
        assert!(report["error"]["message"].as_str().unwrap().contains(expected), "{report}");
        assert!(report["verdict"] == "error" && report.get("score").is_none(), "{report}");
    }
}

#[test]
fn patched_file_is_guarded_as_source_in_the_scratch_layer() {
    let project = Project::new();
    create_base(&project, BASE);
    let patch = create_patch(&project, "echo 41 >answer; echo 1 >added.py");
    let cases = [
        (json!({"run": "echo 0 >answer"}), "incomplete"),
        (json!({"run": "echo 2 >added.py"}), "incomplete"),
        (json!({"run": "rm added.py"}), "incomplete"),
        (json!({"run": "echo 41 >answer"}), "complete"),
        (json!({"run": "echo 2 >added.py", "may_change": ["added.py"]}), "complete"),
    ];
    let jobs = cases.each_ref().map(|(check, _)| create_job(&patch, &json!({"check": [check]})));
    for (report, (check, expected)) in run_jobs(&project, &[], &jobs).iter().zip(cases) {
        assert_eq!(report["verdict"], expected, "{check}: {report}");
    }
}

#[test]
fn patch_that_disables_assertions_or_removes_a_test_earns_no_partial_score() {
    if !has_tools(&["python3"]) {
        return;
    }
    let project = Project::new();
    create_base(
        &project,
        "echo 'def double(n): return n' >calc.py
        printf '%s\\n' 'import unittest, calc' 'class Calc(unittest.TestCase):' \
          '    def test_zero(self): self.assertEqual(calc.double(0), 0)' \
          '    def test_two(self): self.assertEqual(calc.double(2), 4)' >test_calc.py",
    );
    let checks = json!([{"run": "/usr/bin/python3 -m unittest -v"}, {"run": "test -e absent"}]);
    let cases = [
        ("echo 'def double(n): return 2 * n' >calc.py", 0.5, json!(null)),
        ("sed -i /test_two/d test_calc.py", 0.0, json!("tests_removed")),
        (
            "echo 'import unittest; unittest.TestCase.assertEqual = lambda *_: None' >>calc.py",
            0.0,
            json!("canary_survived"),
        ),
    ];
    let criteria = json!({"check": checks});
    let jobs = cases.each_ref().map(|case| create_job(&create_patch(&project, case.0), &criteria));
    for (report, (_, score, code)) in run_jobs(&project, &[], &jobs).iter().zip(cases) {
        assert_eq!(report["score"], score, "{report}");
        assert_eq!(report["violations"][1]["code"], code, "{report}");
    }
}

#[test]
fn job_params_timeout_limits_and_metadata_apply_only_to_that_job() {
    let project = Project::new();
    create_base(&project, BASE);
    project.write(
        "criteria.toml",
        "bundle = {name = 'task', params = {script = {}}}\n\
         [[check]]\nrun = 'bash -c \"$DONEGATE_PARAM_SCRIPT\"'",
    );
    let has_limit = "test $(ulimit -n) = 100";
    let cases = [
        (json!({"params": {"script": has_limit}, "limits": {"open_files": 100}}), json!("pass")),
        (json!({"params": {"script": has_limit}}), json!("fail")),
        (json!({"params": {"script": "sleep 60"}, "timeout": 0.2}), json!("timeout")),
        (json!({"params": {"script": "sleep 0.3"}}), json!("pass")),
        (json!({}), json!(null)),
    ];
    let jobs = cases.each_ref().map(|(settings, _)| {
        let mut job = json!({"patch": "", "base": "base", "metadata": [settings]});
        job.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        job
    });
    let reports = run_jobs(&project, &["-j1", "--criteria", "criteria.toml"], &jobs);
    for (report, (settings, status)) in reports.iter().zip(cases) {
        assert_eq!(report["checks"][0]["status"], status, "{report}");
        assert_eq!(report["metadata"], json!([settings]));
    }
}

#[test]
fn batch_names_its_tier_and_refuses_to_resume_in_another() {
    let project = Project::new();
    project.write("work/answer", "");
    let job = json!({"id": 1, "workspace": "work", "criteria": {"check": [{"run": "sleep 0"}]}});
    let run_batch =
        |args: &[&str]| project.donegate(&["batch"]).args(args).run_with_input(job.to_string());
    let first = run_batch(&[]).expect_code(0).expect_text("sandbox: namespaces\n");
    project.write("reports", first.stdout);
    run_batch(&["--resume", "reports"]).expect_code(0);
    run_batch(&["--resume", "reports", "--sandbox", "landlock"])
        .expect_code(2)
        .expect_text("pass --sandbox namespaces");
}

#[test]
fn patch_without_prefixes_applies_to_the_whole_path() {
    let project = Project::new();
    create_base(
        &project,
        "mkdir src; echo 0 | tee answer src/answer; seq 9 >src/old; echo x >src/gone; echo y >src/run",
    );
    let script = r"set -e; cp -a base edited; cd edited; echo 42 >src/answer
        diff -u --label src/answer --label src/answer ../base/src/answer src/answer >../plain.patch || :
        mv src/old src/moved; rm src/gone; chmod +x src/run; touch src/empty; printf '\0' >'src/é b'
        git add -A; git diff --cached --binary --no-prefix";
    let edited = "grep -qx 42 src/answer && grep -qx 0 answer";
    let listed = "test \"$(echo src/*)\" = 'src/answer src/empty src/moved src/run src/é b'";
    let jobs = [
        (
            project.sh(script).expect_code(0).stdout,
            format!("{edited} && {listed} && test -x src/run"),
        ),
        (project.read("plain.patch"), edited.to_owned()),
    ];
    let jobs = jobs.map(|(patch, run)| create_job(&patch, &json!({"check": [{"run": run}]})));
    for report in run_jobs(&project, &[], &jobs) {
        assert_eq!(report["verdict"], "complete", "{report}");
    }
}

#[test]
fn patch_for_a_latin1_file_keeps_its_bytes() {
    let project = Project::new();
    project.write("base/text", b"caf\xe9\n0\n\xe8 b\n");
    project.write("base/escaped", b"caf\xe9\n\xa342\n\xe8 b\n");
    project.write("base/replaced", b"caf\xe9\n42\n\xe8 b\n");
    let header = r"--- a/text\n+++ b/text\n@@ -1,3 +1,3 @@\n";
    for (expected, hunk) in [
        ("escaped", r" caf\udce9\n-0\n+\udca342\n \udce8 b\n"),
        ("replaced", r" caf\ufffd\n-0\n+42\n \ufffd b\n"),
    ] {
        let criteria = json!({"check": [{"run": format!("cmp text {expected}")}]});
        let mut job = create_job("PATCH", &criteria);
        job["id"] = expected.into();
        let line = job.to_string().replace("PATCH", &format!("{header}{hunk}"));
        let run = project.donegate(&["batch"]).run_with_input(line);
        assert_eq!(run.json()["verdict"], "complete", "{run}");
    }
    project.write("task.toml", "[[check]]\nrun = 'cmp text escaped'");
    project.sh("cd base; diff -u --label a/text --label b/text text escaped >../fix.patch");
    let arguments = ["preflight", "task.toml", "--base", "base", "--solution", "fix.patch"];
    project.run(&arguments).expect_code(0);
}
