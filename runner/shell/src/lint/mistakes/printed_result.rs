//! Recognises programs that print their result and exit 0 whatever it is.

use crate::lint::arguments::{get_program_name, has_letter, has_option, list_operands};
use crate::lint::programs::{self, Role};

/// How a script uses a command's status, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatusUse {
    /// Other commands follow, after `;` or a line break.
    Sequence,
    /// Other commands follow, after `&&`.
    Guard,
    /// It is the check's status, or a condition.
    Decision,
}

pub enum Remedy {
    /// Test whether the output is empty.
    TestOutput,
    /// Compare the number that it prints.
    CompareCount,
    Advice(&'static str),
}

pub struct PrintedResult {
    /// With a lesser use, the command may only be there to log.
    pub min_use: StatusUse,
    pub remedy: Remedy,
}

/// Classifies the command in `words`. `is_discarded` means that its output goes to `/dev/null`.
pub fn classify_printed_result(words: &[String], is_discarded: bool) -> Option<PrintedResult> {
    if has_option(words, &["--help", "--version"]) {
        return None;
    }
    let first_operand = list_operands(words).next().unwrap_or_default();
    let remedy = match get_program_name(words) {
        "jq" | "gojq" | "jaq" | "yq" => return classify_jq(words),
        "find" => return classify_find(words),
        "git" => classify_git(words, is_discarded)?,
        "wc" if list_operands(words).next().is_none() => Remedy::CompareCount,
        "wc" => Remedy::Advice("compare the count, as in `test \"$(wc -l < FILE)\" -le 100`"),
        "gofmt" | "gofumpt" | "goimports"
            if has_letter(words, 'l') && !has_letter(words, 'w') && !has_letter(words, 'd') =>
        {
            Remedy::TestOutput
        }
        "comm" => Remedy::TestOutput,
        "uniq" if has_letter(words, 'd') || has_option(words, &["--repeated"]) => {
            Remedy::TestOutput
        }
        "sed" if is_sed_search(words, first_operand) => Remedy::TestOutput,
        "awk" | "gawk" | "mawk" if is_awk_condition(words) => {
            Remedy::Advice("end the program with a status, as in `{ exit !(CONDITION) }`")
        }
        "black" | "isort"
            if has_option(words, &["--diff"])
                && !has_option(words, &["--check", "--check-only", "-c"]) =>
        {
            Remedy::Advice("add `--check`")
        }
        "curl"
            if words.iter().any(|word| word.contains("%{http_code}"))
                && !has_letter(words, 'f')
                && !has_option(words, &["--fail", "--fail-with-body"]) =>
        {
            Remedy::Advice("add `--fail`, or compare the status code with `test`")
        }
        "flake8" | "pylint" | "ruff" | "bandit" if has_option(words, &["--exit-zero"]) => {
            Remedy::Advice("remove `--exit-zero`")
        }
        _ => return None,
    };
    Some(PrintedResult { min_use: StatusUse::Decision, remedy })
}

fn classify_jq(words: &[String]) -> Option<PrintedResult> {
    let is_exempt = ['e', 'f', 'i', 'V'].into_iter().any(|letter| has_letter(words, letter))
        || has_option(words, &["--exit-status", "--from-file", "--inplace", "--in-place"]);
    let mut rest = words[1..].iter().map(String::as_str);
    let filter = loop {
        match rest.next()? {
            "--arg" | "--argjson" | "--slurpfile" | "--rawfile" => rest.nth(1),
            "--indent" | "-L" | "-o" | "-p" => rest.next(),
            "e" | "eval" => None,
            word if word.starts_with('-') => None,
            word => break word.trim(),
        };
    };
    let has_keyword = |keywords: &[&str]| {
        let mut names =
            filter.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.' | '"'));
        names.any(|name| keywords.contains(&name))
    };
    // `.` and `empty` check that the input parses.
    if is_exempt || matches!(filter, "." | "empty") || has_keyword(&["error", "halt_error"]) {
        return None;
    }
    let is_predicate = !has_keyword(&["select", "if"])
        && (["==", "!=", "<", ">"].iter().any(|operator| filter.contains(operator))
            || has_keyword(&["has", "all", "any", "contains", "test", "not"]));
    Some(PrintedResult {
        min_use: if is_predicate { StatusUse::Sequence } else { StatusUse::Guard },
        remedy: Remedy::Advice("add `-e`, with which `false`, `null` and no output fail"),
    })
}

fn classify_find(words: &[String]) -> Option<PrintedResult> {
    if has_option(words, &["-delete", "-fprint", "-fprint0", "-fprintf", "-fls"]) {
        return None;
    }
    let Some(index) = words.iter().position(|word| matches!(word.as_str(), "-exec" | "-execdir"))
    else {
        return Some(PrintedResult { min_use: StatusUse::Guard, remedy: Remedy::TestOutput });
    };
    // With `{} +`, find fails if the command does.
    let length = words[index + 1..].iter().position(|word| word == ";")?;
    let mut command = words[index + 1..][..length].to_vec();
    programs::strip_launchers(&mut command);
    let min_use = match programs::classify_role(&command) {
        Role::Setup | Role::FallibleSetup => return None,
        Role::Verifier(_) => StatusUse::Sequence,
        _ if has_letter(&command, 'i') && get_program_name(&command) == "sed" => return None,
        _ => StatusUse::Guard,
    };
    let advice = "`-exec ... \\;` discards its command's status; use `-exec ... {} +`, or `-print0 | xargs -0 -n1 ...`";
    Some(PrintedResult { min_use, remedy: Remedy::Advice(advice) })
}

fn classify_git(words: &[String], is_discarded: bool) -> Option<Remedy> {
    let mut words = &words[1..];
    while let [option, rest @ ..] = words
        && option.starts_with('-')
    {
        let has_value = matches!(option.as_str(), "-C" | "-c" | "--git-dir" | "--work-tree");
        words = rest.get(usize::from(has_value)..)?;
    }
    let has = |options: &[&str]| has_option(words, options);
    match words.first()?.as_str() {
        // `git status > /dev/null` checks for a repository.
        "status" if is_discarded && words.len() == 1 => None,
        "status" => Some(Remedy::Advice(
            "write `test -z \"$(git status --porcelain)\"` if there must be no change, or `test -n \"$(git status --porcelain)\"` if there must be one",
        )),
        "diff" | "diff-index" | "diff-files" | "diff-tree"
            if !has(&["--exit-code", "--quiet", "--check", "--no-index", "--output"]) =>
        {
            Some(Remedy::Advice(
                "add `--exit-code` if there must be no difference, or `--exit-code` and a leading `!` if there must be one",
            ))
        }
        "ls-files" if words.len() > 1 && !has(&["--error-unmatch"]) => Some(Remedy::TestOutput),
        "log" if has(&["--grep", "--author", "--"]) => Some(Remedy::TestOutput),
        "branch" | "tag" if has(&["--list", "-l", "--contains", "--points-at", "--merged"]) => {
            Some(Remedy::TestOutput)
        }
        "stash" if words.get(1).is_some_and(|word| word == "list") => Some(Remedy::TestOutput),
        "rev-list" if has(&["--count"]) => Some(Remedy::CompareCount),
        _ => None,
    }
}

/// Whether it has the form `sed -n '/PATTERN/p'`.
fn is_sed_search(words: &[String], script: &str) -> bool {
    has_letter(words, 'n') && script.starts_with('/') && script.ends_with("/p")
}

/// Whether the program evaluates a condition, and has no way to report it but its output.
fn is_awk_condition(words: &[String]) -> bool {
    let mentions =
        |texts: &[&str]| words[1..].iter().any(|word| texts.iter().any(|text| word.contains(text)));
    let is_search = list_operands(words).next().is_some_and(|program| program.starts_with('/'));
    (is_search || mentions(&["==", "!=", "<", ">", "~"]))
        && !mentions(&["exit", "system", "> \"", ">\""])
        && !has_option(words, &["-f", "-i"])
}
