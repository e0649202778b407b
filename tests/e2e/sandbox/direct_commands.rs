//! A command that starts without bash has the result that bash would give.

use serde_json::{Value, json};

use crate::support::{Project, RunExt};

/// Asserts that each command has the same result as under `bash -c`, with each of its variables.
fn compare_with_bash(project: &Project, cases: &[(&str, Value)]) {
    let create_check = |command: &str, env: &Value| json!({"run": command, "env": env, "strict": false, "required": false, "stdin": "input\n"});
    // The comment makes the command one for bash.
    let checks = cases.iter().flat_map(|(command, env)| {
        [create_check(command, env), create_check(&format!("{} #", command.trim_end()), env)]
    });
    let checks: Vec<_> = checks.chain([json!({"run": "test -e show"})]).collect();
    project.write("../criteria.json", json!({"check": checks}).to_string());
    let report = project.check(&["--fresh", "../criteria.json"]).expect_code(0).json();
    let results = report["checks"].as_array().unwrap().iter().map(|check| {
        let mut lines: Vec<_> = check["stdout"].as_str().unwrap().lines().collect();
        // The order of variables is unspecified, and these two contain the time and the command.
        lines.retain(|line| !line.starts_with("EPOCH") && !line.starts_with("BASH_EXECUTION"));
        lines.sort_unstable();
        json!([lines, check["stderr"], check["exit_code"], check["signal"]])
    });
    for (case, [direct, with_bash]) in cases.iter().zip(results.collect::<Vec<_>>().as_chunks().0) {
        assert_eq!(direct, with_bash, "{case:?}");
    }
}

fn create_project() -> Project {
    let project = Project::unprivileged();
    project.write_script("show", "#!/bin/sh\nIFS='|'; echo \"$0|$*\"; cat; exit 3\n");
    project
}

#[test]
fn command_without_shell_syntax_has_the_result_that_bash_gives() {
    let project = create_project();
    project.write_script("no-shebang", "echo \"${BASH_VERSION:+bash}\"\n");
    project.write_script("no-interpreter", "#!/absent\n").write_script("empty", "");
    project
        .write_script("crash", "#!/bin/sh\nkill -TERM $$\n")
        .write("first/sort", "not executable");
    project.write_script("first/A=1", "#!/bin/sh\necho wrong\n").write("first/tac/file", "");
    let commands = [
        "/usr/bin/env",
        "env\n",
        r#"./show a  'b c' "d 'e" '' x'$y'"z" --k=v,w:%+@ 'é\' "!*""#,
        r#"./show "$HOME" "\"" ~ * {a,b} a\ b"#,
        "./show 'a\nb'",
        "/bin/cat /proc/self/cmdline",
        "/bin/grep -E '^Sig(Blk|Ign)' /proc/self/status",
        "/bin/ls /proc/self/fd",
        "./no-shebang",
        "./no-interpreter",
        "./empty",
        "./crash",
        "./first",
        "./first/sort",
        "absent-program",
        "A=1 /usr/bin/printenv A",
    ];
    let search_path = format!("{}:/usr/bin/", project.path("first").display());
    let mut cases = Vec::from(commands.map(|command| (command, json!({}))));
    cases.extend(["sort -R", "tac", "env", "A=1"].map(|it| (it, json!({"PATH": search_path}))));
    cases.extend([":/usr/bin", ".", ""].map(|path| ("show", json!({"PATH": path}))));
    compare_with_bash(&project, &cases);

    let count_calls = |command: &str| {
        let mut exec = project.donegate(&["exec", "--engine", "wrapped", command]);
        let counters = exec.run().expect_code(0).stdout;
        counters.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse::<u32>().ok()).unwrap()
    };
    assert!(count_calls("/bin/cat /proc/self/io") < count_calls("/bin/cat /proc/self/io #"));
}

#[test]
fn command_with_any_variable_of_bash_has_the_result_that_bash_gives() {
    let project = create_project();
    let names = project.sh("env -i bash -c 'compgen -v'").stdout + "PS1\nPS2\nOLDPWD\n";
    let cases: Vec<_> = names.lines().map(|name| ("/usr/bin/env", json!({name: "7"}))).collect();
    compare_with_bash(&project, &cases);
}
