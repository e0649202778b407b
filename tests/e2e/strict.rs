//! Every command's exit status counts, on both routes.

use serde_json::{Value, json};

use crate::support::{Project, has_tools};

/// Builds one script. Every position in it runs, and one of them may get a planted fault.
struct Generator {
    random: fastrand::Rng,
    position_count: usize,
    planted_position: Option<usize>,
}

impl Generator {
    /// One of `correct`, or at the planted position one of `faulty`.
    fn generate_leaf(&mut self, correct: &[&str], faulty: &[&str]) -> String {
        let is_planted = self.planted_position == Some(self.position_count);
        self.position_count += 1;
        let choices = if is_planted { faulty } else { correct };
        choices[self.random.usize(..60) % choices.len()].to_owned()
    }

    fn generate_assertion(&mut self) -> String {
        self.generate_leaf(
            &["grep -q one f", "test -f f", "cat f", "cd .", "[ 1 -lt 2 ]"],
            &["grep -q three f", "test -f missing", "cat missing", "cd missing", "no-such-program"],
        )
    }

    /// A search that finds nothing, or fails with an error.
    fn generate_search(&mut self) -> String {
        self.generate_leaf(
            &["grep three f", "grep three < f", "grep -r three ."],
            &["grep three missing", "grep three < missing", "grep '[' f", "no-such-program"],
        )
    }

    /// A command that succeeds if nothing is planted in it.
    fn generate_command(&mut self, depth: usize) -> String {
        if depth == 0 {
            return self.generate_assertion();
        }
        let name = format!("check{}", self.position_count);
        let form = self.random.usize(..17);
        if form >= 11 {
            let search = self.generate_search();
            return match form {
                11 => format!("! {search}"),
                12 => format!("if {search}; then exit 1; fi"),
                13 => format!("test -z \"$({search})\""),
                14 => format!("test \"$({search} | wc -l)\" -eq 0"),
                15 => format!("{{ {search} && exit 1 || true; }}"),
                _ => format!("{{ ! {search} | grep -q x; }}"),
            };
        }
        let first = self.generate_command(depth - 1);
        let second = self.generate_command(depth - 1);
        match form {
            0 => format!("{{ {first}\n{second}; }}"),
            1 => format!("( {first}; {second} )"),
            2 => format!("{{ {first} && {second}; }}"),
            3 => format!(
                "for turn in 1 2; do if [ $turn = 1 ]; then {first}; else {second}; fi; done"
            ),
            4 => format!("{{ {first}; {second}; }} | tail -1"),
            5 => format!("echo \"$({first}; {second})\""),
            6 => format!("{{ false || true; {first}; false; test $? = 1; {second}; }}"),
            7 => format!("if test -f missing; then exit 1; else {first}; {second}; fi"),
            8 => format!("{{ {name}() {{ {first}; {second}; }}; {name}; }}"),
            9 => format!("bash -c {}", shlex::try_quote(&format!("{first}; {second}")).unwrap()),
            _ => format!("{{ output=$({first}); {second}; }}"),
        }
    }
}

/// The script of `seed`, and its number of positions.
fn generate_script(seed: u64, planted_position: Option<usize>) -> (String, usize) {
    let mut generator =
        Generator { random: fastrand::Rng::with_seed(seed), position_count: 0, planted_position };
    let script = format!("{}; echo done", generator.generate_command(1 + seed as usize % 3));
    (script, generator.position_count)
}

fn run_checks(project: &Project, checks: Vec<Value>) -> Vec<Value> {
    let path = project.base.join("criteria.json");
    let checks = [checks, vec![json!({"run": "test -f f"})]].concat();
    project.write(&path, json!({"check": checks}).to_string());
    let mut report = project.check(&[path.to_str().unwrap()]).json();
    serde_json::from_value(report["checks"].take()).unwrap()
}

#[test]
fn planted_fault_fails_and_correct_twin_passes_on_both_routes() {
    let project = Project::new();
    project.write("f", "one\ntwo\n");
    let mut cases = Vec::new();
    for seed in 0..90 {
        let (twin, position_count) = generate_script(seed, None);
        cases.push((twin, "pass"));
        cases.extend(
            (0..position_count).map(|position| (generate_script(seed, Some(position)).0, "fail")),
        );
    }
    let bash_runs: Vec<_> = cases.iter().map(|(script, _)| project.sh(script)).collect();
    let mut compiled_count = 0;
    // `env` takes a script off the compiled route.
    for prefix in ["", "env true; "] {
        let checks = cases
            .iter()
            .map(|(script, _)| json!({"run": format!("{prefix}{script}"), "required": false}));
        let reports = run_checks(&project, checks.collect());
        for (((script, expected), bash), report) in cases.iter().zip(&bash_runs).zip(reports) {
            let actual = (&report["status"], &report["exit_code"], &report["stdout"]);
            assert_eq!(
                actual,
                (&json!(expected), &json!(bash.code), &json!(bash.stdout)),
                "{script}\n{report}"
            );
            compiled_count += usize::from(report["engine"] == "compiled");
        }
    }
    assert!(compiled_count > cases.len() / 4, "{compiled_count} of {} compiled", cases.len());
}

#[test]
fn piped_command_is_evaluated_and_named() {
    for project in Project::for_each_user() {
        project.write("pass.sh", "echo ok").write("fail.sh", "echo broken; exit 3");
        for sandbox in ["namespaces", "landlock"] {
            let check = |run| project.check(&["--sandbox", sandbox, "--run", run]);
            check("sh pass.sh 2>&1 | tail -5").expect_code(0);
            let report = check("sh fail.sh 2>&1 | tail -5").expect_code(1).json();
            assert_eq!(report["checks"][0]["reason"], "`sh fail.sh 2>&1` failed (status 3)");
            assert_eq!(report["checks"][0]["exit_code"], 0);
            assert_eq!(report["checks"][0]["stdout"], "broken\n");
        }
        let explained =
            project.run(&["explain", "--json", "--run", "npm test | tail"]).expect_code(0);
        assert_eq!(explained.json()["checks"][0]["warnings"][0]["code"], "hidden_status");
    }
}

#[test]
fn strict_false_uses_the_last_status_and_refuses_masking() {
    let project = Project::new();
    project.write("f", "one\n");
    let checks = ["cat missing; test -f f", "! grep x missing"]
        .map(|run| json!({"run": run, "strict": false}));
    assert!(run_checks(&project, checks.into()).iter().all(|check| check["status"] == "pass"));
    for (run, code) in
        [("npm test | tail", "cannot_fail"), ("pytest; ruff check", "masked_failure")]
    {
        project.write_criteria(&format!("[[check]]\nrun = '{run}'\nstrict = false"));
        project.check(&[]).expect_code(2).expect_text(code);
    }
}

#[test]
fn expected_failure_passes_through_errexit_and_pipefail() {
    let project = Project::new();
    project.write("f", "one\n");
    let runs =
        ["set -e; grep three f; echo unreachable", "set -o pipefail; grep three f | tail -1"];
    let checks = runs.map(|run| json!({"run": run, "expect_exit": 1}));
    assert!(run_checks(&project, checks.into()).iter().all(|check| check["status"] == "pass"));
}

#[test]
fn unwatched_command_is_a_warning_in_the_report() {
    let project = Project::new();
    let run = r#"checks='false; true'; eval "$checks""#;
    let report = project.check(&["--run", run]).expect_code(0).json();
    assert_eq!(report["warnings"][0]["code"], "unwatched_command");
    project
        .run(&["check", "--run", run])
        .expect_text("warning: check check-1: a failure can go unnoticed");
}

#[test]
fn missing_python_module_or_script_is_an_error_in_a_condition() {
    if !has_tools(&["python3"]) {
        return;
    }
    let project = Project::new();
    project.write("f", "").write("src/tools/lint.py", "exit(1)");
    let cases = [
        ("! python3 -m absent", "cannot open the module absent"),
        ("if env A=1 python3 -B -m json.absent; then exit 1; fi", "the module json.absent"),
        ("! PYTHONPATH=src python3 -m tools", "cannot open the module tools"),
        ("! timeout 60 python3 -u absent.py", "cannot open absent.py"),
        ("! PYTHONPATH=src python3 -m tools.lint", ""),
        ("cd src; name=tools.lint; ! python3 -m \"$name\"", ""),
        ("if python3 -m absent --version; then exit 1; fi", ""),
    ];
    let checks = run_checks(&project, cases.map(|(run, _)| json!({"run": run})).into());
    for (check, (_, expected)) in checks.iter().zip(cases) {
        assert_eq!(check["status"] == "pass", expected.is_empty(), "{check}");
        assert!(check["reason"].as_str().unwrap_or_default().contains(expected), "{check}");
    }
}

#[test]
fn xargs_hides_neither_a_match_nor_an_error_of_a_negated_search() {
    let project = Project::new();
    project.write("f", "one\n").write("g", "two\n").write("names", "f\ng\n");
    let cases = [
        ("! echo f g | xargs -n 1 grep one", "fail"),
        ("! echo f missing | xargs grep one", "fail"),
        ("! cat names | xargs -I{} grep -q two {}; test -f f", "fail"),
        ("if echo f missing | xargs -r grep one; then exit 1; fi", "fail"),
        ("! echo f g | xargs -n 1 grep three", "pass"),
        ("if echo f g | xargs -n 1 grep o; then test -f f; else exit 1; fi", "pass"),
        ("echo f g | xargs grep one", "pass"),
    ];
    for (prefix, engine) in [("", "compiled"), ("env true; ", "wrapped")] {
        let checks = cases.map(|(run, _)| json!({"run": format!("{prefix}{run}")}));
        for (check, (run, expected)) in run_checks(&project, checks.into()).iter().zip(cases) {
            assert_eq!([&check["status"], &check["engine"]], [expected, engine], "{check}");
            let bash = project.sh(run);
            assert_eq!([&check["exit_code"], &check["stdout"]], [&json!(0), &json!(bash.stdout)]);
        }
    }
}
