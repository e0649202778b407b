//! What the parser calls a syntax error, `bash -n` does too.

use donegate_shell::compile::CompileOptions;
use donegate_shell::compile::compile;
use donegate_shell::compile::parse;

use crate::support::{Project, RunExt, has_tools};

const VALID: &str = "echo a¦a | b && c || d¦( ( a ) )¦((1 + (2)))¦{ a; b; } >f¦if a; then b; elif c; then d; else e; fi¦\
    for x in a b; do c; done¦for x in; do c; done¦for ((;;)); do a; done¦for x in a; { b; }¦while a; do b; done < <(c)¦\
    case a in (b|c) d;; *) ;; esac¦select x in a; do b; done¦f() { a; }¦function f { a; }¦[[ a == @(b|c) && d =~ (e) ]]¦\
    a=(b c) d=e f¦a=1 if¦echo $(case a in b) c;; esac)¦echo \"$(echo \")\")\" `a` ${b:-'}'} $((1<<2)) $'\\''¦\
    cat <<EOF\na ' (\nEOF\n¦cat <<EOF\nnever closed¦cat <<''\n\n¦echo $(a # it's\n)¦cat <<< a 99999999999>f {x}>g¦\
    ! time a |& b &¦echo a\\¦diff <(a) >(b)¦coproc a { b; }¦echo a # ' (";
const INVALID: [&str; 12] = [
    "echo 'a",
    "echo \"a",
    "(echo a",
    "echo a)",
    "a &&",
    "| a",
    "if a; then b",
    "for x in a; do b",
    "echo $(if)",
    "cat app/(shop)/page",
    "ls !(a)",
    "[[ -f a",
];
const PIECES: &str =
    " ¦ ¦\n¦;¦&¦|¦(¦)¦{ ¦ }¦'¦\"¦\\¦$(¦${¦`¦<¦>¦<<¦#¦!¦=¦ do ¦ done¦ fi¦ in ¦;;¦[[ ¦ ]]¦a";

#[test]
fn parse_rejects_common_syntax_errors() {
    for command in INVALID {
        assert!(parse(command).is_err(), "{command}");
    }
}

/// `DONEGATE_ROUNDS=50000` makes a long run of it.
#[test]
fn parse_agrees_with_bash_on_validity() {
    if !has_tools(&["bash"]) {
        return;
    }
    let project = Project::new();
    let (valid, pieces): (Vec<_>, Vec<_>) =
        (VALID.split('¦').collect(), PIECES.split('¦').collect());
    let mut random = fastrand::Rng::with_seed(5);
    let mut wrong = Vec::new();
    for round in 0..std::env::var("DONEGATE_ROUNDS").map_or(900, |rounds| rounds.parse().unwrap()) {
        let mut command = valid[round % valid.len()].to_owned();
        for _ in 0..random.usize(..3).min(round / valid.len()) {
            let start = random.usize(..=command.len());
            let end = command.len().min(start + random.usize(..3));
            command.replace_range(start..end, random.choice(&pieces).unwrap());
        }
        let expected = match parse(&command) {
            Ok(script) if compile(&script, &CompileOptions::default()).is_ok() => true,
            Ok(_) => continue,
            Err(_) => false,
        };
        let bash = project.command("bash").args(["-n", "-c", "--", &command]).run();
        // For an error within `[[`, bash complains but exits 0.
        if expected != (bash.code == 0 && bash.stderr.lines().all(|line| line.contains("warning")))
        {
            wrong.push(command);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
