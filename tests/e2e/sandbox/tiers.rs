//! Tier selection, and the commands that report and store it.

use super::{Machine, SandboxFixture, wat};
use crate::support::Project;

fn create_fixture_without_jail() -> SandboxFixture {
    SandboxFixture { project: Project::unprivileged(), machine: Machine::NoJail }
}

#[test]
fn strongest_available_tier_is_selected() {
    for fixture in SandboxFixture::for_machines(&[
        Machine::Native,
        Machine::OldKernel,
        Machine::Docker,
        Machine::Ubuntu,
    ]) {
        let tier = if fixture.machine.has_landlock_only() { "landlock" } else { "namespaces" };
        let report = fixture.check(&["--run", "touch file"]).expect_code(0).json();
        assert_eq!(report["sandbox"], tier);
        assert_eq!(report["unenforced"].to_string().contains("System V"), tier == "landlock");
        assert_eq!(fixture.check(&["--run", "test -d ."]).expect_code(0).json()["sandbox"], "wasi");
        assert_eq!(fixture.run(&["doctor", "--json"]).json()["sandbox"], tier);
        assert_eq!(fixture.run(&["doctor"]).stdout.contains("apparmor_parser"), tier == "landlock");
        fixture
            .check(&["--sandbox", "namespaces", "--run", "touch file"])
            .expect_code(if tier == "landlock" { 3 } else { 0 });
    }
}

#[test]
fn native_check_without_a_jail_is_an_error() {
    let fixture = create_fixture_without_jail();
    for code in [0, 1, 3, 125, 126, 127] {
        fixture.write_criteria(&format!("[[check]]\nrun = 'touch ran'\nexpect_exit = {code}"));
        fixture
            .check(&[])
            .expect_code(3)
            .expect_statuses(&["error"])
            .expect_text("donegate doctor")
            .expect_text("Operation not permitted");
    }
    assert!(!fixture.path("ran").exists());
}

#[test]
fn wasi_check_without_a_jail_has_a_read_only_workspace() {
    let fixture = create_fixture_without_jail();
    fixture
        .write("file", "real")
        .write_module("reads.wasm", &wat::build_read_module("file"))
        .write_module("writes.wasm", &wat::build_write_module("file"));
    fixture.write_criteria("[[check]]\nrun = 'grep -q real file'\n[[check]]\nmodule = 'reads.wasm'\n[[check]]\nmodule = 'writes.wasm'");
    assert_eq!(
        fixture.check(&[]).expect_statuses(&["pass", "pass", "fail"]).json()["sandbox"],
        "wasi"
    );
    assert_eq!(fixture.read("file"), "real");
    fixture.check(&["--deny-read", "file"]).expect_statuses(&["fail", "error", "error"]);
}

#[test]
fn sandbox_none_runs_and_is_reported_as_unconfined() {
    let fixture = create_fixture_without_jail();
    fixture.run(&["init"]).expect_text("donegate allow --sandbox none");
    fixture.run(&["allow", "--sandbox", "none"]).expect_code(0);
    let report = fixture.check(&["--run", "touch ran"]).expect_code(0).json();
    assert!(report["sandbox"] == "none" && report["unenforced"].to_string().contains("unconfined"));
    fixture.run(&["check", "--run", "touch ran"]).expect_text("unconfined");
    assert!(fixture.path("ran").exists());
}

#[test]
fn copy_over_the_size_limit_fails_with_remedies() {
    for fixture in SandboxFixture::for_machines(&[Machine::Docker]) {
        fixture.sh("truncate -s 1100M big").expect_code(0);
        if fixture.sh("cp --reflink=always big ../clone").code != 0 {
            fixture
                .check(&["--run", "touch file"])
                .expect_code(3)
                .expect_text("--allow-write .")
                .expect_text("AppArmor");
        }
        fixture.check(&["--run", "touch file", "--allow-write", "."]).expect_code(0);
    }
}

#[test]
fn allow_stores_lists_and_revokes_grants_per_workspace() {
    let project = Project::new();
    let shared = project.base.join("shared");
    project.write(shared.join("file"), "").write("../other/file", "");
    let reads = ["--run", "/bin/cat ../shared/file"];
    project.check(&reads).expect_code(1).expect_text(&format!("--allow-read {}", shared.display()));
    project.run(&["allow", "--allow-read", "../shared"]).expect_code(0);
    project.run(&["allow", "--allow-port", "5432"]).expect_code(0);
    project.check(&reads).expect_code(0);
    project.check(&[&reads[..], &["-C", "../other"]].concat()).expect_code(1);
    project.run(&["allow"]).expect_text(shared.to_str().unwrap()).expect_text("--allow-port 5432");
    project.run(&["allow", "--all"]).expect_text(project.root.to_str().unwrap());

    project.run(&["allow", "--allow-read", "../typo"]).expect_code(2);
    project
        .run(&["allow", "--revoke", "--allow-port", "1"])
        .expect_code(2)
        .expect_text("not remembered");
    project
        .run(&["allow", "--revoke", "--allow-read", "../shared"])
        .expect_text("5432")
        .expect_no_text("--allow-read");
    project.check(&reads).expect_code(1);
    project.run(&["allow", "--revoke"]).expect_text("Nothing is remembered");
    assert_eq!(project.root.read_dir().unwrap().count(), 0);
}
