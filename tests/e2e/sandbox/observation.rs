//! A read set has every file that a check read, on each route and in each jail. The tests see it
//! through the `ignored_source` warning.

use super::{Machine, PYTHON, SandboxFixture, wat};
use crate::support::{Project, has_tools};

const JAILS: &[Machine] = &[Machine::Native, Machine::Docker];

/// Completes a goal with `criteria`, and returns the subject and message of each `ignored_source`.
fn complete_goal(fixture: &SandboxFixture, criteria: &str, prepare: &str) -> Vec<(String, String)> {
    fixture.write(".gitignore", "lib/\n").write_criteria(criteria).commit();
    fixture.run(&["goal", "new", "Add the library"]).expect_code(0);
    fixture.sh(prepare).expect_code(0);
    let response = fixture.run(&["goal", "complete", "--json"]).expect_code(0).json();
    let warnings = response["warnings"].as_array().into_iter().flatten();
    let get_text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    warnings
        .filter(|warning| warning["code"] == "ignored_source")
        .map(|warning| (get_text(&warning["subject"]), get_text(&warning["message"])))
        .collect()
}

#[test]
fn pass_that_read_an_ignored_source_warns_on_every_route() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    let open_at = format!(
        r#"{PYTHON} -Sc 'import os; os.open("../one.sh", 0, dir_fd=os.open("lib/sub", os.O_PATH))'"#
    );
    let commands = [
        "grep -q true lib/one.sh",
        "grep -q true link",
        "grep -rq true lib/sub/.. --include one.sh",
        "/bin/cat link",
        "cd lib/sub && /bin/cat ../one.sh",
        "cd lib && /bin/cat /proc/self/cwd/one.sh",
        "./script",
        &open_at,
    ];
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture
            .write_module("read.wasm", &wat::build_read_module("link"))
            .write_script("script", "#!lib/one.sh\n");
        let mut criteria = String::from("[[check]]\nmodule = 'read.wasm'\n");
        for command in &commands {
            criteria += &format!("[[check]]\nrun = '''{command} '''\n");
        }
        let prepare = "mkdir -p lib/sub && printf '#!/bin/true\n' > lib/one.sh \
            && chmod +x lib/one.sh && ln -s lib/sub/../one.sh link";
        let warnings = complete_goal(&fixture, &criteria, prepare);
        assert_eq!(warnings.len(), commands.len() + 1, "{warnings:#?}");
        assert!(warnings.iter().all(|(_, message)| message.starts_with("it read lib/one.sh,")));
    }
}

#[test]
fn pass_that_read_dependencies_output_or_old_files_does_not_warn() {
    let fixture = SandboxFixture { project: Project::new(), machine: Machine::Native };
    fixture.write("lib/old.py", "");
    let criteria =
        "[[check]]\nrun = 'echo > lib/generated.py && find . -type f -exec cat {} + > /dev/null'";
    let prepare = "mkdir -p lib/node_modules lib/dist && cd lib \
        && touch node_modules/a.js dist/a.js built.js built.js.map data.csv generated.py ../new.py";
    assert_eq!(complete_goal(&fixture, criteria, prepare), []);
}

#[test]
fn observed_check_with_threads_orphans_and_bad_paths_passes() {
    if !has_tools(&[PYTHON]) {
        return;
    }
    let program = "import ctypes, os, subprocess, threading
libc = ctypes.CDLL(None)
assert libc.access(None, 0) == libc.access(8, 0) == libc.access(b'x' * 9000, 0) == -1
open(b'\\xff', 'w').close()
os.remove(b'\\xff')
threads = [threading.Thread(target=subprocess.run, args=[['ls']]) for _ in range(4)]
[thread.start() for thread in threads]
subprocess.Popen(['sh', '-c', 'while :; do ls; done'], stdout=subprocess.DEVNULL)
import lib.one";
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("main.py", program);
        let criteria = format!("[[check]]\nrun = '{PYTHON} -B main.py'");
        let warnings = complete_goal(&fixture, &criteria, "mkdir lib && touch lib/one.py");
        assert_eq!(warnings.len(), 1, "{warnings:#?}");
    }
}

#[test]
fn observed_file_test_in_dash_is_not_interrupted_by_background_jobs() {
    if !has_tools(&["dash"]) {
        return;
    }
    let script = "for job in $(seq 50); do
        /bin/true &
        for probe in 1 2 3 4 5 6 7 8 9; do test -f lib/one.sh || exit 1; done
    done
    wait && . lib/one.sh";
    for fixture in SandboxFixture::for_machines(JAILS) {
        fixture.write("main.sh", script);
        let criteria = "[[check]]\nrun = 'dash main.sh'";
        assert_eq!(complete_goal(&fixture, criteria, "mkdir lib && touch lib/one.sh").len(), 1);
    }
}
