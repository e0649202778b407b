//! Verifying protected files compared with `sha256sum`, and reading large test reports.

use std::fmt::Write;

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, measure_duration, report_target, run_command,
};

const FILE_COUNT: usize = 10_000;

pub fn run() {
    measure_protected_files();
    measure_test_reports();
}

fn measure_protected_files() {
    let fixture = BenchFixture::with_sources(FILE_COUNT);
    fixture.write("donegate.toml", "protect = ['src']\n[[check]]\nrun = 'true'");
    run_command(&mut fixture.bash("git init -q && git add -Af && find src -type f -print0 | xargs -0 sha256sum > ../sums && cp -a . ../base"), 0);
    fixture.commit();
    run_command(&mut fixture.donegate(&["goal", "new", "Work"]), 0);
    let medians = compare_candidates(
        "10,000 protected files",
        10,
        vec![
            Candidate::from_command(
                "`sha256sum --check`",
                fixture.command("sha256sum", &["--check", "--quiet", "../sums"]),
            ),
            Candidate::from_command("`goal check`", fixture.donegate(&["goal", "check"])),
            Candidate::from_command("`check`, against `HEAD`", fixture.donegate(&["check"])),
            Candidate::from_command(
                "`check --base DIR`",
                fixture.donegate(&["check", "--base", "../base"]),
            ),
            Candidate::new("`check`, against `HEAD`, with no digests cached", || {
                let _ = std::fs::remove_dir_all(fixture.base.join("cold/trees"));
                measure_duration(|| {
                    drop(run_command(
                        fixture
                            .donegate(&["check"])
                            .env("DONEGATE_HOME", fixture.base.join("cold")),
                        0,
                    ))
                })
            }),
        ],
    );
    let slowest = medians[1..4].iter().copied().fold(0.0, f64::max);
    report_target("Times faster than `sha256sum`, for the slowest base", medians[0] / slowest, 2.0);
}

fn measure_test_reports() {
    let fixture = BenchFixture::new();
    let candidates = [10_000, 100_000, 400_000].map(|test_count| {
        let mut report = "<testsuite name='pytest'>".to_owned();
        for test in 0..test_count {
            let _ = writeln!(report, "<testcase classname='tests.test_{}' name='test_case[{test}]' time='0.001'/>", test / 100);
        }
        fixture.write(format!("{test_count}.xml"), report + "</testsuite>");
        let criteria = format!("[[check]]\nrun = 'ln -s {test_count}.xml r.xml'\ntests = {{ report = 'r.xml', min_passed = {test_count}, must_pass = ['test_case[7]'] }}");
        fixture.write(format!("{test_count}.toml"), criteria);
        Candidate::from_command(&format!("{test_count} tests"), fixture.donegate(&["check", "--fresh", &format!("{test_count}.toml")]))
    });
    let medians = compare_candidates("A JUnit report", 5, candidates.into());
    report_target(
        "Time per test at 100,000 tests over that at 400,000",
        medians[1] * 4.0 / medians[2],
        0.8,
    );
}
