//! The overhead of a bundle over plain criteria, and the time and memory of large fixtures.

use crate::harness::{
    BenchFixture, Candidate, compare_candidates, get_binary_path, has_tool, report_target,
    run_command,
};

pub fn run() {
    for check_count in [1, 20] {
        measure_cached_bundle(check_count);
    }
    if has_tool("time") {
        measure_large_fixtures();
    }
}

fn measure_cached_bundle(check_count: usize) {
    let fixture = BenchFixture::new();
    let generate_lines = || (0..check_count).map(|number| format!("item {number} is done"));
    fixture.write("NOTES.md", generate_lines().map(|line| line + "\n").collect::<String>());
    let criteria =
        generate_lines().map(|line| format!("[[check]]\nrun = \"grep -q '{line}' NOTES.md\"\n"));
    fixture.write("plain.toml", criteria.collect::<String>());
    let pack_output = run_command(
        &mut fixture.donegate(&["bundle", "pack", "plain.toml", "-o", "a.gate", "--json"]),
        0,
    );
    let pack_output: serde_json::Value = serde_json::from_slice(&pack_output).unwrap();
    // Running the file caches it, after which its digest is found with no registry.
    let reference = format!("127.0.0.1:1/a:v1@{}", pack_output["digest"].as_str().unwrap());
    fixture.write("include.toml", format!("include = [{{ ref = '{reference}' }}]"));
    run_command(&mut fixture.bash("ssh-keygen -q -t ed25519 -N '' -f ../key"), 0);
    run_command(
        &mut fixture.donegate(&[
            "bundle",
            "sign",
            "a.gate",
            "--key",
            "../key",
            "-o",
            "signed.gate",
        ]),
        0,
    );
    run_command(&mut fixture.donegate(&["check", "a.gate"]), 0);

    let variants: [(&str, &[&str]); 5] = [
        ("a plain file", &["plain.toml"]),
        ("a .gate file", &["a.gate"]),
        ("a signed .gate file, with --trust", &["signed.gate", "--trust", "../key.pub"]),
        ("a cached reference", &[&reference]),
        ("an include of the reference", &["include.toml"]),
    ];
    let candidates = variants.map(|(name, arguments)| {
        let mut check = fixture.donegate(&["check", "--no-native"]);
        check.args(arguments);
        Candidate::from_command(name, check)
    });
    let medians =
        compare_candidates(&format!("{check_count} compiled, from"), 200, candidates.into());
    let slowest = medians[1..].iter().copied().fold(0.0, f64::max);
    report_target(
        "The slowest bundle's speed, as a share of the plain file's",
        medians[0] / slowest,
        1.0 / 1.5,
    );
}

fn measure_large_fixtures() {
    println!("\n| MB of fixtures | command | seconds | peak MB |\n|--:|---|--:|--:|");
    for (file_count, megabytes) in [(1, 1), (1, 100), (10_000, 100), (1, 500)] {
        let fixture = BenchFixture::new();
        let mut bytes = vec![0; megabytes * 1_000_000 / file_count];
        for file in 0..file_count {
            fastrand::Rng::with_seed(file as u64).fill(&mut bytes);
            fixture.write(format!("fixtures/{file}"), &bytes);
        }
        fixture.write("donegate.toml", "bundle.files = ['fixtures']\ncheck = [{ run = 'true' }]");
        for (name, arguments) in [
            ("pack", &["pack", "-o", "../a.gate"][..]),
            ("verify, and unpack", &["verify", "../a.gate"]),
            ("verify again", &["verify", "../a.gate"]),
        ] {
            let mut time_command = fixture.command("time", &["-f", "%e %M", "-o", "../usage"]);
            run_command(time_command.arg(get_binary_path()).arg("bundle").args(arguments), 0);
            let usage = std::fs::read_to_string(fixture.base.join("usage")).unwrap();
            let (seconds, kilobytes) = usage.trim().split_once(' ').unwrap();
            let peak = kilobytes.parse::<f64>().unwrap() / 1000.0;
            println!("| {megabytes}, in {file_count} | {name} | {seconds} | {peak:.1} |");
        }
    }
}
