//! `DONEGATE_BASE`, `DONEGATE_CHANGED_FILES` and `DONEGATE_DIFF`.

use super::get_stdout;
use crate::sandbox::wat;
use crate::support::Project;

const PRINT_CHANGES: &str = r#"cat "$DONEGATE_CHANGED_FILES" "$DONEGATE_BASE/edited""#;

#[test]
fn variables_are_the_same_for_each_base_kind_route_and_sandbox() {
    for project in Project::for_each_user() {
        let criteria = format!(
            "[[check]]\nrun = '{PRINT_CHANGES}'\n[[check]]\nrun = 'sh ci/print.sh'\n\
             [[check]]\nrun = 'grep -c ^[+-][a-z] \"$DONEGATE_DIFF\"'"
        );
        project.write_criteria(&criteria).write("ci/print.sh", PRINT_CHANGES);
        project.write("edited", "old\n").write("removed", "").write(".gitignore", "*.log");
        project.commit().sh("cp -a . ../base && $DONEGATE goal new Work").expect_code(0);
        project.sh("echo new > edited; rm removed; touch added ignored.log").expect_code(0);
        for arguments in [
            &["check"][..],
            &["check", "--sandbox", "none"],
            &["check", "--base", "../base"],
            &["goal", "check"],
        ] {
            let run = project.run(&[arguments, &["--json"]].concat()).expect_code(0);
            assert_eq!(run.json()["checks"][0]["engine"], "compiled");
            assert_eq!(run.json()["checks"][1]["engine"], "wrapped");
            let expected = "added\nedited\nremoved\nold\n";
            assert_eq!([0, 1, 2].map(|index| get_stdout(&run, index)), [expected, expected, "2\n"]);
        }
    }
}

#[test]
fn diff_equals_that_of_git() {
    let project = Project::new();
    let setup = r"seq 40 > long; printf a > unterminated; printf '\0a' > binary; printf 'caf\xe9\n' > latin
                  echo a | tee removed mode 'with space' retyped; ln -s a link";
    project.sh(setup).expect_code(0);
    let change = r"sed -i '5d;30s/$/x/' long; printf b > unterminated; printf '\0b' > binary; echo b >> latin
                   rm removed; chmod +x mode; echo b | tee 'with space' $'new\nline'; touch empty
                   ln -sf b link; ln -sf b retyped; git add -N .";
    project.commit().sh(change).expect_code(0);
    let expected = project.sh("git diff --no-renames HEAD | grep -av '^index '").stdout;
    let run = project.check(&["--run", r#"cat "$DONEGATE_DIFF""#]).expect_code(0);
    assert_eq!(get_stdout(&run, 0), expected);
}

#[test]
fn base_directory_is_read_only() {
    let project = Project::new();
    project.write("file", "old\n").commit();
    project.check(&["--run", r#"touch "$DONEGATE_BASE/file""#]).expect_code(1);
}

#[test]
fn variables_are_set_only_if_a_check_or_its_script_names_them() {
    let project = Project::new();
    project.write("plain.sh", "env\n").write("policy.sh", "env # DONEGATE_DIFF\n").commit();
    project.check(&["--run", "sh plain.sh"]).expect_code(0).expect_no_text("DONEGATE_DIFF");
    let run = project.check(&["--run", "sh ./policy.sh"]).expect_code(0);
    run.expect_text("DONEGATE_DIFF=").expect_no_text("DONEGATE_BASE=");
}

#[test]
fn check_that_names_a_variable_cannot_pass_without_a_base() {
    let project = Project::new();
    let arguments = ["--run", "cat $DONEGATE_CHANGED_FILES", "--run", "test -d ."];
    project.check(&arguments).expect_code(1).expect_text("not a git repository");
    project.write("file", "").commit().check(&arguments).expect_code(0);
    let run = project.check(&[&arguments[..], &["--reward", "../reward"]].concat());
    run.expect_code(3).expect_text("the rollout has no base");
}

#[test]
fn variables_omit_denied_paths_even_if_they_were_removed() {
    let project = Project::new();
    project.write("a.key", "canary\n").write("deep/b.key", "canary\n").write("file", "visible\n");
    project.commit().sh("echo edited >> a.key; rm -r deep; echo edited >> file").expect_code(0);
    let print = r#"grep -r . "$DONEGATE_BASE" "$DONEGATE_DIFF" "$DONEGATE_CHANGED_FILES""#;
    let check = |flags: &[&str]| project.check(&[&["--run", print], flags].concat());
    check(&[]).expect_code(0).expect_text("b.key:canary");
    let run = check(&["--deny-read", "**/*.key"]).expect_code(0).expect_text("visible");
    run.expect_no_text("canary").expect_no_text("a.key");
    check(&["--deny-read", ".git"]).expect_code(1).expect_text("denied").expect_no_text("canary");
}

#[test]
fn module_receives_variable_that_it_names_and_can_open_the_base() {
    let project = Project::new();
    project.write_module("environment.wasm", &wat::build_print_environment_module());
    project.write_module("read.wasm", &wat::build_read_module("base/removed"));
    project.write_criteria(
        "[[check]]\nmodule = 'environment.wasm'\nargs = ['DONEGATE_BASE']\n[[check]]\nmodule = 'read.wasm'",
    );
    project.write("removed", "").commit().sh("rm removed").expect_code(0);
    let run = project.check(&[]).expect_code(0);
    assert!(get_stdout(&run, 0).contains("DONEGATE_BASE=/"));
}

#[test]
fn variables_do_not_disclose_an_unrelated_repository_through_alternates() {
    let project = Project::new();
    project.write("secret", "canary\n").commit();
    let tree = project.sh("git rev-parse HEAD^{tree}").stdout;
    let borrow = "mv .git ../other && rm secret && git init -q && echo $PWD/../other/objects > .git/objects/info/alternates";
    project.sh(borrow).expect_code(0);
    let run = project.check(&["--base", tree.trim(), "--run", r#"cat "$DONEGATE_DIFF""#]);
    run.expect_code(1).expect_text("denied").expect_no_text("canary");
}
