//! Globs in `deny_read`, and denials that cannot take effect.

use std::os::unix::fs::symlink;

use super::{SandboxFixture, wat};
use crate::support::Project;

#[test]
fn glob_denies_its_matches_on_every_route_and_tier() {
    for fixture in SandboxFixture::for_each_jail() {
        fixture.write("deploy/eu/live.key", "CANARY_DATA\n").write("deploy/notes", "text\n");
        fixture.write_module("probe.wasm", &wat::build_read_module("deploy/eu/live.key")).write_criteria(
            "[[check]]\nrun = 'grep -i t deploy/eu/live.key'\n[[check]]\nrun = '/usr/bin/env grep -i t deploy/eu/live.key'\n\
            [[check]]\nmodule = 'probe.wasm'\n[[check]]\nrun = 'grep -i t deploy/notes'",
        );
        fixture.check(&[]).expect_statuses(&["pass"; 4]);
        fixture
            .check(&["--deny-read", "**/*.{key,pem}"])
            .expect_statuses(&["fail", "fail", "fail", "pass"])
            .expect_no_text("CANARY_DATA");
        fixture
            .run(&["exec", "--sandbox=wasi", "--deny-read=*/*/*.key", "cat deploy/eu/live.key"])
            .expect_no_text("CANARY_DATA");
    }
}

#[test]
fn each_glob_spelling_denies_the_expected_file() {
    for project in Project::for_each_user() {
        project.write("../data/real/token", "");
        symlink("../data/real", project.path("linked")).unwrap();
        for (pattern, path) in [
            ("*.env", ".hidden.env"),
            ("./conf/../conf/?.ini", "conf/a.ini"),
            ("vault*/", "vault-1/deep/file"),
            ("vault-1/**", "vault-1/deep/file"),
            ("~/*/id_[a-z]*", "../home/keys/id_test"),
            ("../data/**/token", "../data/real/token"),
            ("link*/token", "linked/token"),
            ("app/[id]/page", "app/[id]/page"),
            ("app/[user-id]/*.{env,key}", "app/[user-id]/a.key"),
            ("*/[[...slug]]/*.env", "app/[[...slug]]/a.env"),
            ("open{brace", "open{brace"),
            (r"back\slash*", r"back\slash.txt"),
        ] {
            project.write(path, "canary").write("../home/keys/other", "");
            let command = format!("cat '{path}'");
            let arguments = ["exec", "--allow-read=../data", "--allow-read=~/keys", &command];
            project.run(&arguments).expect_text("canary");
            project
                .run(&[&arguments[..], &["--deny-read", pattern]].concat())
                .expect_code(1)
                .expect_no_text("canary")
                .expect_no_text("matches no file");
        }
    }
}

#[test]
fn glob_characters_in_the_workspace_path_are_literal() {
    let project = Project::new();
    project.write("../a{[1]/live.env", "canary");
    project
        .run(&["-C", "../a{[1]", "exec", "--deny-read=*.{env,key}", "cat live.env"])
        .expect_code(1)
        .expect_no_text("canary");
}

#[test]
fn glob_denies_an_unlistable_directory_entirely() {
    let project = Project::unprivileged();
    project.write("locked/live.env", "canary").sh("chmod 111 locked").expect_code(0);
    let run = project.run(&["exec", "--deny-read=**/*.env", "cat locked/live.env"]);
    project.sh("chmod 755 locked").expect_code(0);
    run.expect_code(1).expect_no_text("canary");
}

#[test]
fn stored_globs_deny_files_created_later() {
    let setups: [(&[&str], &[&str]); 3] = [
        (&["allow", "--deny-read=*.env"], &["check"]),
        (&["allow", "--policy=../policy.toml"], &["check"]),
        (&["goal", "new", "objective", "--policy=../policy.toml"], &["goal", "complete"]),
    ];
    for (setup, evaluation) in setups {
        let project = Project::new();
        project.write("../policy.toml", "deny_read = ['*.env']");
        project.write_criteria("[[check]]\nrun = 'grep . later.env'").run(setup).expect_code(0);
        project
            .write("later.env", "canary")
            .run(evaluation)
            .expect_code(1)
            .expect_no_text("canary");
    }
}

#[test]
fn denial_without_a_match_is_reported() {
    let project = Project::new();
    project.write(".env", "text").write_criteria("[[check]]\nrun = 'grep text .env'");
    symlink("absent", project.path("dangling")).unwrap();
    for entry in [".evn", "*.pem", "~nobody/key", "dangling"] {
        let expected = format!("deny_read `{entry}`, which matches no file");
        for command in [&["check"][..], &["check", "--json"], &["exec", "true"]] {
            project
                .run(&[command, &["--deny-read", entry]].concat())
                .expect_code(0)
                .expect_text(&expected);
        }
    }
}

#[test]
fn unenforceable_denial_is_refused() {
    let project = Project::new();
    project.write("live.env", "canary").write_criteria("[[check]]\nrun = 'grep . live.env'");
    for command in ["check", "allow"] {
        project.run(&[command, "--deny-read=*.{env,key"]).expect_code(2).expect_text("unclosed");
    }
    project
        .check(&["--deny-read=*.env", "--sandbox=none"])
        .expect_code(3)
        .expect_text("cannot enforce deny_read")
        .expect_no_text("canary");
    project.sh("mkdir many && cd many && seq 4097 | xargs touch").expect_code(0);
    project.check(&["--deny-read=many/*"]).expect_code(3).expect_text("the limit is 4096");
}
