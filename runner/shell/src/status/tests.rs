use std::fs;
use std::process::Command;

use super::*;
use crate::compile::parse;

fn analyze(run: &str, output: OutputUsage) -> StatusWatch {
    StatusWatch::analyze(&parse(run).unwrap(), WatchOptions { output, ..Default::default() })
}

/// Asserts for each line of `scripts` that bash exits 0, that instrumenting changes neither output
/// nor status, and that there is a note exactly if `expects_note`. `⏎` stands for a line break.
fn assert_notes(scripts: &str, output: OutputUsage, expects_note: bool) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("f"), "one\ntwo\n").unwrap();
    fs::write(directory.path().join("fail.sh"), "echo usage; exit 2").unwrap();
    let notes = directory.path().join(".notes");
    let run_bash = |script: &str| {
        fs::write(&notes, "").unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).current_dir(&directory).env("DONEGATE_NOTES", &notes);
        bash.output().unwrap()
    };
    let mut errors = Vec::new();
    for run in scripts.trim().lines().map(|line| line.trim().replace('⏎', "\n")) {
        let watch = analyze(&run, output);
        let expected = run_bash(&run);
        let instrumented = watch.instrumented.as_deref().unwrap_or(&run);
        let actual = run_bash(instrumented);
        let note = fs::read_to_string(&notes).unwrap();
        let reason = note.lines().next().map(|line| watch.describe_note(line).unwrap());
        // A message about a signal has a process id.
        let is_same = (actual.status, &actual.stdout) == (expected.status, &expected.stdout)
            && (actual.stderr == expected.stderr || run.contains("kill"));
        if !is_same || !expected.status.success() || reason.is_some() != expects_note {
            errors.push(format!("{run}\n  note: {reason:?}\n  {expected:?}\n  {actual:?}"));
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn untested_failure_is_noted() {
    let scripts = r#"
        sh fail.sh; true
        grep é f # comment⏎echo $LINENO
        for x in three one; do grep -q $x f; done
        printf 'three\none\n' | while read -r x; do grep -q $x f; done
        printf 'three\n' | while read -r x; do grep -q $x f || exit 1; done; true
        for ((i = 0; i < 2; i++)); do [[ $i == 1 ]]; done
        (( 1 > 2 )); true
        cd missing; test -f f
        sh fail.sh 2>&1 | tail -1
        sh fail.sh | tee /dev/null | sed s/a/b/ | grep -v warning
        sh fail.sh | tail || exit 1
        sh fail.sh | tail; test $? -eq 0
        if sh fail.sh | tail; then true; else exit 1; fi
        sh fail.sh && echo ok; true
        test -f missing && test -f f; true
        grep -q three f && echo PASS⏎grep -q one f && echo PASS
        sh fail.sh; echo "status $?"
        ! grep -q one f; true
        ! { true; grep -q one f; }; true
        ! [[ -f f ]]; true
        (sh fail.sh || exit 3); true
        (set -e; false; true); true
        check() { sh fail.sh; true; }; check
        check() { grep -q three f; }; check; true
        check() { return 1; }; check; true
        check() { exit 1; }; (check); true
        case x in x) false; true;; esac
        bash -c 'sh fail.sh; echo "it'"'"'s done"'
        timeout 5 sh -ec "sh fail.sh | tail"
        echo "$(sh fail.sh)"
        x=$(sh fail.sh); true
        echo "$((false; true); echo $((1 + (2))))"
        export x=`sh fail.sh`
        echo "${unset:-$(sh fail.sh)}" $(( $(false; echo 1) + 1 ))
        [[ -n $(sh fail.sh) ]]
        for x in $(sh fail.sh); do true; done
        cat <<< "$(sh fail.sh)"
        diff <(sh fail.sh) <(sh fail.sh)
        while read -r x; do true; done < <(sh fail.sh)
        while read -r x; do true; done < missing; true
        echo text > missing/file; true
        sh fail.sh & wait
        sh fail.sh <<EOF⏎body⏎EOF⏎true
        set -x; A=1 2>/dev/null sh fail.sh; true
        trap 'echo trapped' ERR; sh fail.sh; true
        ! sh fail.sh | grep -q absent
        ! make -s missing 2>&1 | grep -q warning
        out=$(make -s missing 2>&1); echo "$out" | tail -1
        pytest() { echo '1 failed, 1 passed'; return 1; }; pytest | grep -q passed
        echo x | xargs sh -c 'false; true'
        find f -exec bash -c 'test -d "$1"; true' _ {} \;
        exec "$BASH" -c 'false; true'
        set -E; trap 'echo $BASH_COMMAND' ERR; sh fail.sh; true
        f() { false; true; }; export -f f; bash -c f
    "#;
    assert_notes(scripts, OutputUsage::Unread, true);
}

#[test]
fn error_read_as_absence_is_noted() {
    let scripts = r#"
        ! grep x missing
        ! grep \⏎  x missing
        ! no-such-program; echo $? | grep 0
        ! LC_ALL=C 2>/dev/null /usr/bin/env grep x missing >&2 && echo yes
        ! grep x missing | grep -v y
        ! sh -c 'kill -9 $$'
        ! sh missing.sh
        ! grep x missing || exit 1
        ! git grep -n x
        ! find missing | xargs grep x
        ! cd missing
        ! test 1 -eq x
        n=missing; ! grep x < f && ! grep x < "$n"
        ! grep one f > missing/file
        set -eu; ! grep '[' <<EOF⏎body⏎EOF⏎echo after
        if grep -q x missing; then exit 1; fi
        if ! (cd . && grep x missing); then echo no; fi
        while grep -q x missing; do exit 1; done
        grep -q x missing && exit 1 || exit 0
        grep -q x missing && exit 1; true
        grep -q x missing || exit 0; exit 1
        for x in missing; do grep -q x $x || continue; exit 1; done
        grep -q x missing; test $? -ne 0
        grep -q x missing 2>/dev/null; status=$?; test $status -ne 0
        status=0; no-such-program || status=$?; test $status != 0
        no-such-program 2>&1 | grep -q no-such
        ! awk 'END { exit 1 }' missing
        test -z "$(find missing -exec grep -l x {} +)"
        test -z "$(no-such-program -l .)"
        test -z "$(no-such-program -l . || true)"
        test -z "$(grep -r x missing 2>/dev/null || true)"
        test -z "$(grep -r x "${PWD%/}/missing")"
        test "$(grep -r x missing | wc -l)" -eq 0
        test "$(grep -c x missing || echo 0)" -eq 0
        test "$(ls missing | wc -l)" -eq 0
        grep x missing | wc -l | grep -qx 0
        x=$(echo é && ! grep x missing)
        x=$(! grep x missing) true
        sh -c '! grep "a b" missing'
    "#;
    assert_notes(scripts, OutputUsage::Unread, true);
    assert_notes("grep x missing || true", OutputUsage::ExpectedAbsent, true);
    assert_notes("grep -q x missing || echo clean", OutputUsage::Expected, true);
}

#[test]
fn handled_status_is_not_noted() {
    let scripts = r#"
        ! grep -q three f
        ! ls missing
        ! git show HEAD:missing
        if no-such-program --version; then exit 1; fi
        grep -q x missing; test $? -eq 2
        log() { [ -n "$UNSET" ] && echo "$@"; }; log start; true
        test -z "$(find f -exec grep -l three {} +)"
        test -z "$(bash -c 'grep three f')"
        sh fail.sh > output; grep -q usage output
        pytest() { echo '1 failed'; return 1; }; pytest | grep -q '1 failed'
        ! (exit 3)
        ! yes | grep -qm1 y | grep n
        sh fail.sh | grep -q usage
        cat missing 2>&1 | grep -q missing
        ! sh fail.sh 2>&1 | grep -q Traceback
        sh fail.sh; test $? -eq 2
        no-such-program; status=$?; test $status = 127
        sh fail.sh⏎if [ $? -ne 2 ]; then exit 1; fi
        sh fail.sh | tail; test "${PIPESTATUS[0]}" = 2
        set -o pipefail; sh fail.sh | tail || status=$?; test $status = 2
        rm missing || true; true
        no-such-program || : ; true
        (sh fail.sh; false) || true
        no-such-program --version || sh -c true
        grep -q x missing || grep -q one f
        if sh fail.sh; then exit 1; fi; true
        if command -v no-such-program; then exit 1; fi
        sh -c 'if command -v no-such-program; then exit 1; fi'
        sh fail.sh && exit 1; true
        sh fail.sh && found=1; test -z "$found"
        [ -n "$UNSET" ] && echo debug; true
        [ -f missing ] && . ./missing; true
        [ -d missing ] && rm -r missing; true
        command -v no-such-program && no-such-program; true
        yes | head -1 | grep -q y
        seq 100000 | head -1
        grep -c three f; true
        test "$(grep -c three f)" -eq 0
        n=$(grep three f | wc -l); test $n = 0
        test -z "$(grep three f)"
        test -z "$(ls *.tmp 2>/dev/null)"
        test -z "$(echo f | xargs grep three)"
        test -n "$(diff f fail.sh)"
        grep three f > found; test ! -s found
        for x in $(grep -l three f); do exit 1; done
        out=$(sh fail.sh 2>&1); echo "$out" | grep -q usage
        out=$(sh fail.sh) || test $? = 2
        v=$(cat missing 2>/dev/null || echo 0); test $v = 0
        count() { grep -c three f; }; test "$(count)" = 0
        has() { grep -q "$1" f; }; if has three; then exit 1; fi; ! has four
        i=0; ((i++)); let j=0; test $i = 1
        printf one | { read -r x; test $x = one; }
        until grep -q ready late; do echo ready > late; done; rm late
        for i in 1 2; do grep -q ready log && break; echo ready > log; done; rm log
        sleep 5 & pid=$!; kill $pid; wait $pid; true
        ! bash -ec 'false; true'
        mkdir -p a/b; test "$_" = a/b
        set -e; f() { true; }; f; { (true) }; true
    "#;
    assert_notes(scripts, OutputUsage::Unread, false);
    assert_notes("grep three f; grep three f | sort", OutputUsage::ExpectedAbsent, false);
    assert_notes("grep three f | wc -l\nsh fail.sh; echo $?", OutputUsage::Expected, false);
}

#[test]
fn command_that_decides_the_last_status_is_not_instrumented() {
    for run in ["pytest -q", "cd app && make && ./test", "echo start; grep -q x f"] {
        assert_eq!(analyze(run, OutputUsage::Unread).instrumented, None, "{run}");
    }
}

#[test]
fn command_that_cannot_be_instrumented_is_listed() {
    for run in [
        r#"eval "$CHECKS""#,
        r#"bash -c "cd $DIRECTORY; make""#,
        "env -i sh -c 'make; true'",
        "make & sleep 1",
        "echo 'make; true' | bash -e",
        "cat <<EOF\n$(make)\nEOF",
        r"echo `echo \`make\``",
        &"grep -q x f; ".repeat(5000),
    ] {
        assert_eq!(analyze(run, OutputUsage::Unread).unwatched.len(), 1, "{run:.80}");
    }
}
