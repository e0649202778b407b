//! The exit status and standard output of a compiled command equal those of bash.

use donegate_shell::compile::CompileOptions;
use donegate_shell::compile::compile;
use donegate_shell::compile::parse;
use serde_json::json;

use super::generate::{Case, Generator};
use super::{write_criteria, write_optional_checks};
use crate::support::{Project, RunExt, has_tools};

const TOOLS: [&str; 7] = ["bash", "grep", "find", "xargs", "diff", "rg", "jq"];
const CASES_PER_TREE: usize = 300;

/// Returns how many cases the guest ran, and how each one that differs does so.
fn compare(project: &Project, cases: &[Case], locale: &str) -> (usize, Vec<String>) {
    let compiles = |case: &&Case| {
        parse(&case.run).is_ok_and(|script| compile(&script, &CompileOptions::default()).is_ok())
    };
    let cases: Vec<_> = cases.iter().filter(compiles).collect();
    let criteria = write_optional_checks(project, cases.iter().map(|case| case.run.as_str()));
    let mut check = project.donegate(&["check", "--json", "--no-native", &criteria]);
    let report = check.env("LANG", locale).run().expect_code(0).json();
    let compiled_checks = cases.iter().zip(report["checks"].as_array().unwrap());
    let compiled_checks: Vec<_> =
        compiled_checks.filter(|(_, actual)| actual["engine"] == "compiled").collect();
    let differences = compiled_checks.iter().filter_map(|(case, actual)| {
        let bash = project.command("bash").args(["-c", &case.run]).env("LANG", locale).run();
        let lines = |text: &str| {
            let mut lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
            if case.unordered {
                lines.sort();
            }
            lines
        };
        let text = actual["stdout"].as_str().unwrap();
        // A report keeps only the ends of long output.
        let is_same = actual["truncated"] == true || lines(text) == lines(&bash.stdout);
        let termination = (&actual["exit_code"], &actual["reason"]);
        (!is_same || actual["exit_code"] != bash.code).then(|| {
            format!(
                "{locale}: {}\nours: {termination:?}\n{text:.600}\nbash: {:.900}",
                case.run,
                bash.to_string()
            )
        })
    });
    (compiled_checks.len(), differences.collect())
}

fn ordered(commands: &str) -> Vec<Case> {
    let case = |run: &str| Case { run: run.replace('¶', "\n"), unordered: false };
    commands.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(case).collect()
}

/// `DONEGATE_SEEDS=0..1000` makes a long run of it.
#[test]
fn generated_commands_agree_with_bash() {
    if !has_tools(&TOOLS) {
        return;
    }
    let seeds = std::env::var("DONEGATE_SEEDS").unwrap_or("0..6".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let (mut made, mut compiled_checks, mut failures) = (0, 0, 0);
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let project = if seed % 2 == 0 { Project::new() } else { Project::unprivileged() };
        let mut generator = Generator::new(seed, &project.root);
        project.chown_to_user(&project.root);
        let cases: Vec<_> = (0..CASES_PER_TREE).map(|_| generator.case()).collect();
        let locale = ["C.UTF-8", "C", "C.UTF-8", "en_US.UTF-8", "C.UTF-8"][seed as usize % 5];
        let (count, differences) = compare(&project, &cases, locale);
        differences.iter().for_each(|difference| println!("seed {seed}, {difference}\n"));
        (made, compiled_checks, failures) =
            (made + cases.len(), compiled_checks + count, failures + differences.len());
    }
    println!("{made} commands made, {compiled_checks} run by the guest, {failures} different");
    assert_eq!(failures, 0);
    assert!(compiled_checks * 2 > made, "only {compiled_checks} of {made} commands were compiled");
}

#[test]
fn typical_agent_commands_agree_with_bash() {
    if !has_tools(&TOOLS) {
        return;
    }
    let project = sample_project();
    project
        .write("empty.txt", "")
        .write("crlf.txt", "alpha\r\nalphabet\r\n")
        .write("notes/release plan.md", "Owner: Zoë\n");
    project.sh("ln -s README.md link.md && ln -s absent dangling").expect_code(0);
    let cases = ordered(include_str!("typical.txt"));
    let (compiled_count, differences) = compare(&project, &cases, "C.UTF-8");
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert!(compiled_count * 5 > cases.len() * 4, "{compiled_count} of {} compiled", cases.len());
}

fn sample_project() -> Project {
    let project = Project::new();
    project
        .write("README.md", "# Title\n\n## Install\n**Status**: done — 100%\n- [x] ship\n## Usage\nrun --dry-run\n")
        .write("src/app.ts", "import { z } from 'zod';\n// TODO: é\nexport function main(a) {\n  return a || 1;\n}\n")
        .write("src/app/[id]/page.tsx", "export default Page\n")
        .write("src/blob.bin", "TODO\0\n")
        .write("dist/out.js", "// TODO\n")
        .write("lib/util.py", "def run():\n    pass")
        .write(".gitignore", "/dist\nnode_modules/\n.vscode/*\n!.vscode/settings.json\n**/.next/**\n*.py[cod]\n")
        .write(".git/HEAD", "ref: refs/heads/main\n")
        .write("package.json", r#"{"name":"x","scripts":{"test":"vitest"},"files":["a","b"],"n":2}"#)
        .write_script("run.sh", "#!/bin/sh\n");
    project
}

#[test]
fn common_checks_compile_in_common_locales() {
    if !has_tools(&TOOLS) {
        return;
    }
    let cases = ordered(include_str!("common.txt"));
    for locale in ["C.UTF-8", "C", "en_US.UTF-8"] {
        let (compiled_checks, differences) = compare(&sample_project(), &cases, locale);
        assert!(differences.is_empty(), "{}", differences.join("\n\n"));
        assert_eq!(compiled_checks, cases.len(), "{locale}");
    }
}

#[test]
fn regression_commands_agree_with_bash() {
    if !has_tools(&TOOLS) {
        return;
    }
    let (_, differences) =
        compare(&sample_project(), &ordered(include_str!("regressions.txt")), "C.UTF-8");
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
fn ripgrep_reads_the_excludes_of_a_linked_work_tree() {
    if !has_tools(&TOOLS) {
        return;
    }
    let project = Project::new();
    project.write("kept", "needle\n").write("left-out", "needle\n").commit();
    project.sh("git worktree add -q linked && echo left-out > .git/info/exclude").expect_code(0);
    let (compiled_checks, differences) =
        compare(&project, &ordered("cd linked && rg needle\nrg needle linked"), "C.UTF-8");
    assert_eq!((compiled_checks, differences), (2, Vec::new()));
}

#[test]
fn search_covers_large_trees_and_files() {
    if !has_tools(&TOOLS) {
        return;
    }
    let project = Project::new();
    for index in 0..700 {
        project.write(
            format!("d{}/{index}.txt", index % 9),
            if index % 97 == 0 { "a Needle\n" } else { "hay\n" },
        );
    }
    // The needle spans each boundary between two reads in turn.
    for shift in 0..8 {
        let hay = "hay hay\n".repeat(16 << 10);
        project.write(format!("d0/long-{shift}.txt"), format!("{}Needle\n{hay}", &hay[shift..]));
    }
    let commands = "grep -rl '^[M-O][a-f]*.[a-f]$'\ngrep -rn Needle\ngrep -rci needle .\ngrep -rL 'Needle\\|straw' d0 d1\ngrep -rn -B2 -A2 'N.*e$' d0\n\
        rg -c Needle | wc -l\ntail -n 20000 d0/long-3.txt | wc\ncat d0/* | tail -n 17000 | grep -n Needle";
    let (compiled_checks, differences) = compare(&project, &ordered(commands), "C.UTF-8");
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert_eq!(compiled_checks, 8);
}

/// The host searches a batch of files, and a file's lines after the first mebibyte.
#[test]
fn native_prefilter_keeps_every_matching_line() {
    if !has_tools(&TOOLS) {
        return;
    }
    let project = Project::new();
    let texts =
        ["7a\nx\n", "x\n7a", "x\nx \n", "x ", "\n", "x\n\n7a\n7a\n", "x7ax\n", "Key\n", "é\n"];
    for (index, text) in texts.iter().chain(&["x\x007a\0x", ""]).enumerate() {
        project.write(format!("small/{index}"), text);
    }
    // The first match starts a block, and the others are 8 KiB apart.
    let filler = "---------------\n".repeat(512);
    let sections = texts.iter().cycle().take(texts.len() * 4).map(|text| format!("{text}{filler}"));
    let prefix = filler.repeat(160);
    project.write("large", format!("{prefix}7a\n{}7a", sections.collect::<String>()));
    let patterns = ["'^[0-9][a-z]'", "'[0-9][a-z]$'", "' +$'", "'^$'", "'^7|^ *$'", "7a", "-w 7a"];
    let commands =
        patterns.iter().chain(&["-x '[7x].'", "-i kEY", "é", "'^[^x-]'"]).map(|pattern| {
            format!("grep -cE {pattern} small/*\ngrep -nE {pattern} large\nrg -n {pattern} large\n")
        });
    let cases = ordered(&commands.collect::<String>());
    let (compiled_count, differences) = compare(&project, &cases, "C.UTF-8");
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert_eq!(compiled_count, cases.len());
}

#[test]
fn line_tools_agree_with_bash_on_large_inputs() {
    if !has_tools(&TOOLS) {
        return;
    }
    let project = Project::new();
    let mut random = fastrand::Rng::with_seed(1);
    let numbers = ["", "-", "0", "00", "-0", ".", "-.", "+", " ", "12345678901234567890", "1,"];
    let lines = (0..40_000).map(|_| {
        let prefix = random.choice(numbers).unwrap();
        let (integer, fraction) = (random.u16(..300), random.u8(..));
        format!("{prefix}{integer}.{fraction}:key-{}  item{}\n", random.u16(..), random.u8(..9))
    });
    project.write("lines", lines.collect::<String>());
    let filters = "sort¦sort -n¦sort -rnu¦sort -s -k2¦sort -t: -k2,2r -k1n¦cut -c1 | uniq -c¦cut -d: -f2- | sort -u¦\
        tr -s ' :' '\\n'¦tr a-z A-Z¦xargs¦xargs -n 5000 echo first¦xargs -d '\\n'";
    for (index, filter) in filters.split('¦').enumerate() {
        project.sh(&format!("cat lines | {filter} > expected-{index}")).expect_code(0);
    }
    let commands = (filters.split('¦').enumerate())
        .map(|(index, filter)| format!("cat lines | {filter} | cmp - expected-{index}\n"));
    let cases =
        ordered(&(commands.collect::<String>() + "cmp expected-0 expected-3\nsort -c expected-0"));
    assert_eq!(compare(&project, &cases, "C.UTF-8"), (cases.len(), Vec::new()));
}

#[test]
fn literal_search_agrees_with_bash_at_every_offset() {
    if !has_tools(&TOOLS) {
        return;
    }
    let project = Project::new();
    let words =
        ["q", "qz", "Quiz", "quartz", "QUARTZ", "señal", "a-literal-longer-than-the-window"];
    for padding in 0..70 {
        let lines = words.map(|word| format!("{}{word}", ".".repeat(padding)));
        project.write(format!("all/{padding}"), lines.join("\n"));
        project.write(format!("last/{padding}"), &lines[padding % words.len()]);
    }
    let alternatives = ["quartz|señal".to_owned(), "b|c|d|f|j|k|m|p|qz|uiz".to_owned()];
    let patterns = words.map(str::to_owned).into_iter().chain(alternatives);
    let commands = patterns.map(|pattern| {
        let flag = if pattern.is_ascii() { "-i" } else { "" };
        format!("grep -cE '{pattern}' */*\ncat all/* | grep -nE {flag} '{pattern}'\n")
    });
    let cases = ordered(&commands.collect::<String>());
    assert_eq!(compare(&project, &cases, "C.UTF-8"), (cases.len(), Vec::new()));
}

#[test]
fn strict_statuses_of_line_tools_are_equal_on_both_routes() {
    if !has_tools(&TOOLS) {
        return;
    }
    let project = Project::new();
    project
        .write("sorted", "a\nb\n")
        .write("unsorted", "b\na\n")
        .write("names", "sorted\nmissing\n");
    let cases = [
        ("sort missing | uniq", "fail"),
        ("sort unsorted | cmp - sorted", "pass"),
        ("! sort -c unsorted", "pass"),
        ("! sort -c missing", "fail"),
        ("! cmp -s sorted unsorted", "pass"),
        ("! cmp -s sorted missing", "fail"),
        ("! diff -q sorted missing", "fail"),
        ("test -n \"$(cmp sorted unsorted)\"", "pass"),
        ("test -z \"$(cut -f1 missing | tr a b)\"", "fail"),
        ("test -z \"$(uniq -d missing)\"", "fail"),
        ("test -z \"$(find missing -size +1M)\"", "fail"),
        ("xargs cat < names | grep -c a", "fail"),
        ("test -z \"$(find . -name sorted -print0 | xargs -0 grep z)\"", "pass"),
    ];
    // A check's own `PATH` selects bash.
    for (env, engine) in [(json!({}), "compiled"), (json!({"PATH": "/usr/bin:/bin"}), "wrapped")] {
        let checks = cases.iter().map(|(run, _)| json!({"run": run, "env": env}));
        let run = project.check(&[&write_criteria(&project, checks.collect())]);
        let report = run.expect_statuses(&cases.map(|(_, status)| status)).json();
        for check in report["checks"].as_array().unwrap() {
            assert_eq!(check["engine"], engine, "{check}");
        }
    }
}
