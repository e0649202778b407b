//! Twenty stops on a monorepo of real Python packages, each with lint, types and tests.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::harness::{
    BenchFixture, get_tools_directory, measure_duration, report_target, run_command,
};
use crate::hook::build_hook_command;

struct Package {
    name: &'static str,
    version: &'static str,
    /// The directory that mypy checks, and a file in it.
    source: &'static str,
    edited_file: &'static str,
    tests: &'static str,
}

const PACKAGES: [Package; 5] = [
    Package {
        name: "annotated_types",
        version: "0.9.0",
        source: "annotated_types",
        edited_file: "__init__.py",
        tests: "tests",
    },
    Package {
        name: "cachetools",
        version: "8.0.6",
        source: "src/cachetools",
        edited_file: "keys.py",
        tests: "tests/test_lru.py tests/test_ttl.py tests/test_keys.py tests/test_cached.py",
    },
    Package {
        name: "h11",
        version: "0.16.0",
        source: "h11",
        edited_file: "_util.py",
        tests: "h11 --ignore h11/tests/test_against_stdlib_http.py",
    },
    Package {
        name: "iniconfig",
        version: "2.3.1",
        source: "src/iniconfig",
        edited_file: "exceptions.py",
        tests: "testing",
    },
    Package {
        name: "pathspec",
        version: "1.1.1",
        source: "pathspec",
        edited_file: "util.py",
        tests: "tests",
    },
];

/// The edit before each stop: a digit is a package's source, `d` the root's README, and `p` a
/// package's README.
const EDITS: &str = "00d11p22d30p344d1p2d";

impl Package {
    fn list_commands(&self) -> [String; 3] {
        let Self { source, edited_file, tests, .. } = self;
        [
            format!("ruff check --isolated --select E9,F63,F7,F82 {source}"),
            format!(
                "mypy --config-file= --ignore-missing-imports --follow-imports=silent {source}/{edited_file}"
            ),
            format!("PYTHONPATH=src:. pytest -q {tests}"),
        ]
    }
}

/// Downloads the packages' source distributions on first use.
fn fetch_packages(python: &Path) -> PathBuf {
    let directory = get_tools_directory().join("suites/monorepo");
    for Package { name, version, .. } in &PACKAGES {
        if !directory.join(format!("{name}-{version}.tar.gz")).exists() {
            let mut pip = Command::new(python.join("bin/pip"));
            pip.args(["download", "-q", "--no-deps", "--no-binary", name, "-d"]).arg(&directory);
            run_command(pip.arg(format!("{name}=={version}")), 0);
        }
    }
    directory
}

fn create_monorepo(archives: &Path) -> BenchFixture {
    let fixture = BenchFixture::new();
    let mut criteria = String::new();
    for package @ Package { name, version, .. } in &PACKAGES {
        let archive = archives.join(format!("{name}-{version}.tar.gz"));
        fs::create_dir(fixture.root.join(name)).unwrap();
        let mut tar = fixture.command("tar", &["--strip-components=1", "-oC", name, "-xf"]);
        run_command(tar.arg(archive), 0);
        for command in package.list_commands() {
            writeln!(criteria, "[[check]]\ncwd = '{name}'\nrun = '{command}'").unwrap();
        }
    }
    fixture.write("donegate.toml", criteria);
    fixture.write("README.md", "");
    fixture.write(".gitignore", "__pycache__\n");
    fixture.commit();
    fixture
}

fn apply_edit(fixture: &BenchFixture, edit: char) {
    let path = match edit.to_digit(10).map(|index| &PACKAGES[index as usize]) {
        Some(package) => format!("{}/{}/{}", package.name, package.source, package.edited_file),
        None if edit == 'p' => "iniconfig/README.rst".to_owned(),
        None => "README.md".to_owned(),
    };
    let text = fs::read_to_string(fixture.root.join(&path)).unwrap();
    fixture.write(path, text + "# edited\n");
    // An agent ends its turn well after its last edit.
    std::thread::sleep(Duration::from_millis(20));
}

pub fn run() {
    let python = get_tools_directory().join("python");
    if !python.exists() {
        return println!("\nThe Python tools are not installed; `.ci/setup` installs them.");
    }
    let archives = fetch_packages(&python);
    let search_path = format!("{}/bin:/usr/bin", python.display());
    let [plain, gated] = [(); 2].map(|()| create_monorepo(&archives));
    let run_shell = || {
        for package in &PACKAGES {
            let script = format!("cd {} && {}", package.name, package.list_commands().join(" && "));
            run_command(plain.bash(&script).env("PATH", &search_path), 0);
        }
    };
    let send_event = |event| {
        let mut hook = build_hook_command(&gated, event, "one");
        let reply = run_command(hook.env("PATH", &search_path), 0);
        assert_eq!(String::from_utf8_lossy(&reply), "{}\n");
    };

    // Both start with warm caches.
    run_shell();
    send_event("UserPromptSubmit");
    apply_edit(&gated, 'd');
    send_event("Stop");
    let mut shell_times = Vec::new();
    let mut stop_total = Duration::ZERO;
    for (index, edit) in EDITS.chars().enumerate() {
        send_event("UserPromptSubmit");
        apply_edit(&gated, edit);
        stop_total += measure_duration(|| send_event("Stop"));
        // The shell runs every check whatever the edit, so a sample of its stops is enough.
        if index % 5 == 0 {
            apply_edit(&plain, edit);
            shell_times.push(measure_duration(run_shell));
        }
    }
    let shell_total = shell_times.iter().sum::<Duration>() * 5;
    println!("\n| {} stops, 15 checks | total s |\n|---|--:|", EDITS.len());
    println!("| a shell, from every fifth stop | {:.1} |", shell_total.as_secs_f64());
    println!("| the stop hook | {:.1} |", stop_total.as_secs_f64());
    report_target("The shell over the stop hook", shell_total.div_duration_f64(stop_total), 4.0);
}
