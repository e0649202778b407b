//! A faulty environment gives a clear error or the correct result.

use std::fs;
use std::os::unix::fs::FileExt;

use crate::support::{Project, RunExt, ignore_test};

const WRAPPED: [&str; 4] = ["--run", "/bin/true", "--run", "/bin/false"];

#[test]
fn corrupt_code_cache_entry_is_rebuilt() {
    let project = Project::new().with_cold_cache();
    project.check(&WRAPPED).expect_statuses(&["pass", "fail"]);
    let entry = project.state.join("code").read_dir().unwrap().next().unwrap().unwrap().path();
    let original = fs::read(&entry).unwrap();
    let corruptions: [&dyn Fn(&fs::File); 3] = [
        &|file| file.set_len(100).unwrap(),
        &|file| file.write_all_at(&vec![0xcc; original.len() / 2], 4096).unwrap(),
        // As if another version of wasmtime had written it.
        &|file| {
            let original_mtime = file.metadata().unwrap().modified().unwrap();
            file.write_all_at(b"????", 0).unwrap();
            file.set_modified(original_mtime).unwrap();
        },
    ];
    for corrupt in corruptions {
        corrupt(&fs::File::options().write(true).open(&entry).unwrap());
        project.check(&WRAPPED).expect_statuses(&["pass", "fail"]);
        assert!(fs::read(&entry).unwrap() == original);
    }
}

#[test]
fn missing_or_read_only_home_changes_no_status() {
    let project = Project::unprivileged();
    project.sh("chmod 555 ~").expect_code(0);
    for home in [Some(project.home.clone()), Some("/nonexistent".into()), None] {
        let mut command = project.donegate(&["check", "--json"]);
        command
            .args(WRAPPED)
            .env_remove("DONEGATE_HOME")
            .env_remove("HOME")
            .envs(home.map(|home| ("HOME", home)));
        command.run().expect_statuses(&["pass", "fail"]);
    }
}

#[test]
fn closed_streams_change_no_verdict() {
    let project = Project::new();
    project.sh("$DONEGATE check --run '/bin/echo hi' <&- >&- 2>&-").expect_code(0);
    project.sh("$DONEGATE check --run /bin/false <&- >&- 2>&-").expect_code(1);
    project
        .sh("$DONEGATE check --run '/bin/echo hi' > /dev/full")
        .expect_code(3)
        .expect_text("standard output");
}

#[test]
fn ignored_signals_are_not_inherited() {
    let project = Project::new();
    let run = project.sh("trap '' CHLD INT TERM; exec $DONEGATE exec --engine wrapped 'grep SigIgn /proc/self/status && exit 5'");
    let ignored = run.expect_code(5).stdout;
    assert_eq!(
        u64::from_str_radix(ignored.split_whitespace().last().unwrap(), 16).unwrap() & 0x7fff_ffff,
        0
    );
}

#[test]
fn write_to_a_full_disk_fails_the_check() {
    let project = Project::new();
    if project.sh("unshare -rm true").code != 0 {
        return ignore_test("no mount namespace to make a small disk in");
    }
    let fill = "mount -t tmpfs -o size=64k small $DONEGATE_HOME && { cat /dev/zero > $DONEGATE_HOME/filler 2> /dev/null; true; }";
    let check = "$DONEGATE check --json --run /bin/true --run 'head -c 1M /dev/zero > big'";
    project
        .sh(&format!("unshare -rm bash -c \"{fill} && {check}\""))
        .expect_code(1)
        .expect_statuses(&["pass", "fail"])
        .expect_text("No space left");
}
