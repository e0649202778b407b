//! Mixed evaluations with random kills leak nothing and give no wrong verdict.
//! `DONEGATE_SOAK` sets the number of evaluations.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use super::{create_unique_sleep_command, find_processes, wat};
use crate::support::{Project, wait_until};

#[test]
fn evaluations_with_random_kills_leak_nothing_and_report_correctly() {
    let round_count: u64 =
        std::env::var("DONEGATE_SOAK").map_or(200, |round_count| round_count.parse().unwrap());
    let project = Project::unprivileged();
    let sleep = create_unique_sleep_command();
    project
        .write(".gitignore", "/file\n")
        .write("file", "text\n")
        .write_module("writes.wasm", &wat::build_write_module("made"))
        .write_module("traps.wasm", &wat::build_module("", "unreachable"));
    let cases = [
        ("run = 'grep -q text file'".to_owned(), 0),
        ("run = 'grep -q other file'".into(), 1),
        ("run = 'mkdir made && mv file made'".into(), 0),
        ("run = 'rmdir made'".into(), 1),
        (format!("run = '(setsid {sleep} &) && /bin/true'"), 0),
        (format!("run = '{sleep}'\ntimeout = '10ms'\nexpect_exit = 143"), 1),
        ("run = 'kill -SEGV $$'\nexpect_exit = 139".into(), 1),
        ("module = 'writes.wasm'".into(), 0),
        ("module = 'traps.wasm'".into(), 1),
    ];
    let files = cases.map(|(check, code)| {
        let file = format!("{sleep} {}.toml", fastrand::u32(..));
        project.write(&file, format!("[[check]]\n{check}"));
        project.check(&[&file]).expect_code(code);
        (file, code)
    });
    let run_rounds = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..round_count / 2 {
            let (file, code) = &files[random.usize(..files.len())];
            let mode = ["overlay", "overlay", "copy"][random.usize(..3)];
            let mut child = project
                .donegate(&["check", file, "--scratch", mode])
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            let is_killed = random.u8(..5) == 0;
            if is_killed {
                std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
                child.kill().unwrap();
            }
            let actual = child.wait().unwrap().code();
            assert!(
                actual == Some(*code) || is_killed && actual.is_none(),
                "{} gave {actual:?}",
                project.read(file)
            );
        }
    };
    std::thread::scope(|scope| drop([1, 2].map(|seed| scope.spawn(move || run_rounds(seed)))));

    wait_until("every process is gone", || find_processes(&sleep).is_empty());
    project.run(&["exec", "/bin/true"]).expect_code(0);
    assert_eq!(project.state.join("scratch").read_dir().unwrap().count(), 0);
    assert!(
        !fs::read_to_string("/proc/self/mountinfo")
            .unwrap()
            .contains(project.base.to_str().unwrap())
    );
    assert!(project.path("file").exists() && !project.path("made").exists());
}
