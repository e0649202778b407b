//! The first run on an empty cache, and the latency of a timeout on a busy machine.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, get_percentile, measure_duration, report_target,
    run_command,
};

pub fn run() {
    let fixture = BenchFixture::new();
    fixture.write("notes", "done\n");
    let create_cold_candidate = |script: &'static str| {
        let fixture = &fixture;
        Candidate::new(script, move || {
            let _ = fs::remove_dir_all(fixture.state.join("code"));
            measure_duration(|| {
                drop(run_command(&mut fixture.donegate(&["check", "--run", script]), 0))
            })
        })
    };
    let medians = compare_candidates(
        "First run on an empty cache",
        5,
        vec![
            create_cold_candidate("test -f notes && grep -q 'd.*e' notes"),
            create_cold_candidate("/bin/true"),
        ],
    );
    report_target("1.5 s / the first compiled run", 1.5 / medians[0], 1.0);

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        run_command(&mut fixture.bash("truncate -s 1T hole"), 0);
        for script in ["sleep 10", "wc -l hole && false"] {
            measure_timeout_latency(&fixture, script, &["--run", script], 50.0);
        }
        let script = "trap '' TERM && sleep 10";
        measure_timeout_latency(&fixture, script, &["--run", script], 500.0);
        write_large_module(&fixture);
        measure_timeout_latency(&fixture, "large.wasm, still compiling", &["large.toml"], 500.0);
        is_done.store(true, Ordering::Relaxed);
    });
}

/// Writes a module that takes seconds to compile, and criteria that run it.
fn write_large_module(fixture: &BenchFixture) {
    let divisions = "(local.get 0) (i32.div_u) ".repeat(2000);
    let function = format!("(func (param i32) (result i32) (local.get 0) {divisions})");
    let module = format!(r#"(module (func (export "_start")) {})"#, function.repeat(200));
    fixture.write("large.wasm", wat::parse_str(module).unwrap());
    fixture.write("large.toml", "[[check]]\nmodule = 'large.wasm'");
}

/// Measures the whole process, so the latency includes startup and cleanup.
fn measure_timeout_latency(fixture: &BenchFixture, label: &str, arguments: &[&str], limit_ms: f64) {
    let mut command = fixture.donegate(&["check", "--timeout", "50ms"]);
    command.args(arguments);
    run_command(&mut command, 1);
    let mut latencies: Vec<f64> = (0..200)
        .map(|_| {
            measure_duration(|| drop(run_command(&mut command, 1))).as_secs_f64() * 1000.0 - 50.0
        })
        .collect();
    latencies.sort_by(f64::total_cmp);
    let [median, p99] = [50, 99].map(|rank| get_percentile(&latencies, rank));
    println!(
        "\nA timeout of `{label}`, every core busy, is {median:.1} ms late, and {p99:.1} ms at the 99th percentile."
    );
    report_target(&format!("{limit_ms} ms / the 99th percentile"), limit_ms / p99, 1.0);
}
