//! What reuse costs a check that is too short to gain from it.

use crate::harness::{BenchFixture, Candidate, compare_candidates, report_target};

pub fn run() {
    for (title, command, check_count) in [
        ("one compiled check", "grep -q line notes.txt", 1),
        ("twenty compiled checks", "grep -q line notes.txt", 20),
        ("one wrapped check", "/bin/grep -q line notes.txt", 1),
        ("twenty wrapped checks", "/bin/grep -q line notes.txt", 20),
    ] {
        let fixture = BenchFixture::new();
        fixture.write("notes.txt", "line\n");
        fixture
            .write("donegate.toml", format!("[[check]]\nrun = '{command}'\n").repeat(check_count));
        fixture.commit();
        let candidates = vec![
            Candidate::from_command("`--fresh`", fixture.donegate(&["check", "--fresh"])),
            Candidate::from_command("with reuse", fixture.donegate(&["check"])),
        ];
        let medians = compare_candidates(title, 200, candidates);
        report_target("`--fresh` over the default", medians[0] / medians[1], 0.98);
    }
}
