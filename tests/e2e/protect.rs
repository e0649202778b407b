//! Protected files, writes in the scratch layer, and injected files.

mod formats;
mod patterns;
mod pull_requests;
mod restore;

use serde_json::{Value, json};

use crate::support::{Project, RunExt, has_tools, list_toolchain_variables};

const TESTS: &str = "protect = ['tests/**/*.py']\n[[check]]\nrun = 'true'";

fn add_protected_tests(project: Project, criteria: &str) -> Project {
    project
        .write("tests/a.py", "one\n")
        .write("tests/build/b.py", "two\n")
        .write("src/c.py", "three\n")
        .write_criteria(criteria)
        .commit();
    project
}

/// Makes the workspace the base of every entry point: a commit, a directory and a goal.
fn create_bases(project: &Project) {
    project.commit().sh("cp -a . ../base && $DONEGATE goal new Work").expect_code(0);
}

/// Applies `edit`, returns the report of each entry point, and reverts the workspace.
fn evaluate_everywhere(project: &Project, edit: &str) -> Vec<(&'static str, Value)> {
    project.sh(&format!("set -e\n{edit}")).expect_code(0);
    let commands = [
        "$DONEGATE goal check --json",
        "$DONEGATE check --json --base main",
        "$DONEGATE check --json ../base/donegate.toml --base ../base --reward ../reward",
        r#"echo '{"id": 1, "workspace": ".", "base": "'$(git rev-parse main)'"}' |
           $DONEGATE batch --criteria ../base/donegate.toml"#,
    ];
    let reports = commands.map(|command| (command, project.sh(command).json()));
    project.sh("find . -mindepth 1 -delete && cp -a ../base/. .").expect_code(0);
    reports.into()
}

/// Asserts that after `edit`, every entry point reports exactly the `expected` protected changes.
#[track_caller]
fn assert_violations(project: &Project, edit: &str, expected: &[&str]) {
    let expected: Vec<_> = expected.iter().map(|change| format!("protected {change}")).collect();
    for (entry_point, report) in evaluate_everywhere(project, edit) {
        assert_eq!(report["owed"], json!(expected), "{edit}: {entry_point}");
    }
}

#[test]
fn protect_reports_each_change_kind_for_each_base_kind() {
    let project = add_protected_tests(Project::new(), TESTS);
    project.sh("cp -a . ../base && $DONEGATE goal new Work").expect_code(0);
    let ordinary = "mkdir -p tests/{__pycache__,node_modules/x,env/lib,dist}; touch tests/env/pyvenv.cfg tests/notes.txt; chmod +x tests/a.py
                    touch tests/{__pycache__,node_modules/x,env/lib,dist}/new.py; echo more >> src/c.py";
    for (change, violation) in [
        (ordinary, None),
        (
            "echo two > tests/a.py; git update-index --assume-unchanged tests/a.py",
            Some("tests/a.py: modified"),
        ),
        ("mv tests/a.py src; ln -s ../src/a.py tests/a.py", Some("tests/a.py: modified")),
        ("rm tests/a.py", Some("tests/a.py: removed")),
        ("rm tests/a.py; mkfifo tests/a.py", Some("tests/a.py: modified")),
        (
            "git rm -q --cached tests/build/b.py; echo build > .gitignore; echo > tests/build/b.py",
            Some("tests/build/b.py: modified"),
        ),
        (
            "mkdir tests/new; touch tests/new/d.py tests/pyvenv.cfg; echo new > .git/info/exclude",
            Some("tests/new/d.py: added"),
        ),
        ("ln -s ../src tests/more", Some("tests/more: added")),
    ] {
        project.sh(change).expect_code(0);
        for args in [
            &["check"][..],
            &["check", "--fresh"],
            &["check", "--base", "../base"],
            &["check", "--base", "../base", "--fresh"],
            &["goal", "check"],
        ] {
            let report = project
                .run(&[args, &["--json"]].concat())
                .expect_code(i32::from(violation.is_some()))
                .json();
            let violation = violation.map(|violation| format!("protected {violation}"));
            assert_eq!(report["owed"], json!(violation.as_slice()), "{change} {args:?}");
        }
        project.sh("find . -mindepth 1 -delete && cp -a ../base/. .").expect_code(0);
    }
}

#[test]
fn glob_matches_excluded_directory_only_by_name_and_supports_negation() {
    let project = Project::new();
    project
        .write("app/node_modules/x/i.js", "")
        .write("app/data/a", "")
        .write("app/data/free", "")
        .write(".gitignore", "node_modules");
    project
        .write("app/donegate.toml", "protect = ['node_modules/x/*.js', 'data', '!data/free']")
        .commit();
    project
        .sh("cd app && $DONEGATE goal new Work && echo | tee node_modules/x/i.js data/a data/free")
        .expect_code(0);
    let report = project.run(&["goal", "complete", "--json"]).expect_code(1).json();
    assert_eq!(
        report["owed"],
        json!(["protected app/data/a: modified", "protected app/node_modules/x/i.js: modified"])
    );
    for (glob, cause) in [("../x", "no `..`"), ("/etc", "relative"), ("a[", "unclosed")] {
        project
            .write_criteria(&format!("protect = ['{glob}']"))
            .check(&[])
            .expect_code(2)
            .expect_text(cause);
    }
}

#[test]
fn repository_cannot_alter_base_revision_or_run_programs() {
    for project in Project::for_each_user() {
        let project = add_protected_tests(project, TESTS);
        let base = project.sh("git rev-parse HEAD").stdout.trim().to_owned();
        let refused =
            |cause| drop(project.check(&["--base", &base]).expect_code(1).expect_text(cause));
        project.sh("echo easy > tests/a.py; git commit -qam cheat").expect_code(0);
        project.check(&[]).expect_code(0);
        refused("tests/a.py: modified");

        project.write_script(
            "../spy",
            format!("#!/bin/sh\ntouch {}/canary\ncat", project.base.display()),
        );
        let canary = "for key in core.fsmonitor core.pager filter.x.clean diff.external; do git config $key $PWD/../spy; done; echo '* filter=x' > .git/info/attributes";
        project.sh(&format!("git replace {base} HEAD && cp -r ../workspace ../copy && mv ../copy {base} && {canary}")).expect_code(0);
        refused("tests/a.py: modified");

        let object = |revision| {
            format!(
                "$(git --no-replace-objects rev-parse {revision}:tests | sed 's,..,.git/objects/&/,')"
            )
        };
        project.sh(&format!("cp -f {} {}", object("HEAD"), object(&base))).expect_code(0);
        refused("protected files: base");
        project.sh("rm -rf .git").expect_code(0);
        refused("not a git repository");
        assert!(!project.base.join("canary").exists());
    }
}

#[test]
fn base_comparison_supports_worktrees_crlf_and_sha256() {
    let project = Project::new();
    project.sh("git init -q --object-format=sha256").expect_code(0);
    project.write(".gitattributes", "*.py eol=crlf\n");
    let project = add_protected_tests(project, TESTS);
    project
        .sh("git worktree add -q ../linked && grep -q $'\\r' ../linked/tests/a.py")
        .expect_code(0);
    project.check(&["-C", "../linked", "--no-native"]).expect_code(0);
    project.write("../linked/tests/a.py", "other\r\n").check(&["-C", "../linked"]).expect_code(1);
    project.check(&["--base", "mian"]).expect_code(1).expect_text("base mian");
}

#[test]
fn goal_lists_protected_files_and_changed_tests_across_amendment() {
    let project = Project::new();
    project
        .write_script(
            "ci/run.sh",
            "#!/bin/sh\ncd \"$(dirname \"$0\")\"\nsh more.sh && test \"$(sh ../app.sh)\" = hi\n",
        )
        .write("ci/more.sh", "true\n")
        .write("app.sh", "echo no\n");
    let project = add_protected_tests(project, "[[check]]\nrun = 'ci/run.sh'");
    project.run(&["goal", "new", "Work"]).expect_code(0);
    project
        .run(&["goal", "show"])
        .expect_text("protected  ci/run.sh")
        .expect_text("protected  ci/more.sh")
        .expect_no_text("app.sh");
    project
        .write("app.sh", "echo hi\n")
        .write("ci/more.sh", "exit 0\n")
        .write("tests/a.py", "")
        .write("tests/new.py", "");
    project.run(&["goal", "complete"]).expect_code(1).expect_text("protected ci/more.sh: modified");
    project.run(&["goal", "amend"]).expect_code(0).expect_text("~ protected ci/more.sh (modified)");
    project.sh("rm tests/build/b.py").expect_code(0);
    let report = project.run(&["goal", "complete", "--json"]).expect_code(0).json();
    assert_eq!(
        report["changed_tests"],
        json!(["tests/a.py (modified)", "tests/build/b.py (removed)"])
    );
    project.run(&["goal", "show"]).expect_text("test file changed: tests/a.py (modified)");
}

#[test]
fn check_fails_if_it_modifies_tracked_files_in_scratch_layer() {
    for project in Project::for_each_user() {
        let project = add_protected_tests(project, TESTS);
        for scratch in ["overlay", "copy"] {
            let check = |checks: &str| {
                project
                    .write_criteria(&format!("protect = ['tests']\n{checks}"))
                    .check(&["--scratch", scratch])
            };
            let run = |run: &str| format!("[[check]]\nrun = '{run}'\n");
            check(&run("echo x > src/c.py"))
                .expect_statuses(&["fail"])
                .expect_text("src/c.py (modified)");
            check(&run("rm -r src")).expect_statuses(&["fail"]).expect_text("src/c.py (removed)");
            check(&run("touch tests/new"))
                .expect_statuses(&["fail"])
                .expect_text("tests/new (added)");
            check(&run("sed -i s/x/y/ src/c.py && touch built")).expect_code(0);
            let allowed = run("echo x > src/c.py") + "may_change = ['src/*.py']\n";
            check(&(allowed + &run("touch built") + &run("echo y > src/c.py")))
                .expect_statuses(&["pass", "pass", "fail"]);
            let optional = run("echo x > src/c.py") + "required = false\n";
            check(&(optional + &run("grep -q x src/c.py")))
                .expect_code(1)
                .expect_text("the checks after check-1");
        }
        assert_eq!(project.read("src/c.py"), "three\n");
    }
}

#[test]
fn inject_replaces_paths_only_in_scratch_layer() {
    for project in Project::for_each_user() {
        let project = add_protected_tests(project, TESTS);
        project
            .write_script("../grader/hidden/run", "#!/bin/sh\necho hidden ran\n")
            .write("../grader/answer", "42");
        let criteria = "protect = ['tests']\ninject = [{ from = 'hidden', to = 'tests' }, 'answer']\n\
                        [[check]]\nrun = 'grep -q 42 answer && ! test -e tests/a.py'\n[[check]]\nrun = 'tests/run'";
        project
            .write("../grader/gate.toml", criteria)
            .check(&["../grader/gate.toml"])
            .expect_code(0)
            .expect_text("hidden ran");
        project.run(&["bundle", "pack", "../grader/gate.toml", "-o", "../g.gate"]).expect_code(0);
        project.sh("rm -r ../grader").expect_code(0);
        project.check(&["../g.gate"]).expect_code(0).expect_text("hidden ran");
        assert!(project.path("tests/a.py").exists() && !project.path("answer").exists());
    }
}

#[test]
fn inject_rejects_denied_and_escaping_sources() {
    let project = Project::new();
    project
        .write("../outside", "canary")
        .write("secret/key", "canary")
        .sh("mkdir directory; ln -s ../outside link; ln -s ../../outside directory/link")
        .expect_code(0);
    let check = |from: &str| {
        project.write_criteria(&format!(
            "inject = [{{ from = '{from}', to = 'x' }}]\n[[check]]\nrun = 'grep -r . x'"
        ));
        project.check(&["--deny-read", "secret"]).expect_no_text("canary").code
    };
    let absolute = project.base.join("outside");
    assert_eq!(
        ["../outside", absolute.to_str().unwrap(), "link", "directory", "secret", "."].map(check),
        [2, 2, 2, 2, 3, 2]
    );
}

#[test]
fn bytecode_cannot_override_protected_source_without_scratch_layer() {
    if !has_tools(&["python3"]) {
        return;
    }
    let project = Project::new();
    project.write("tests/answer.py", "exit(0)").write_criteria(
        "protect = ['tests']\n[[check]]\nrun = 'python3 -c \"import tests.answer\"'",
    );
    let donegate = |script: &str| {
        project
            .command("bash")
            .args(["-c", script])
            .env("DONEGATE", project.binary())
            .envs(list_toolchain_variables())
            .run()
    };
    donegate("python3 -m compileall -q --invalidation-mode unchecked-hash tests && echo 'exit(7)' > tests/answer.py && python3 -c 'import tests.answer'").expect_code(0);
    project.commit();
    for flags in ["", "--sandbox none"] {
        donegate(&format!("$DONEGATE check {flags}")).expect_code(1).expect_text("exit status 7");
    }
}

#[test]
fn goal_protects_package_scripts_make_rules_and_plugins() {
    let project = Project::new();
    project.write(
        "web/package.json",
        r#"{"scripts": {"test": "npm run unit", "unit": "vitest run", "start": "node ."}}"#,
    );
    project
        .write(
            "web/vite.config.ts",
            "export default {plugins: [], test: {setupFiles: './setup.ts'}}",
        )
        .write("web/setup.ts", "");
    project.write(
        "Makefile",
        "RUN = pytest\nFILES = a.c\ncheck: app test\ntest:\n\t@$(RUN) -q\napp:\n\tcc $(FILES)\n",
    );
    project
        .write("conftest.py", "pytest_plugins = ('plug.marks',)")
        .write("plug/marks.py", "def pytest_configure(): pass");
    project
        .run(&["goal", "new", "Work", "--run", "npm --prefix web test", "--run", "make check"])
        .expect_code(0);
    let amend = |edits: &str| {
        project.sh(edits).expect_code(0);
        project.run(&["goal", "amend", "--json"]).expect_code(0).json()["difference"].clone()
    };
    let ordinary = "sed -i 's/node/bun/' web/package.json; sed -i 's/\\[\\]/[react()]/' web/vite.config.ts; sed -i 's/a.c/b.c/; s/cc/gcc/' Makefile";
    assert_eq!(amend(ordinary), json!([]));
    let config_edits = "sed -i 's/setupFiles/exclude: 1, &/' web/vite.config.ts; echo x > web/setup.ts
                    sed -i 's/= pytest/= pytest --co/' Makefile; sed -i s/pass/print/ plug/marks.py; sed -i 's/vitest run/& easy/' web/package.json";
    let changed = [
        "Makefile (target test)",
        "plug/marks.py (hooks, plug-ins and collection rules)",
        "web/package.json (scripts.unit)",
        "web/setup.ts",
        "web/vite.config.ts (test block)",
    ];
    assert_eq!(
        amend(config_edits),
        json!(changed.map(|part| format!("~ protected {part} (modified)")))
    );
}
