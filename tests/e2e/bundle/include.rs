//! `[[include]]`, `bundle update` and `check --require`.

use serde_json::json;

use super::registry::{MockServer, Registry};
use super::{CRITERIA, pack, write_passing_files};
use crate::support::{Project, Run, RunExt, has_tools};

fn create_project_with_bundle() -> (Project, String) {
    let project = Project::new();
    write_passing_files(&project);
    let digest = pack(&project, CRITERIA, "team.gate");
    (project, digest)
}

fn list_check_ids(run: &Run) -> Vec<String> {
    let checks = run.json()["checks"].take();
    checks
        .as_array()
        .unwrap()
        .iter()
        .map(|check| check["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn included_checks_come_first_under_a_prefix() {
    let (project, _) = create_project_with_bundle();
    project.write_criteria(
        r#"check = [{ run = 'test -z "${DONEGATE_BUNDLE-}${DONEGATE_PARAM_FILE-}"' }]
        include = [{ ref = "team.gate" }, { ref = "team.gate", prefix = "again", params.file = "LICENSE" }]"#,
    );
    let run = project.check(&[]).expect_statuses(&["pass", "pass", "pass", "fail", "pass"]);
    assert_eq!(
        list_check_ids(&run),
        ["team/words", "team/file", "again/words", "again/file", "check-1"]
    );
}

#[test]
fn parameter_is_not_evaluated_by_the_shell() {
    let project = Project::new();
    let criteria = r#"bundle.params.text = {}
        check = [{ run = 'echo "$DONEGATE_PARAM_TEXT"' }, { run = 'env echo "$DONEGATE_PARAM_TEXT"' }]"#;
    pack(&project, criteria, "echo.gate");
    let text = "\"; touch ran; '$(touch ran)' `touch ran` $HOME * é\nnext";
    let criteria = json!({"include": [{"ref": "echo.gate", "params": {"text": text}}]});
    project.write("donegate.json", criteria.to_string());
    let report = project.check(&["--allow-write", "."]).expect_code(0).json();
    for check in report["checks"].as_array().unwrap() {
        assert_eq!(check["stdout"], format!("{text}\n"));
    }
    assert!(!project.path("ran").exists());
    project.check(&["echo.gate"]).expect_code(2).expect_text("--param text=VALUE");
}

#[test]
fn skipped_check_is_reported_with_its_reason() {
    let (project, _) = create_project_with_bundle();
    project.write("src/old.txt", "FORBIDDEN\n");
    project.write_criteria("include = [{ ref = 'team.gate', skip.words = 'old code, until May' }]");
    project.run(&["check"]).expect_code(0).expect_text("skipped team/words: old code, until May");
    let skipped = json!([{"id": "team/words", "reason": "old code, until May"}]);
    assert_eq!(project.check(&[]).json()["bundles"][0]["skipped"], skipped);
}

#[test]
fn invalid_include_is_rejected_with_its_location() {
    let (project, _) = create_project_with_bundle();
    let registry = MockServer::start(|_, _| (404, String::new(), Vec::new()));
    let zeros = format!("sha256:{}", "0".repeat(64));
    for (rest, cause) in [
        ("skip.word = 'why'", "did you mean `words`?"),
        ("skip.words = ' '", "give a reason"),
        ("skip = { words = 'a', file = 'b' }", "every required check is skipped"),
        ("params.fiel = 'a'", "did you mean `file`?"),
        ("params.file = 3.10", "put it in quotes"),
        (&format!("digest = '{zeros}'"), "not the pinned"),
        ("digest = 'abc'", "is not a digest"),
        ("[[include]]\nref = 'team.gate'", "[duplicate_id]"),
        (
            &format!("[[include]]\nref = '127.0.0.1:{}/team:v1'", registry.port),
            "donegate bundle update",
        ),
    ] {
        project.write_criteria(&format!("[[include]]\nref = 'team.gate'\n{rest}"));
        project.check(&[]).expect_code(2).expect_text("donegate.toml:").expect_text(cause);
    }
    project.write_criteria("[[include]]\nref = 'team.gate'\n[[check]]\nrun = 'if'");
    project.check(&[]).expect_code(2).expect_text("donegate.toml:4:");
    assert_eq!(registry.requests(), "");
}

#[test]
fn included_bundle_uses_its_own_modules_outputs_and_includes() {
    let (project, inner) = create_project_with_bundle();
    let exits = |code| {
        format!(
            r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
               (memory (export "memory") 1) (func (export "_start") (call $exit (i32.const {code}))))"#
        )
    };
    project.sh("mv team.gate ../source").expect_code(0);
    project.write_module("../source/a.wasm", &exits(1)).write_module("a.wasm", &exits(0));
    let outer = "bundle.name = 'outer'\noutputs = ['NOTES']\ninclude = [{ ref = 'team.gate' }]\ncheck = [{ module = '$DONEGATE_BUNDLE/a.wasm' }]";
    pack(&project, outer, "outer.gate");
    project.sh("rm -r ../source").expect_code(0);

    project.write_criteria("include = [{ ref = 'outer.gate' }]\ncheck = [{ module = 'a.wasm' }]");
    let run =
        project.check(&["--require", &inner]).expect_statuses(&["pass", "pass", "fail", "pass"]);
    assert_eq!(
        list_check_ids(&run),
        ["outer/team/words", "outer/team/file", "outer/check-1", "check-1"]
    );
    run.expect_text("output NOTES: missing");
}

#[test]
fn update_changes_only_the_pin() {
    let (project, digest) = create_project_with_bundle();
    let old = format!("sha256:{}", "0".repeat(64));
    for (name, before, after) in [
        (
            "a.toml",
            "# top\n[[include]]\nref = 'team.gate' # why\n\n[[check]]\nrun = 'true'\n",
            "# top\n[[include]]\nref = 'team.gate' # why\ndigest = \"NEW\"\n\n[[check]]\nrun = 'true'\n",
        ),
        (
            "b.toml",
            "\u{feff}[[include]]\r\ndigest = \"OLD\"  # pin\r\nref = 'team.gate'\r\n",
            "\u{feff}[[include]]\r\ndigest = \"NEW\"  # pin\r\nref = 'team.gate'\r\n",
        ),
        (
            "c.json",
            "{\n  \"include\": [\n    {\n      \"ref\": \"team.gate\"\n    }\n  ]\n}\n",
            "{\n  \"include\": [\n    {\n      \"ref\": \"team.gate\",\n      \"digest\": \"NEW\"\n    }\n  ]\n}\n",
        ),
        (
            "d.yaml",
            "include:\n  - ref: team.gate # why\n    digest: OLD\n",
            "include:\n  - ref: team.gate # why\n    digest: NEW\n",
        ),
    ] {
        project
            .write(name, before.replace("OLD", &old))
            .run(&["bundle", "update", name])
            .expect_code(0);
        assert_eq!(project.read(name), after.replace("NEW", &digest));
        project.run(&["bundle", "update", name]).expect_text("still");
        project.check(&[name]).expect_code(0);
    }
}

#[test]
fn require_compares_published_digests() {
    if !has_tools(&["docker-registry"]) {
        return;
    }
    let (author, first) = create_project_with_bundle();
    let registry = Registry::open(&author);
    let (repository, tag) =
        (registry.format_reference("team"), registry.format_reference("team:stable"));
    author.run(&["bundle", "push", "team.gate", &tag]).expect_code(0);

    let project = Project::unprivileged();
    write_passing_files(&project);
    project.write_criteria("check = [{ run = 'true' }]");
    for required in [&repository, &tag, &first] {
        project.check(&["--require", required]).expect_code(2).expect_text("is not included");
    }
    project.write_criteria(&format!("[[include]]\nref = '{tag}'"));
    project.run(&["bundle", "update"]).expect_code(0).expect_text(&first);
    project
        .check(&["--require", &tag, "--require", &repository, "--require", &first])
        .expect_code(0);

    // After the tag moves, the pin stays valid unless the tag is required.
    let second = pack(&author, &CRITERIA.replace("README.md", "LICENSE"), "team.gate");
    author.run(&["bundle", "push", "team.gate", &tag]).expect_code(0);
    project.check(&["--require", &repository]).expect_code(0);
    project.check(&["--require", &tag]).expect_code(2);
    project.check(&[]).expect_code(0);
    project.run(&["bundle", "update"]).expect_text(&format!("{first} -> {second}"));
    project.check(&["--require", &tag]).expect_statuses(&["pass", "fail"]);

    // A lenient bundle that is already cached cannot pass for the required one by its name.
    let lenient = pack(&project, "check = [{ run = 'true' }]", "lenient.gate");
    project.check(&["lenient.gate"]).expect_code(0);
    project.write_criteria(&format!("[[include]]\nref = '{tag}@{lenient}'"));
    project.check(&["--require", &tag]).expect_code(2);
    project.check(&["--require", &repository]).expect_code(2);
}

#[test]
fn batch_never_contacts_a_registry() {
    let (project, digest) = create_project_with_bundle();
    let registry = MockServer::start(|_, _| (404, String::new(), Vec::new()));
    let include =
        json!([{"ref": format!("127.0.0.1:{}/team:v1", registry.port), "digest": digest}]);
    let job = json!({"id": 1, "workspace": project.root, "criteria": {"include": include}});
    let batch = || project.donegate(&["batch"]).run_with_input(format!("{job}\n"));
    assert_eq!(batch().expect_text("donegate bundle pull").json()["verdict"], "error");
    project.run(&["bundle", "verify", "team.gate"]).expect_code(0);
    assert_eq!(batch().json()["verdict"], "complete");
    assert_eq!(registry.requests(), "");
}
