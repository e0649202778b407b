//! Interleaves the candidates' runs, so that drift in machine speed affects them equally.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

/// A temporary home, state directory and workspace.
pub struct BenchFixture {
    pub base: PathBuf,
    pub root: PathBuf,
    pub state: PathBuf,
    _directory: tempfile::TempDir,
}

impl BenchFixture {
    pub fn new() -> Self {
        let directory =
            tempfile::Builder::new().prefix("donegate-bench-").tempdir_in("/var/tmp").unwrap();
        let base = directory.path().canonicalize().unwrap();
        let [root, _, state] = ["workspace", "home", "state"].map(|name| {
            fs::create_dir(base.join(name)).unwrap();
            base.join(name)
        });
        Self { base, root, state, _directory: directory }
    }

    /// Creates a workspace of `file_count` source files, copied repeatedly from Cargo's registry.
    pub fn with_sources(file_count: usize) -> Self {
        let fixture = Self::new();
        let cargo = env::var_os("CARGO_HOME")
            .map_or_else(|| env::home_dir().unwrap().join(".cargo"), PathBuf::from);
        let registry = cargo.join("registry/src");
        let walk = ignore::WalkBuilder::new(&registry)
            .standard_filters(false)
            .hidden(true)
            .sort_by_file_name(OsStr::cmp)
            .build();
        let sources: Vec<_> = walk
            .flatten()
            .filter(|entry| {
                entry.metadata().is_ok_and(|file| file.is_file() && file.len() < 256 << 10)
            })
            .collect();
        for (index, source) in sources.iter().cycle().take(file_count).enumerate() {
            let relative_path: PathBuf =
                source.path().strip_prefix(&registry).unwrap().iter().skip(1).collect();
            let target =
                fixture.root.join(format!("src/{}", index / sources.len())).join(relative_path);
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::copy(source.path(), target).unwrap();
        }
        fixture
    }

    /// `path` is absolute or relative to the workspace.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Builds a command that runs in the workspace, with a clean environment and no stdin.
    pub fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        // Resolve the path here, to exclude the `PATH` search from the timing.
        let mut command =
            Command::new(find_tool(program.as_ref()).unwrap_or(program.as_ref().into()));
        command.args(args).current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", build_search_path())
            .env("LANG", "C.UTF-8")
            .env("HOME", self.base.join("home"))
            .env("DONEGATE_HOME", &self.state);
        command
    }

    pub fn donegate(&self, args: &[&str]) -> Command {
        self.command(get_binary_path(), args)
    }

    pub fn bash(&self, script: &str) -> Command {
        self.command("bash", &["-c", script])
    }

    /// Builds a command that runs `script` under bubblewrap, with all namespaces and an overlay.
    pub fn bubblewrap(&self, script: &str) -> Command {
        let root = self.root.to_str().unwrap();
        let isolation_flags = "--unshare-all --die-with-parent --new-session --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";
        let mut command = self.command("bwrap", &isolation_flags.split(' ').collect::<Vec<_>>());
        command.args([
            "--overlay-src",
            root,
            "--tmp-overlay",
            root,
            "--chdir",
            root,
            "bash",
            "-c",
            script,
        ]);
        command
    }

    /// Commits everything, in a new git repository if there is none.
    pub fn commit(&self) {
        let git = "git -c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0 -c maintenance.auto=false -c core.compression=0";
        run_command(
            &mut self.bash(&format!("git init -q && {git} add -A && {git} commit -qm work")),
            0,
        );
    }
}

pub fn get_binary_path() -> PathBuf {
    env::var_os("DONEGATE_BIN").map_or(env!("CARGO_BIN_EXE_donegate").into(), PathBuf::from)
}

/// Returns the directory that `.ci/setup` installs into.
pub fn get_tools_directory() -> PathBuf {
    env::var_os("DONEGATE_TOOLS").map_or("/var/tmp/donegate-tools".into(), PathBuf::from)
}

/// Lists system directories first, since version managers' shims would slow the other tools.
fn build_search_path() -> String {
    format!("/usr/bin:/usr/local/bin:{}/bin", get_tools_directory().display())
}

fn find_tool(name: &OsStr) -> Option<PathBuf> {
    env::split_paths(&build_search_path())
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

/// Returns whether `tool` is installed, and prints a notice if it is not.
pub fn has_tool(tool: &str) -> bool {
    let is_installed = find_tool(tool.as_ref()).is_some();
    if !is_installed {
        println!("\n`{tool}` is not installed, and is skipped; `.ci/setup` installs it.");
    }
    is_installed
}

/// Runs `command`, asserts that it exits with `expected_code`, and returns its stdout.
pub fn run_command(command: &mut Command, expected_code: i32) -> Vec<u8> {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(4000)]));
    assert_eq!(output.status.code(), Some(expected_code), "{command:?}\n{stdout}\n{stderr}");
    output.stdout
}

pub struct Candidate<'a> {
    name: String,
    round: Box<dyn FnMut() -> Duration + 'a>,
}

impl<'a> Candidate<'a> {
    /// `round` runs the workload once, validates its result, and returns the measured duration.
    pub fn new(name: &str, round: impl FnMut() -> Duration + 'a) -> Self {
        Self { name: name.into(), round: Box::new(round) }
    }

    /// Measures `commands` run sequentially. Each must exit with `expected_code`.
    pub fn from_commands(
        name: &str,
        commands: impl IntoIterator<Item = Command>,
        expected_code: i32,
    ) -> Self {
        let mut commands: Vec<_> = commands.into_iter().collect();
        Self::new(name, move || {
            measure_duration(|| {
                for command in &mut commands {
                    run_command(command, expected_code);
                }
            })
        })
    }

    /// Measures one process, which must exit 0.
    pub fn from_command(name: &str, command: Command) -> Self {
        Self::from_commands(name, [command], 0)
    }
}

pub fn measure_duration(workload: impl FnOnce()) -> Duration {
    let start = Instant::now();
    workload();
    start.elapsed()
}

/// Runs each candidate for one warm-up round and `round_count` measured rounds, and prints a table of
/// durations and ratios to the first candidate. Returns the medians in seconds.
pub fn compare_candidates(
    title: &str,
    round_count: usize,
    mut candidates: Vec<Candidate<'_>>,
) -> Vec<f64> {
    let mut times = vec![Vec::new(); candidates.len()];
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..=round_count {
        // Shuffle, since the kernel's cleanup of one candidate overlaps with the next.
        random.shuffle(&mut order);
        for &index in &order {
            let elapsed = (candidates[index].round)().as_secs_f64();
            if round > 0 {
                times[index].push(elapsed);
            }
        }
    }
    for samples in &mut times {
        samples.sort_by(f64::total_cmp);
    }
    let medians: Vec<f64> = times.iter().map(|times| get_percentile(times, 50)).collect();
    println!(
        "\n| {title} | median ms | 10th to 90th percentile | times the first |\n|---|--:|--:|--:|"
    );
    for ((candidate, times), median) in candidates.iter().zip(&times).zip(&medians) {
        let [median_ms, p10_ms, p90_ms] =
            [50, 10, 90].map(|rank| get_percentile(times, rank) * 1000.0);
        println!(
            "| {} | {median_ms:.2} | {p10_ms:.2} to {p90_ms:.2} | {:.2} |",
            candidate.name,
            median / medians[0]
        );
    }
    medians
}

pub fn get_percentile(sorted: &[f64], rank: usize) -> f64 {
    sorted[(sorted.len() - 1) * rank / 100]
}

/// Prints whether `ratio` is at least `minimum_ratio`.
pub fn report_target(label: &str, ratio: f64, minimum_ratio: f64) {
    let verdict = if ratio >= minimum_ratio { "met" } else { "MISSED" };
    println!("\n{label}: {ratio:.2}, against a target of {minimum_ratio:.2}: {verdict}");
}
