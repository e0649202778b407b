//! The throughput and the memory of `donegate batch`, and the overhead of the Python API.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::json;

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, get_binary_path, get_tools_directory, has_tool,
    measure_duration, report_target, run_command,
};

const COMPILED: &str = "grep -q 'item 7 is done' NOTES.md";
const WRAPPED: &str = "sed -n '/item 7 is done/q0;$q1' NOTES.md";
/// The redirection makes it start bash.
const WRAPPED_WITH_BASH: &str = "sed -n '/item 7 is done/q0;$q1' < NOTES.md";

const JOBS_PER_SAMPLE: usize = 10_000;

const PYTHON_SCRIPT: &str = "
import itertools, sys, donegate
criteria, workspace, count = sys.argv[1:]
reports = donegate.check_many(itertools.repeat(workspace, int(count)), criteria)
sys.exit(sum(report.complete for report in reports) != int(count))";

fn create_fixture() -> BenchFixture {
    let fixture = BenchFixture::with_sources(1_500);
    let notes: String = (0..20).map(|number| format!("item {number} is done\n")).collect();
    fixture.write("NOTES.md", notes);
    fixture.commit();
    fixture
}

pub fn run() {
    let fixture = create_fixture();
    let [compiled, wrapped] = [("compiled", COMPILED), ("wrapped", WRAPPED)]
        .map(|(engine, script)| Task::new(&fixture, engine, script));
    if has_tool("bwrap") {
        compare_with_bubblewrap(&compiled, 1_000, 15.0);
        compare_with_bubblewrap(&wrapped, 500, 2.0);
        compare_with_bubblewrap(&Task::new(&fixture, "wrapped", WRAPPED_WITH_BASH), 500, 2.0);
    }
    compare_with_python_peer(&compiled, "bashkit", 10_000);
    compare_with_python_peer(&wrapped, "sandlock", 500);
    if has_tool("python3") {
        compare_with_python(&compiled, 10_000);
        compare_with_python(&wrapped, 1_000);
    }
}

pub fn measure_growth() {
    let fixture = create_fixture();
    let compiled = Task::new(&fixture, "compiled", COMPILED);
    measure_memory(&fixture, "workspace", &|_| compiled.build_job_lines(JOBS_PER_SAMPLE));
    measure_patch_jobs(&fixture);
}

/// Criteria with one check, which is verified to run on `engine`.
struct Task<'a> {
    fixture: &'a BenchFixture,
    engine: &'a str,
    script: &'a str,
    criteria: String,
}

impl<'a> Task<'a> {
    fn new(fixture: &'a BenchFixture, engine: &'a str, script: &'a str) -> Self {
        let criteria = format!("{}/{}.json", fixture.base.display(), fastrand::u32(..));
        fixture.write(&criteria, json!({"check": [{"run": script}]}).to_string());
        let report = run_command(&mut fixture.donegate(&["check", "--json", &criteria]), 0);
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&report).unwrap()["checks"][0]["engine"],
            engine
        );
        Self { fixture, engine, script, criteria }
    }

    fn build_job_lines(&self, count: usize) -> String {
        (0..count)
            .map(|id| {
                format!(
                    "{}\n",
                    json!({"id": id, "workspace": self.fixture.root, "criteria": self.criteria})
                )
            })
            .collect()
    }

    fn create_batch_candidate(&self, count: usize) -> Candidate<'static> {
        let jobs = format!("{}.{count}.jsonl", self.criteria);
        self.fixture.write(&jobs, self.build_job_lines(count));
        Candidate::from_command("donegate batch", self.fixture.donegate(&["batch", &jobs]))
    }
}

fn compare_with_bubblewrap(task: &Task, count: usize, minimum_ratio: f64) {
    let cores = thread::available_parallelism().unwrap().get();
    let run_shard = || {
        for _ in 0..count / cores {
            run_command(&mut task.fixture.bubblewrap(task.script), 0);
        }
    };
    let candidates = vec![
        task.create_batch_candidate(count),
        Candidate::new("bubblewrap", || measure_on_threads(cores, &run_shard)),
    ];
    let medians = compare_candidates(
        &format!("{count} times `{}`, {}, on {cores} cores", task.script, task.engine),
        3,
        candidates,
    );
    report_target("Times bubblewrap's throughput", medians[1] / medians[0], minimum_ratio);
    let core_seconds = medians[0] * cores as f64 * 1e6 / count as f64;
    println!(
        "\n{:.0} evaluations a second; {core_seconds:.0} core-seconds a million",
        count as f64 / medians[0]
    );
}

/// Runs one process of the library `peer` for each core.
fn compare_with_python_peer(task: &Task, peer: &str, count: usize) {
    let python = get_tools_directory().join("peers/python/bin/python");
    if !has_tool(python.to_str().unwrap()) {
        return;
    }
    let cores = thread::available_parallelism().unwrap().get();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/bench/python_peer.py");
    let arguments = [script, peer, &(count / cores).to_string(), task.script];
    let run_shard = || drop(run_command(&mut task.fixture.command(&python, &arguments), 0));
    let candidates = vec![
        task.create_batch_candidate(count),
        Candidate::new(peer, || measure_on_threads(cores, &run_shard)),
    ];
    let medians =
        compare_candidates(&format!("{count} {} evaluations", task.engine), 3, candidates);
    report_target(&format!("Times {peer}'s throughput"), medians[1] / medians[0], 2.0);
}

fn measure_on_threads(thread_count: usize, workload: &(dyn Fn() + Sync)) -> Duration {
    measure_duration(|| {
        thread::scope(|scope| (0..thread_count).for_each(|_| drop(scope.spawn(workload))))
    })
}

fn compare_with_python(task: &Task, count: usize) {
    let workspace = task.fixture.root.to_str().unwrap();
    let mut python = task
        .fixture
        .command("python3", &["-c", PYTHON_SCRIPT, &task.criteria, workspace, &count.to_string()]);
    python
        .env("DONEGATE_BIN", get_binary_path())
        .env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../python"));
    let candidates = vec![
        task.create_batch_candidate(count),
        Candidate::from_command("Python `check_many`", python),
    ];
    let medians =
        compare_candidates(&format!("{count} {} evaluations", task.engine), 5, candidates);
    report_target("The Python API's share of the CLI's throughput", medians[0] / medians[1], 0.8);
}

/// Patch jobs that each add a new directory, with criteria that protect files and print output.
fn build_patch_lines(fixture: &BenchFixture, ids: Range<usize>) -> String {
    let criteria = json!({"protect": ["NOTES.md"], "check": [{"run": "grep done added/*/file"}]});
    ids.map(|id| {
        let patch = format!("--- /dev/null\n+++ b/added/{id}/file\n@@ -0,0 +1 @@\n+done\n");
        let job = json!({"id": id, "base": fixture.root, "patch": patch, "criteria": criteria});
        format!("{job}\n")
    })
    .collect()
}

/// `small` has 1,500 files. A batch's time includes its one scan of the base.
fn measure_patch_jobs(small: &BenchFixture) {
    const JOB_COUNT: usize = 2_000;
    let large = BenchFixture::with_sources(15_000);
    large.write("NOTES.md", "");
    large.commit();
    let candidates = [("1,500 files", small), ("15,000 files", &large)].map(|(name, fixture)| {
        let jobs = format!("{}/patches.jsonl", fixture.base.display());
        fixture.write(&jobs, build_patch_lines(fixture, 0..JOB_COUNT));
        Candidate::from_command(name, fixture.donegate(&["batch", &jobs]))
    });
    let medians = compare_candidates(&format!("{JOB_COUNT} patch jobs"), 3, candidates.into());
    report_target("The larger base's share of the throughput", medians[0] / medians[1], 0.9);
    measure_memory(small, "patch", &|sample| {
        build_patch_lines(small, sample * JOBS_PER_SAMPLE..(sample + 1) * JOBS_PER_SAMPLE)
    });
}

/// `build_lines` returns the `JOBS_PER_SAMPLE` jobs that precede the sample with the given index.
fn measure_memory(fixture: &BenchFixture, kind: &str, build_lines: &dyn Fn(usize) -> String) {
    let mut command = fixture.donegate(&["batch"]);
    let mut batch =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut reports = BufReader::new(batch.stdout.take().unwrap()).lines();
    let pss_samples: Vec<u64> = (0..10)
        .map(|sample| {
            let lines = build_lines(sample);
            thread::scope(|scope| {
                scope.spawn(|| batch.stdin.as_ref().unwrap().write_all(lines.as_bytes()).unwrap());
                assert_eq!(reports.by_ref().take(JOBS_PER_SAMPLE).count(), JOBS_PER_SAMPLE);
            });
            read_pss_kib(batch.id())
        })
        .collect();
    assert!(batch.wait().unwrap().success());
    println!("\n| Jobs ({kind}) | Memory of the batch and its workers, KiB |\n|--:|--:|");
    println!("| 10,000 | {} |\n| 100,000 | {} |", pss_samples[0], pss_samples[9]);
    let ratio = pss_samples[0] as f64 / pss_samples[9] as f64;
    report_target("The first sample's share of the last", ratio, 0.9);
}

/// Returns the proportional set size of `pid` and its descendants, in KiB.
fn read_pss_kib(pid: u32) -> u64 {
    let smaps_rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let own_pss = smaps_rollup
        .lines()
        .find_map(|line| line.strip_prefix("Pss:"))
        .unwrap()
        .trim_end_matches("kB")
        .trim();
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let children: String = tasks
        .map(|task| fs::read_to_string(task.unwrap().path().join("children")).unwrap())
        .collect();
    own_pss.parse::<u64>().unwrap()
        + children.split_whitespace().map(|child| read_pss_kib(child.parse().unwrap())).sum::<u64>()
}
