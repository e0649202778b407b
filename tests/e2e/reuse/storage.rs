//! Stored results under damage, concurrency, kills and eviction.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{run_check, write_checks};
use crate::support::{Project, wait_until};

#[test]
fn damaged_entry_or_concurrent_runs_give_the_correct_result() {
    let project = Project::new();
    project.write("data", "good\n").write("trigger", "");
    write_checks(&project, &["cp data product", "cat trigger && grep -qx good product"]);
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[60] ^= 1,
        |bytes| *bytes.last_mut().unwrap() ^= 1,
    ];
    for (round, damage) in damages.into_iter().enumerate() {
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| drop(run_check(&project, &[]).expect_code(0)));
            }
        });
        run_check(&project, &[]).expect_cached(&[true, true]);
        for entry in fs::read_dir(project.state.join("results")).unwrap() {
            let path = entry.unwrap().path();
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        project.write("trigger", round.to_string());
        run_check(&project, &[]).expect_code(0).expect_cached(&[false, false]);
    }
}

#[test]
fn kill_during_a_check_keeps_the_earlier_pass_and_stores_none_for_that_check() {
    let project = Project::new();
    project.write("data", "evil\n").write("signal", "");
    let test = "touch started && until test -s signal; do sleep 0.01; done && grep good product";
    write_checks(&project, &["cp data product", test]);
    std::thread::sleep(Duration::from_millis(12));
    let mut child = project.donegate(&["check"]).stdout(Stdio::null()).spawn().unwrap();
    let find_marker = "ls $DONEGATE_HOME/scratch/*/upper/started";
    wait_until("the second check has started", || project.sh(find_marker).code == 0);
    child.kill().unwrap();
    child.wait().unwrap();
    project.write("signal", "go");
    run_check(&project, &[]).expect_cached(&[true, false]).expect_code(1).expect_text("fail");
    project.write("data", "good\n");
    run_check(&project, &[]).expect_cached(&[false, false]).expect_code(0);
}

#[test]
fn kill_at_any_stage_leaves_no_stale_pass() {
    const ROUND_COUNT: u32 = 8;
    for header in ["", "cache = ['out']\n"] {
        let project = Project::new();
        project.write(".gitignore", "out\n").write("data", "good\n");
        write_checks(&project, &["mkdir -p out && cp data out/product", "grep good out/product"]);
        project.write_criteria(&format!("{header}{}", project.read("donegate.toml")));
        run_check(&project, &[]).expect_code(0);
        project.write("data", "good\n");
        let start_time = Instant::now();
        run_check(&project, &[]).expect_code(0);
        let duration = start_time.elapsed();
        for round in 1..=ROUND_COUNT {
            let (content, status) =
                if round % 2 == 0 { ("good", "pass") } else { ("evil", "fail") };
            project.write("data", content);
            std::thread::sleep(Duration::from_millis(12));
            let mut child = project.donegate(&["check"]).stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(duration * round / ROUND_COUNT);
            child.kill().unwrap();
            child.wait().unwrap();
            run_check(&project, &[]).expect_statuses(&["pass", status]);
        }
    }
}

#[test]
fn eviction_removes_the_oldest_entries_and_their_checks_run_again() {
    // Past the limit on entries, and past the limit on bytes with sparse files.
    for (filler_count, filler_bytes, expected_count) in [(2100, 0, 2048), (3, 400 << 20, 3)] {
        let project = Project::new();
        project.write("data", "good\n").write("trigger", "");
        write_checks(&project, &["cp data product", "cat trigger && grep good product"]);
        run_check(&project, &[]).expect_code(0);
        run_check(&project, &[]).expect_cached(&[true, true]);

        let directory = project.state.join("results");
        // A killed run can leave a temporary file. Another program's file is not an entry.
        let [temporary, foreign] = [".tmp1.donegate", "notes"].map(|name| directory.join(name));
        project.write(&temporary, "partial").write(&foreign, "");
        std::thread::sleep(Duration::from_millis(12));
        for index in 0..filler_count {
            let file = File::create(directory.join(format!("{index:064x}"))).unwrap();
            file.set_len(filler_bytes).unwrap();
        }
        project.write("trigger", "changed");
        run_check(&project, &[]).expect_code(0).expect_cached(&[true, false]);
        assert!(!temporary.exists() && foreign.exists());
        assert_eq!(fs::read_dir(&directory).unwrap().count(), expected_count + 1);
        run_check(&project, &[]).expect_code(0).expect_cached(&[false, true]);
    }
}
