use super::*;

fn inspect(run: &str, settings: CheckSettings) -> Option<(&'static str, String)> {
    find_mistake(&CommandTree::parse(run), settings)
}

/// Asserts the code of each line of `runs`. `None` means that it is accepted.
fn assert_codes(expected: Option<&str>, settings: CheckSettings, runs: &str) {
    let runs = runs.lines().map(str::trim).filter(|run| !run.is_empty());
    let mismatches: Vec<_> = runs
        .inspect(|run| assert!(crate::compile::parse(run).is_ok(), "{run}"))
        .map(|run| (run, inspect(run, settings)))
        .filter(|(_, mistake)| mistake.as_ref().map(|(code, _)| *code) != expected)
        .collect();
    assert!(mismatches.is_empty(), "expected {expected:?}: {mismatches:#?}");
}

const PRINTED_RESULTS: &str = r#"
    jq '.ok == true' result.json
    jq --arg e x '.name == $e' a.json; pytest
    cat a.json | jq -r .version
    curl -s localhost | jq .ok && echo healthy
    find . -name CHANGELOG.md
    find dist -name '*.js' | head -3
    find . -name a && pytest
    ! find . -name '*.orig'
    find . -name '*.sh' -exec bash -n {} \;
    find . -name '*.sh' -exec shellcheck {} ';'; pytest
    git status
    make && git -C app status --porcelain
    git status -s || exit 1; pytest
    git diff
    cargo fmt; git --no-pager diff --stat HEAD; echo done
    if git diff --name-only; then make; fi
    git ls-files --others
    git stash list
    git log --grep=fix
    grep x f | wc -l
    cd app && ls *.md | wc -l | tr -d ' '
    bash -c 'grep x f | wc -l'
    echo "$(git status --porcelain)"
    wc -l < f
    gofmt -l .
    sort names.txt | uniq -d
    comm -3 a b
    sed -n '/TODO/p' f
    grep -c x f | awk '{print ($1 >= 3) ? "PASS" : "FAIL"}'
    curl -s -o /dev/null -w '%{http_code}' localhost
    flake8 --exit-zero
"#;

#[test]
fn printed_result_is_refused_unless_output_is_checked() {
    assert_codes(Some("cannot_fail"), CheckSettings::default(), PRINTED_RESULTS);
    let checked = CheckedOutputs { output: true, tests: false };
    let settings = CheckSettings { checked, ..CheckSettings::default() };
    assert_codes(None, settings, PRINTED_RESULTS);
    assert_codes(Some("cannot_fail"), settings, "jq .ok f >/dev/null && echo ok");
}

#[test]
fn printed_result_is_accepted_if_consumed_or_only_logged() {
    let runs = r#"
        jq -e .ok f
        jq -re .ok f
        jq . f > /dev/null
        jq empty f
        jq 'if .ok then . else error("no") end' f
        jq .version f > version.txt
        jq -r .name f | grep -q app
        test "$(jq .ok f)" = true
        find . -name a | grep -q .
        find . -name '*.pyc' -delete
        find . -name '*.sh' -exec shellcheck {} +
        find . -name '*.o' -exec rm {} \; && make
        find . -name '*.log'; pytest
        find . -name a | tee list && test -s list
        find . -name '*.py' | while read f; do grep -q x "$f" || exit 1; done
        git status && npm test
        git status > /dev/null
        git diff --exit-code
        git diff --check
        git log -1
        git ls-files --error-unmatch a
        pytest || { git diff; exit 1; }
        wc -l f && make
        make && echo "$(wc -l < f) lines"
        grep x f | wc -l | xargs test 2 -eq
        set -o pipefail; grep x f | wc -l
        npm test | tail -5
        awk '$1 > 3 { exit 1 }' f
        make | awk '{print $1}'
        gofmt -l -w .
    "#;
    assert_codes(None, CheckSettings::default(), runs);
}

#[test]
fn count_remedy_shows_both_directions() {
    let (_, message) = inspect("cd a && grep x f | wc -l", CheckSettings::default()).unwrap();
    assert!(message.contains(r#"`test "$(grep x f | wc -l)" -eq 0`"#), "{message}");
    assert!(message.contains(r#"`test "$(grep x f | wc -l)" -ge 1`"#), "{message}");
}

#[test]
fn test_is_refused_only_if_it_compares_nothing() {
    let refused = r#"
        [ "$(wc -l < a.txt)" > 100 ]
        test $count < 3 && make
        [ "$(cat a.txt)"=="two" ]
        [ $a=$b ]
        if [ ! "$a"!="b" ]; then exit 1; fi
        [[ $a==b ]]
        [[ -f a && $(wc -l < a) > 100 ]]
        [ -n $(git tag) ]
        test -z '$(gofmt -l .)'
        [ false ]
        [ "$a" = b -o "$c"=d ]
    "#;
    assert_codes(Some("cannot_fail"), CheckSettings::default(), refused);
    let accepted = r#"
        [ "$a" \> "$b" ]
        [ "$a" == "b" ] 2>/dev/null
        test -f a > log
        [ "$(grep a=b f)" ]
        [ -n "$a" ]
        [ -z $a ]
        [ -a f ]
        [ -f a -a "$b" ]
        [ "${a:-x=y}" ]
        [[ $a > $b ]]
        [[ $count > 0 ]]
        [[ -n $a ]]
        (( a > 1 ))
        ./test fixture > out
    "#;
    assert_codes(None, CheckSettings::default(), accepted);
}

#[test]
fn grep_is_refused_only_without_input() {
    let refused = r#"
        ! grep TODO
        ! grep -n "TODO src"
        ! grep -A 3 -e error --include '*.rs'
        ! grep -eerror
        ! grep -q --include=*.py TODO
        ! grep --exclude=*.{md,txt} -e TODO
        cat f; ! grep -- -r
        ! grep "$pattern" | grep -v x
        test -z "$(grep TODO)"
    "#;
    assert_codes(Some("cannot_fail"), CheckSettings::default(), refused);
    assert_codes(None, CheckSettings { has_stdin: true, ..CheckSettings::default() }, refused);
    let accepted = r#"
        ! grep -rn TODO
        ! grep -e a f
        ! grep -r --include=*.py TODO
        ! grep --include=*.py TODO *
        ! grep --regexp=a f
        ! grep -f patterns f
        ! grep $arguments
        ! grep "$@"
        ! grep x < f
        grep x <<< "$text"
        grep x <(make)
        make | { read a; grep x; }
        make | bash -c 'grep x'
        { grep x; } < f
        f() { grep x; }; make | f
        exec < f; grep x
        make | tee >(grep x)
        ls | xargs grep x
        grep --version
        ! rg TODO
    "#;
    assert_codes(None, CheckSettings::default(), accepted);
}

#[test]
fn typographic_character_is_refused_only_outside_quotes() {
    let refused =
        "! grep “TODO” f\n! grep -e‘a b’ f\n[[ $a != “x” ]]\n! grep –r x f\n! grep -r x\u{a0}src";
    assert_codes(Some("bad_character"), CheckSettings::default(), refused);
    let accepted =
        "grep '“' f\ngrep \"‘$a’ – b\" f\ngrep don’t f\nls # “a”\ngrep \\“ f\ngrep a–z f";
    assert_codes(None, CheckSettings::default(), accepted);
}

#[test]
fn expect_exit_is_refused_only_if_unreachable() {
    let expect = |expect_exit| CheckSettings { expect_exit, ..CheckSettings::default() };
    let refused = "true\nmake || true\nmake | tail\nmake; echo $?\nmake; exit 3\nmake &";
    assert_codes(Some("cannot_pass"), expect(1), refused);
    assert_codes(Some("cannot_pass"), expect(3), "! make\ntest -f a\ngrep x f\nmake || exit 1");
    let accepted = "! make\ncd a\necho x > f\nmake && echo ok\nset -o pipefail; make | tail\nfind a\nmake; exit";
    assert_codes(None, expect(1), accepted);
    assert_codes(None, expect(124), "timeout 1 grep x f\nmake || exit 124; true\nmake && ! ls");
    assert_codes(Some("cannot_pass"), expect(0), "! grep x f | head");
    assert_codes(None, expect(0), "false\nexit 1\n! make | grep x");
}

#[test]
fn control_character_is_refused_unless_it_is_a_common_literal() {
    for text in
        ["grep '\x08a\x08' f", "ls src\x0coo", "ls\r\n", "ls\r", "ls 'C:\repo'", "ls a\x1bx"]
    {
        assert!(find_control_character(text, TextKind::Command).is_some(), "{text:?}");
    }
    for text in ["cut -d'\t' f\nls", "tr -d '\r\n'", "grep '\r$' f", "grep '\x1b\\[' f"] {
        assert_eq!(find_control_character(text, TextKind::Command), None, "{text:?}");
    }
    assert_eq!(find_control_character("\r", TextKind::Value), None);
}

#[test]
fn line_join_is_reported_only_between_commands() {
    let find_join = |lines: &str| {
        let offsets: Vec<_> = lines.match_indices('\n').map(|(offset, _)| offset).collect();
        find_joined_commands(&lines.replace('\n', " "), &offsets)
    };
    for lines in [
        "echo start\ngrep -q DONE a.txt",
        "cd app\n./check",
        "npm ci\nnpm test",
        "make\npytest",
        "make build\ntest -f out",
        "ruff check .\npytest -q",
        "uv run ruff check\nmypy src",
        "npx tsc --noEmit\nnode a.js",
        "./build.sh\n./test.sh",
        "ls # list\n./check",
        "! grep -r \\\nTODO src",
        "if true; then echo a\nfalse; fi",
    ] {
        assert_eq!(find_join(lines), Some(0), "{lines}");
    }
    for lines in [
        "pytest\n-q\ntests/a.py",
        "make &&\npytest\n| tail\n|| exit 1",
        "cargo\ntest\n--all",
        "npm run\ntest",
        "ruff check\nsrc\ntest",
        "uv run --frozen\npytest",
        "timeout 5\nmake",
        "CI=1\nnpm test",
        "export A=1\nB=2 && make",
        "docker run image\npytest",
        "echo 'a\ngrep b'",
        "for f in a\nls; do\nls $f;\ndone",
        "shellcheck\n./a.sh\n./b.sh",
    ] {
        assert_eq!(find_join(lines), None, "{lines}");
    }
}
