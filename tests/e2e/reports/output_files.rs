//! Output files and workspace pointers: donegate overwrites and discloses nothing through them.

use crate::support::Project;

const CRITERIA: &str = "[[check]]\nrun = 'true'\n";
const REPORT_FLAGS: [&str; 4] = ["--junit", "--ctrf", "--markdown", "--receipt"];

#[test]
fn output_through_a_workspace_link_leaves_the_target_unchanged() {
    for project in Project::for_each_user() {
        project.write_criteria(CRITERIA).write("../external/canary", "unchanged");
        project.sh("ln -s ../external linked && ln -s workspace ../alias").expect_code(0);
        let commands = REPORT_FLAGS.map(|flag| ["check", flag]);
        for [command, flag] in commands.into_iter().chain([["compile", "-o"]]) {
            project.sh("ln -sf ../external/canary output").expect_code(0);
            project.run(&[command, flag, "output"]).expect_code(0);
            assert!(!project.path("output").is_symlink(), "{flag}");
            for path in ["linked/new", "../alias/linked/new"] {
                project.run(&[command, flag, path]).expect_text("symbolic link in the workspace");
            }
        }
        project.sh("ln -sf ../external/canary donegate.toml").expect_code(0);
        project.run(&["init", "--force"]).expect_code(0);
        project.run(&["check", "--run", "true", "--reward", "linked"]).expect_code(0);
        assert_eq!(project.read("linked/reward.txt"), "1\n");
        assert_eq!(project.read("../external/canary"), "unchanged");
        assert_eq!(project.path("../external").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn report_through_a_link_outside_the_workspace_reaches_the_target() {
    let project = Project::new();
    project.write_criteria(CRITERIA).sh("ln -s reports/junit.xml ../latest").expect_code(0);
    project.run(&["check", "--junit", "../latest"]).expect_code(0);
    assert!(project.read("../reports/junit.xml").contains("<testsuite"));
}

#[test]
fn report_replaces_a_tracked_report_but_not_criteria_or_other_tracked_files() {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("notes.md", "# Notes\n");
    project.run(&["check", "--markdown", "status.md"]).expect_code(0);
    project.commit().write("nightly.json", r#"{"check": [{"run": "true"}]}"#);
    for path in ["donegate.toml", "nightly.json", "notes.md"] {
        let expected = project.read(path);
        project.run(&["check", "--markdown", path]).expect_code(3).expect_text("another path");
        assert_eq!(project.read(path), expected);
    }
    project.run(&["check", "--run", "false", "--markdown", "status.md"]).expect_code(1);
    assert!(project.read("status.md").contains("incomplete"));
}

#[test]
fn report_to_standard_output_preserves_the_rest_of_the_log() {
    let project = Project::new();
    let script = "{ echo first; $DONEGATE check --junit /dev/stdout; echo last; } > ../log";
    project.write_criteria(CRITERIA).sh(script).expect_code(0);
    let log = project.read("../log");
    assert!(log.starts_with("first\n") && log.ends_with("last\n"), "{log}");
    assert!(log.contains("<?xml") && log.contains("</testsuites>"), "{log}");
}

#[test]
fn report_to_a_fifo_without_a_reader_is_an_error() {
    let project = Project::new();
    project.write_criteria(CRITERIA).sh("mkfifo internal ../external").expect_code(0);
    project.run(&["check", "--ctrf", "internal"]).expect_code(3).expect_text("special file");
    let run = project.run(&["check", "--deadline", "1s", "--ctrf", "../external"]);
    run.expect_code(3).expect_text("no process is reading");
}

#[test]
fn run_without_a_report_removes_the_earlier_report() {
    let project = Project::new();
    project.write_criteria(CRITERIA);
    for flag in REPORT_FLAGS {
        for invalid_argument in ["missing.toml", "--unknown-flag"] {
            project.run(&["check", flag, "../report"]).expect_code(0);
            project.run(&["check", invalid_argument, flag, "../report"]).expect_code(2);
            assert!(!project.path("../report").exists(), "{flag} {invalid_argument}");
        }
    }
}

#[test]
fn criteria_link_is_followed_only_within_the_workspace() {
    for project in Project::for_each_user() {
        project.write("../hidden", "CANARY line\n").write("ci/gate.toml", CRITERIA);
        project.sh("ln -s ../hidden donegate.toml").expect_code(0);
        for arguments in [&["check"][..], &["explain"], &["check", "donegate.toml"]] {
            project.run(arguments).expect_code(2).expect_no_text("CANARY");
        }
        project.sh("ln -sf ci/gate.toml donegate.toml").expect_code(0);
        project.run(&["check"]).expect_code(0);
    }
}

#[test]
fn git_pointer_to_an_unrelated_repository_discloses_no_file_name() {
    for pointer in [
        "echo 'gitdir: ../other/.git' > .git",
        "ln -s ../other/.git .git",
        "mkdir .git && cp ../other/.git/HEAD .git && echo ../../other/.git > .git/commondir",
    ] {
        for project in Project::for_each_user() {
            project.write("../other/spec/canary-name", "x");
            project.write_criteria(&format!("protect = ['spec']\n{CRITERIA}"));
            let script = "cd ../other && git init -q -b main && git add -A && git commit -qm one";
            project.sh(script).expect_code(0);
            project.sh(pointer).expect_code(0);
            let run = project.run(&["check"]).expect_code(1);
            run.expect_text("does not lead to the repository").expect_no_text("canary-name");
        }
    }
}

#[test]
fn submission_link_that_leaves_the_workspace_discloses_no_content() {
    let project = Project::new();
    project.write_criteria(CRITERIA).write("../hidden", "CANARY line\n");
    project.sh("ln -s ../hidden answer.json").expect_code(0);
    let run = project.run(&["check", "--submission", "answer.json"]);
    run.expect_code(2).expect_text("symbolic link").expect_no_text("CANARY");
}

#[test]
fn report_replaces_neither_a_repository_file_nor_an_input() {
    for project in Project::for_each_user() {
        project.write_criteria(CRITERIA).commit();
        project.write("policy.json", "{}").write("answer.json", "{}");
        project.sh("git clone -q --bare . ../bare && git worktree add -q ../linked").expect_code(0);
        let inputs = ["--policy", "policy.json", "--submission", "answer.json"];
        for path in
            [".git/config", "../bare/HEAD", "../linked/.git", "policy.json", "./answer.json"]
        {
            let expected = project.read(path);
            let run = project.check(&[&inputs[..], &["--ctrf", path]].concat());
            run.expect_code(3).expect_text("another path");
            assert_eq!(project.read(path), expected);
        }
        project.check(&["--ctrf", ".git/report.json"]).expect_code(0);
    }
}

#[test]
fn committed_report_stays_until_it_is_replaced() {
    for project in Project::for_each_user() {
        project.write_criteria(CRITERIA).check(&["--junit", "report.xml"]).expect_code(0);
        project.check(&["--receipt", "receipt.json"]).expect_code(0);
        project.write_criteria(
            "outputs = ['report.xml']\nprotect = ['report.xml']\n[[check]]\nid = 'clean'\nrun = 'git diff --exit-code'\n",
        );
        project.commit();
        for invalid_argument in ["missing.toml", "--unknown-flag"] {
            let outputs = ["--junit", "report.xml", "--receipt", "receipt.json"];
            project.check(&[&[invalid_argument], &outputs[..]].concat()).expect_code(2);
            project.sh("git diff --exit-code").expect_code(0);
        }
        project.check(&["--junit", "report.xml"]).expect_code(0);
        assert!(project.read("report.xml").contains("clean"));
    }
}

#[test]
fn hook_uninstall_deletes_no_file_through_a_linked_directory() {
    let project = Project::new();
    project
        .write_criteria(CRITERIA)
        .commit()
        .run(&["hook", "install", "claude", "--project"])
        .expect_code(0);
    project.sh("mv .claude ../external && ln -s ../external .claude").expect_code(0);
    project
        .run(&["hook", "uninstall", "claude", "--project"])
        .expect_text("symbolic link in the workspace");
    assert_eq!(project.path("../external").read_dir().unwrap().count(), 1);
}

#[test]
fn report_replaces_neither_a_signing_key_nor_a_trusted_key() {
    if !crate::support::has_tools(&["ssh-keygen"]) {
        return;
    }
    let project = Project::new();
    project.write_criteria(CRITERIA).sh("ssh-keygen -qt ed25519 -N '' -f ../key").expect_code(0);
    for (path, arguments) in [
        ("../key", &["--key", "../key", "--receipt", "../receipt", "--junit", "../key"][..]),
        ("../key.pub", &["--trust", "../key.pub", "--ctrf", "../key.pub"]),
    ] {
        let expected = project.read(path);
        project.check(arguments).expect_text("reads it as an input");
        assert_eq!(project.read(path), expected);
    }
}
