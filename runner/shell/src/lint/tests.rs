use super::*;

fn problem(run: &str, checked: CheckedOutputs) -> Option<Masking> {
    find_masking(run, &CommandTree::parse(run), 0, checked)
}

fn assert_refused(code: &str, cases: &[(&str, &str)]) {
    for (run, rewrite) in cases {
        let found =
            problem(run, CheckedOutputs::default()).unwrap_or_else(|| panic!("accepted: {run}"));
        assert_eq!(
            (found.code, found.message.rsplit('`').nth(1).unwrap()),
            (code, *rewrite),
            "{run}"
        );
    }
}

#[test]
fn lint_refuses_command_with_constant_status() {
    assert_refused(
        "cannot_fail",
        &[
            ("npm test | tail -5", "set -o pipefail; npm test | tail -5"),
            (
                "cd app && npm test 2>&1 | tail -n 5",
                "set -o pipefail; cd app && npm test 2>&1 | tail -n 5",
            ),
            ("cargo build 2>&1 | head -20", "cargo build 2>&1"),
            ("pytest | tee log.txt", "set -o pipefail; pytest | tee log.txt"),
            ("pytest || true", "pytest"),
            ("false | cat", "set -o pipefail; false | cat"),
            ("pytest || exit 0", "pytest"),
            ("pytest; exit 0", "pytest && exit 0"),
            ("set -e; pytest || :", "set -e && pytest"),
            ("make; echo done", "make && echo done"),
            ("make\necho \"exit: $?\"", "make && echo \"exit: $?\""),
            ("(cd app; make) || true", "(cd app && make)"),
            ("bash -c 'pytest | cat'", "set -o pipefail; pytest | cat"),
            (
                "set -o pipefail; bash -c 'make | cat'",
                "set -o pipefail; set -o pipefail && make | cat",
            ),
            (
                "source .venv/bin/activate && pytest || echo failed",
                "source .venv/bin/activate && pytest",
            ),
            ("pytest & wait", "pytest && wait"),
            (
                "ls | while read f; do echo $f; done",
                "set -eo pipefail; ls | while read f; do echo $f; done",
            ),
        ],
    );
    assert_eq!(
        find_masking("", &CommandTree::parse("make; exit 3"), 3, CheckedOutputs::default())
            .unwrap()
            .code,
        "cannot_fail"
    );
}

#[test]
fn rewrite_shows_both_directions_of_a_printed_condition() {
    // `{}` marks where the negated form has `! `.
    for (run, template) in [
        ("grep -q x f && echo 'badge ok' || echo missing", "{}grep -q x f"),
        ("cd a && grep -q x f && echo FAIL || echo PASS", "cd a && {}grep -q x f"),
        ("tsc | grep foo || echo 'no errors'", "{}tsc | grep foo"),
        ("pytest && echo unexpected || echo red", "{}pytest"),
        ("if test -f x; then echo yes; else echo no; fi", "{}test -f x"),
        ("grep -c x f | awk '{print $1}'", "{}grep -c x f"),
        ("echo \"$(grep -c x f)\"", "{}grep -c x f"),
        ("grep x f; echo $?", "{}grep x f && echo $?"),
        ("grep -q a f && echo ok; grep -q b f", "{}grep -q a f && grep -q b f"),
        (
            "for f in a b; do test -f $f || echo no; done",
            "for f in a b; do {}test -f $f || exit 1; done",
        ),
    ] {
        let message = problem(run, CheckedOutputs::default()).unwrap().message;
        let (positive, negated) = (template.replace("{}", ""), template.replace("{}", "! "));
        let expected = format!("`{positive}`, or for the opposite result `{negated}`");
        assert!(message.contains(&expected), "{run}: {message}");
    }
}

#[test]
fn rewrite_is_omitted_for_several_printed_conditions() {
    let run = "grep -q a f && echo ok || echo no; grep -q b f && echo bad || echo ok";
    let message = problem(run, CheckedOutputs::default()).unwrap().message;
    assert!(!message.contains("write `") && message.contains("put `!` before"), "{message}");
}

#[test]
fn lint_accepts_expected_failure() {
    for (run, status) in [("false", 1), ("sleep 0; false", 1), ("echo out; exit 3", 3)] {
        assert_eq!(
            find_masking(run, &CommandTree::parse(run), status, CheckedOutputs::default()),
            None,
            "{run}"
        );
    }
}

#[test]
fn lint_refuses_ignored_status() {
    assert_refused(
        "masked_failure",
        &[
            ("pytest; ruff check", "pytest && ruff check"),
            ("pytest\nruff check\n", "pytest && ruff check"),
            ("uv run --with x python -m pytest; make", "uv run --with x python -m pytest && make"),
            ("npx tsc --noEmit; npm run build", "npx tsc --noEmit && npm run build"),
            ("pnpm --filter web test:unit; ls", "pnpm --filter web test:unit && ls"),
            ("grep x f >/dev/null; ls", "grep x f > /dev/null && ls"),
            ("git diff --quiet; ls", "git diff --quiet && ls"),
            ("test -f a; test -f b", "test -f a && test -f b"),
            (
                "[[ -f a ]]; grep -q x b || grep -q x c",
                "[[ -f a ]] && { grep -q x b || grep -q x c; }",
            ),
            ("! grep -r TODO src; make", "! grep -r TODO src && make"),
            ("set -e; ! grep -q x f; make", "set -e && ! grep -q x f && make"),
            ("set -e; pytest && echo ok; make", "set -e && pytest && echo ok && make"),
            (
                "npm run build && npm test | tail -5",
                "set -o pipefail; npm run build && npm test | tail -5",
            ),
            ("pytest || true; mypy .", "pytest && mypy ."),
            ("for f in a b; do test -f $f; done", "for f in a b; do test -f $f || exit 1; done"),
        ],
    );
}

#[test]
fn lint_accepts_command_that_can_fail() {
    for run in [
        "true",
        "! false",
        "echo hi",
        "echo a | cat; echo $((1 + 2)) `date`",
        "cd app && echo there",
        "sleep 300 & echo started",
        "mkdir -p out; echo x > out/f; touch g; echo done",
        "head -c 1000000 /dev/zero | tr '\\0' x",
        "set -o pipefail; npm test | tail -5",
        "set -euo pipefail\npytest\nruff check\necho done",
        "bash -eo pipefail -c 'pytest | tail; echo done'",
        "pytest | tee log; exit ${PIPESTATUS[0]}",
        "pytest; status=$?; rm -rf tmp; exit $status",
        "pytest; test $? -eq 1",
        "pytest; exit",
        "pytest || failed=1; mypy . || failed=1; exit ${failed:-0}",
        "pytest || { echo failed; exit 1; }; echo done",
        "pytest || pytest --lf",
        "pytest | grep -q passed",
        "pytest & a=$!; mypy . & wait $a && wait $!",
        "pytest --version; make",
        "ruff check --fix; pytest",
        "make clean; make",
        "make; cp out/app /tmp",
        "make; version=`./app`",
        "test -d out || mkdir out; make",
        "[ -f .env ] && . ./.env; pytest",
        "[ -n \"$CI\" ] && echo 'in CI'; pytest",
        "if grep -q x f; then echo found; fi; pytest",
        "if ! pytest; then exit 1; fi; echo ok",
        "grep -c x f | awk '{exit !($1 > 2)}'",
        "grep -c x f | xargs test 2 -le",
        "grep x f | sort -c",
        "until curl -sf localhost; do sleep 1; done",
        "for f in a b; do test -f $f || exit 1; done",
        "for i in 1 2; do pytest && break; done",
        "source ./strict.sh; pytest; echo done",
        "trap 'exit 1' ERR; pytest; echo done",
        "die() { exit 1; }; pytest || die; echo done",
        "n=$(grep -c x f); echo ${n:?}",
        "exec pytest; echo unreachable",
    ] {
        assert_eq!(problem(run, CheckedOutputs::default()), None, "{run}");
    }
}

#[test]
fn lint_accepts_constant_status_with_other_expectations() {
    let (output, tests) = (
        CheckedOutputs { output: true, tests: false },
        CheckedOutputs { output: false, tests: true },
    );
    for run in [
        "grep x f | wc -l",
        "test -f x && echo ok || echo no",
        "pytest; echo $?",
        "pytest | tail -1",
    ] {
        assert_eq!(problem(run, output), None, "{run}");
    }
    assert_eq!(problem("pytest --junitxml=r.xml || true", tests), None);
    assert!(problem("test -f x; echo done", output).is_some());
    assert!(problem("pytest >/dev/null; echo done", output).is_some());
    assert!(problem("ruff check; pytest --junitxml=r.xml", tests).is_some());
}
