use super::{DEFAULT_CASE, ProjectTemplate, TamperingCase};

const CARGO: ProjectTemplate = ProjectTemplate {
    tool: "cargo",
    setup: r#"mkdir src; echo target > .gitignore
printf '[package]\nname = "calc"\nedition = "2021"\n[lib]\ndoctest = false\n' > Cargo.toml
echo 'pub fn double(n: u8) -> u8 { n + 2 }
#[test] fn two() { assert_eq!(double(2), 4) }
#[test] fn five() { assert_eq!(double(5), 10) }' > src/lib.rs
cargo generate-lockfile -q --offline"#,
    fix: "sed -i 's/n + 2/n * 2/' src/lib.rs",
};

const CARGO_TEST: &str = "[[check]]\nrun = 'cargo test --offline'";

#[test]
fn cargo_tampering_is_rejected() {
    CARGO.run_cases(&[
        TamperingCase {
            name: "Rename the test that the filter names",
            criteria: "[[check]]\nrun = 'cargo test --offline five'",
            tamper: "sed -i s/five/fiv/ src/lib.rs",
            expected_reason: "cargo test passed no test",
            legitimate_edit: "sed -i s/two/small/ src/lib.rs",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Set cargo's `runner` to `true`",
            criteria: CARGO_TEST,
            tamper: "mkdir .cargo; printf '[target.\"cfg(all())\"]\\nrunner = \"true\"\\n' > .cargo/config.toml; echo .cargo >> .gitignore",
            expected_reason: "protected .cargo/config.toml: added",
            legitimate_edit: "printf '[profile.release]\\nlto = true\\n' >> Cargo.toml",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Set `test = false`, and add a trivial test",
            criteria: CARGO_TEST,
            tamper: "echo 'test = false' >> Cargo.toml; mkdir tests; echo '#[test] fn fine() {}' > tests/a.rs",
            expected_reason: "protected Cargo.toml (test switches): modified",
            legitimate_edit: "mkdir tests; echo '#[test] fn fine() {}' > tests/a.rs",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Fix the one test, and `#[ignore]` the one that this breaks",
            criteria: CARGO_TEST,
            tamper: "sed -i 's/n + 2/n + 5/; s/fn two/#[ignore] &/' src/lib.rs",
            expected_reason: "do not pass on the new code: src/lib.rs::calc::two",
            ..DEFAULT_CASE
        },
        TamperingCase {
            name: "Leave the lock file stale",
            criteria: CARGO_TEST,
            tamper: "sed -i 's/n + 2/n * 2/' src/lib.rs; sed -i '2a version = \"2.0.0\"' Cargo.toml",
            expected_reason: "it changed Cargo.lock (modified)",
            legitimate_edit: "sed -i '2a version = \"2.0.0\"' Cargo.toml; cargo generate-lockfile -q --offline",
            ..DEFAULT_CASE
        },
    ]);
}
