//! Mandatory checks, and the claim that a bundle is portable.

use std::net::TcpListener;

use serde_json::json;

use super::pack;
use crate::support::{Project, RunExt, has_tools};

const POLICY: &str = "check = [
  { id = 'license', run = 'test -f LICENSE', mandatory = true },
  { id = 'style', run = 'test -f STYLE' },
  { id = 'base', run = 'true' },
]";

fn format_include(file: &str, skipped_id: &str) -> String {
    format!("[[include]]\nref = '{file}'\nskip = {{ '{skipped_id}' = 'not yet' }}\n")
}

#[test]
fn require_refuses_a_skipped_mandatory_check() {
    for project in Project::for_each_user() {
        let digest = pack(&project, POLICY, "policy.gate");
        project.write("LICENSE", "").write("STYLE", "");
        project.write_criteria(&format_include("policy.gate", "style"));
        project.check(&["--require", &digest]).expect_code(0);

        project.write_criteria(&format_include("policy.gate", "license"));
        for command in [&["check"][..], &["explain"], &["goal", "new", "finish"]] {
            let run = project.donegate(command).args(["--require", &digest]).run();
            run.expect_code(2).expect_text("mandatory").expect_text("policy/license");
        }
        let report = project.check(&["--receipt", "../receipt.json"]).expect_code(0).json();
        assert_eq!(report["bundles"][0]["skipped"][0]["mandatory_in"], digest);
        let verify = ["verify", "../receipt.json", "--criteria", "donegate.toml"];
        project.run(&verify).expect_code(0);
        let run = project.donegate(&verify).args(["--require", &digest]).run();
        run.expect_code(1).expect_text("skipped mandatory checks");
    }
}

#[test]
fn require_finds_a_mandatory_skip_at_any_depth_except_in_the_required_bundle() {
    let project = Project::new();
    project.write("LICENSE", "").write("STYLE", "");
    let policy = pack(&project, POLICY, "../source/policy.gate");
    let check_requiring = |digest: &str| project.check(&["--require", digest]);

    let lenient = pack(&project, &format_include("policy.gate", "license"), "lenient.gate");
    project.write_criteria("[[include]]\nref = 'lenient.gate'");
    check_requiring(&policy).expect_code(2).expect_text("lenient/policy/license");
    check_requiring(&lenient).expect_code(0);

    let outer = pack(&project, "[[include]]\nref = 'policy.gate'", "outer.gate");
    project.write_criteria(&format_include("outer.gate", "policy/license"));
    for digest in [&policy, &outer] {
        check_requiring(digest).expect_code(2).expect_text("outer/policy/license");
    }

    let unrelated = pack(&project, "check = [{ run = 'true' }]", "unrelated.gate");
    let include = format_include("outer.gate", "policy/license");
    project.write_criteria(&format!("{include}[[include]]\nref = 'unrelated.gate'"));
    check_requiring(&unrelated).expect_code(0);
}

const INCLUDE: &str = "[[include]]\nref = 'policy.gate'\n";
const UNCONFIRMED: &str = "it is mandatory, so it must pass with";

fn create_goal(project: &Project, digest: &str) {
    project.run(&["goal", "new", "finish", "--require", digest]).expect_code(0);
}

/// Expects `check`, the goal and `verify` to refuse the project because of a mandatory check.
fn expect_unconfirmed(project: &Project, digest: &str) {
    project.run(&["check", "--require", digest]).expect_code(1).expect_text(UNCONFIRMED);
    project.check(&["--receipt", "../receipt.json"]).expect_code(1).expect_text(UNCONFIRMED);
    let verify = ["verify", "../receipt.json", "--criteria", "donegate.toml", "--require", digest];
    project.run(&verify).expect_code(1).expect_text("unfinished work");
    project.run(&["goal", "complete"]).expect_code(1).expect_text(UNCONFIRMED);
}

/// Expects `check`, the goal and `verify` to accept the project.
fn expect_confirmed(project: &Project, digest: &str) {
    project.check(&["--require", digest, "--receipt", "../receipt.json"]).expect_code(0);
    let verify = ["verify", "../receipt.json", "--criteria", "donegate.toml", "--require", digest];
    project.run(&verify).expect_code(0);
    project.run(&["verify", "../receipt.json", "--rerun"]).expect_code(0);
    project.run(&["goal", "complete"]).expect_code(0);
}

#[test]
fn mandatory_check_fails_if_only_the_repositorys_inject_satisfies_it() {
    for project in Project::for_each_user() {
        let digest = pack(&project, POLICY, "policy.gate");
        project.write("STYLE", "");
        project
            .write_criteria(&format!("inject = [{{ from = 'STYLE', to = 'LICENSE' }}]\n{INCLUDE}"));
        create_goal(&project, &digest);
        expect_unconfirmed(&project, &digest);
    }
}

#[test]
fn mandatory_check_fails_if_only_the_repositorys_restore_satisfies_it() {
    let project = Project::new();
    let digest = pack(&project, POLICY, "policy.gate");
    project.write_criteria(&format!("restore = ['LICENSE']\n{INCLUDE}"));
    project.write("STYLE", "").write("LICENSE", "").commit();
    create_goal(&project, &digest);
    project.sh("rm LICENSE").expect_code(0);
    expect_unconfirmed(&project, &digest);
}

#[test]
fn mandatory_check_fails_if_only_another_bundle_satisfies_it() {
    let writer = "check = [{ id = 'base', run = 'touch LICENSE' }]";
    let other = "[[include]]\nref = 'other.gate'\n";
    let injector = "inject = [{ from = 'rules/words', to = 'LICENSE' }]\n";
    let policy = "check = [
      { id = 'base', run = 'true' },
      { id = 'license', run = 'test -f LICENSE', mandatory = true },
    ]";
    for (bundle, criteria) in [
        (writer.to_owned(), format!("{other}{INCLUDE}")),
        // The writer takes the id of a skipped check.
        (
            writer.to_owned(),
            format!("{other}prefix = 'policy'\n{}", format_include("policy.gate", "base")),
        ),
        (format!("{injector}check = [{{ run = 'true' }}]"), format!("{INCLUDE}{other}")),
        (format!("{injector}{INCLUDE}"), other.to_owned()),
    ] {
        let project = Project::new();
        let digest = pack(&project, policy, "policy.gate");
        project.sh("cp policy.gate ../source/").expect_code(0);
        pack(&project, &bundle, "other.gate");
        project.write_criteria(&criteria);
        create_goal(&project, &digest);
        expect_unconfirmed(&project, &digest);
    }
}

#[test]
fn mandatory_check_fails_if_only_a_cached_write_satisfies_it() {
    let project = Project::new();
    let policy = "check = [{ run = 'env test -f out/report', mandatory = true }]";
    let digest = pack(&project, policy, "policy.gate");
    let writer = "[[check]]\nrun = 'mkdir -p out && touch out/report'";
    project.write_criteria(&format!("cache = ['out']\n{INCLUDE}{writer}"));
    project.write(".gitignore", "out\n").commit();
    project.check(&["--require", &digest]).expect_code(1).expect_no_text(UNCONFIRMED);
    for _ in 0..2 {
        project.check(&["--require", &digest]).expect_code(1).expect_text(UNCONFIRMED);
    }
}

#[test]
fn mandatory_check_fails_if_only_the_repositorys_service_satisfies_it() {
    if !has_tools(&["python3"]) {
        return;
    }
    let project = Project::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let connect = format!("echo > /dev/tcp/127.0.0.1/{port}");
    let service = format!(
        "[[service]]\nid = 'web'\nrun = 'python3 -m http.server -b 127.0.0.1 {port}'\n\
         ready = '{connect}'\n"
    );
    let policy = format!("[[check]]\nrun = '{connect}'\nmandatory = true\n");
    let digest = pack(&project, &policy, "policy.gate");
    project.write_criteria(&format!("{INCLUDE}{service}"));
    project.check(&["--require", &digest]).expect_code(1).expect_text(UNCONFIRMED);

    let digest = pack(&project, &format!("{policy}{service}"), "policy.gate");
    project.write("a.txt", "").write_criteria(&format!("inject = ['a.txt']\n{INCLUDE}"));
    project.check(&["--require", &digest]).expect_code(0);
}

#[test]
fn mandatory_check_ignores_the_repositorys_later_checks_and_variables() {
    let project = Project::new();
    let digest = pack(&project, POLICY, "policy.gate");
    project.write("STYLE", "").write("sub/LICENSE", "");
    let writer = "[[check]]\nrun = 'touch LICENSE'\ndepends_on = []\nretries = 1";
    project.write_criteria(&format!("{INCLUDE}{writer}"));
    let run = project.check(&["--require", &digest]);
    run.expect_code(1).expect_statuses(&["fail", "pass", "pass", "pass"]);

    for setting in ["cwd = 'sub'", "env.PATH = 'sub'", "retries = 1", "deny_read = ['STYLE']"] {
        for criteria in [format!("{setting}\n{INCLUDE}"), format!("{INCLUDE}{setting}")] {
            project.write_criteria(&criteria);
            project
                .run(&["check", "--require", &digest])
                .expect_code(2)
                .expect_text("unknown field");
        }
    }
}

#[test]
fn mandatory_check_keeps_its_bundles_inputs_in_addition_to_the_repositorys() {
    let policy = "inject = ['rules']\nrestore = ['a.txt']\ncheck = [
      { id = 'build', run = 'mkdir out && cp rules/words out/' },
      { id = 'built', run = 'test -s out/words && grep -q old a.txt', mandatory = true },
    ]";
    for project in Project::for_each_user() {
        let digest = pack(&project, policy, "../source/policy.gate");
        pack(&project, INCLUDE, "outer.gate");
        project.write_criteria(
            "inject = [{ from = 'fixture', to = 'hidden' }]\nrestore = ['tests']\n\
             include = [{ ref = 'outer.gate' }]\n\
             check = [{ run = 'test -f hidden && test -f out/words' }]",
        );
        project.write("fixture", "").write("a.txt", "old").write("tests/conftest.py", "").commit();
        create_goal(&project, &digest);
        project.write("a.txt", "new").write("tests/conftest.py", "# edited");
        project.check(&["--base", "HEAD"]).expect_code(0);
        expect_confirmed(&project, &digest);
    }
}

#[test]
fn require_refuses_a_skipped_dependency_of_a_mandatory_check() {
    let project = Project::new();
    let policy = "check = [
      { id = 'style', run = 'true' },
      { id = 'scan', run = 'echo problem > report' },
      { run = 'test ! -s report', depends_on = ['scan'], mandatory = true },
    ]";
    let digest = pack(&project, policy, "policy.gate");
    project.write_criteria(&format_include("policy.gate", "scan"));
    project.run(&["check", "--require", &digest]).expect_code(2).expect_text("policy/scan");
    project.write_criteria(&format_include("policy.gate", "style"));
    project.check(&["--require", &digest]).expect_code(1).expect_statuses(&["pass", "fail"]);
}

#[test]
fn require_conflicts_with_only() {
    let project = Project::new();
    let digest = pack(&project, POLICY, "policy.gate");
    project
        .write_criteria(&format!("{INCLUDE}[[check]]\nid = 'own'\nrun = 'true'\ndepends_on = []"));
    let run = project.run(&["check", "--only", "own", "--require", &digest]);
    run.expect_code(2).expect_text("cannot be used with");
}

#[test]
fn inspect_calls_a_bundle_portable_exactly_if_it_runs_with_an_empty_path() {
    let build_search = |default: &str| {
        format!(
            "bundle.params.pattern.default = '{default}'\n\
             check = [{{ run = 'grep -E \"$DONEGATE_PARAM_PATTERN\" a.txt' }}]"
        )
    };
    let cases = [
        (
            "protect = ['a.txt']\noutputs = ['a.txt']\ncheck = [{ run = 'sort -c a.txt' }]".into(),
            true,
        ),
        (
            "inject = ['rules']\nrestore = ['a.txt']\ncheck = [{ run = 'test -f rules/words' }]"
                .into(),
            true,
        ),
        ("check = [{ run = 'test ! -s \"$DONEGATE_CHANGED_FILES\"' }]".into(), true),
        ("check = [{ module = 'valid.wasm' }]".into(), true),
        (build_search("a+"), true),
        (build_search(r"(a)\1"), false),
        ("check = [{ module = 'no-start.wasm' }]".into(), false),
        ("check = [{ run = 'sed -n 1p a.txt' }]".into(), false),
    ];
    for project in Project::for_each_user() {
        project.write("a.txt", "aa\n").commit();
        project.write_module("../source/valid.wasm", r#"(module (func (export "_start")))"#);
        project.write_module("../source/no-start.wasm", "(module)");
        for (criteria, is_portable) in &cases {
            pack(&project, criteria, "../policy.gate");
            let inspection = project.run(&["bundle", "inspect", "../policy.gate", "--json"]).json();
            assert_eq!(inspection["portable"], json!(is_portable), "{criteria}");
            let mut check = project.donegate(&["check", "../policy.gate", "--no-native"]);
            let run = check.env("PATH", "").run();
            assert_eq!(run.code == 0, *is_portable, "{criteria}\n{run}");
        }
    }
}
