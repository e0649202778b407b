//! Runs checks on the base's files, through the library.

use std::path::Path;

use donegate::{Base, Draft, Evaluator, Request};
use donegate_core::evaluate::BaseRun;
use serde_json::json;

use crate::support::Project;

/// The standard output of each conclusive check. `commands` get the ids `0`, `1` and so on.
fn run_base(project: &Project, commands: &[&str], run: BaseRun) -> Vec<String> {
    let checks = commands.iter().enumerate();
    let checks: Vec<_> =
        checks.map(|(id, run)| json!({"id": id.to_string(), "run": run})).collect();
    let gate = Draft::from_value("test", json!({"check": checks})).unwrap().freeze().unwrap();
    let mut request =
        Request { base: Base::Revision("HEAD".into()), ..Request::new(project.root.clone()) };
    request.capabilities.allow_write.push(project.root.clone());
    let mut evaluator = Evaluator::new(&project.state);
    let changes = evaluator.load_changes(&request).unwrap();
    let reports = evaluator.run_base(&gate, &request, &changes, run).unwrap();
    reports.into_iter().map(|report| report.stdout).collect()
}

fn create_changed_project() -> Project {
    let project = Project::new();
    project.write("src/code", "old code\n").write("tests/test", "old test\n");
    project.write(".gitignore", "deps").write("deps/library", "installed\n").commit();
    project.write("src/code", "new code\n").write("tests/test", "new test\n");
    project
}

#[test]
fn base_run_has_selected_base_files_and_installed_dependencies() {
    let project = create_changed_project();
    let commands = ["cat src/code tests/test deps/library", r#"cat "$DONEGATE_CHANGED_FILES""#];
    let is_test = |path: &Path| path.starts_with("tests");
    let is_code = |path: &Path| !is_test(path);
    let run = |is_from_base| {
        run_base(&project, &commands, BaseRun { is_from_base, ..BaseRun::default() })
    };
    assert_eq!(run(None), ["old code\nold test\ninstalled\n", ""]);
    assert_eq!(run(Some(&is_test)), ["new code\nold test\ninstalled\n", "src/code\n"]);
    assert_eq!(run(Some(&is_code)), ["old code\nnew test\ninstalled\n", "tests/test\n"]);
    let one_check = BaseRun { check_ids: Some(&["1".into()]), ..BaseRun::default() };
    assert_eq!(run_base(&project, &commands, one_check), [""]);
}

#[test]
fn base_run_restores_each_entry_kind_and_never_writes_to_the_workspace() {
    let project = Project::new();
    project.write_script("script", "").write("directory/file", "").write("file", "");
    project.sh("ln -s script link").expect_code(0);
    project.write("list.sh", "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort");
    let list = "sh list.sh";
    let expected = project.commit().sh(list).stdout;
    let change = "chmod -x script; rm -r directory file link; touch directory link
                  mkdir -p file new/package; touch file/inner new/package/module";
    project.sh(change).expect_code(0);
    let changed = project.sh(list).stdout;
    let commands = [list, "touch written"];
    assert_eq!(run_base(&project, &commands, BaseRun::default()), [&expected, ""]);
    assert_eq!(project.sh(list).stdout, changed);
}

#[test]
fn base_run_is_cached_until_one_of_its_files_changes() {
    let project = create_changed_project();
    let is_test = |path: &Path| path.starts_with("tests");
    let mixed = BaseRun { is_from_base: Some(&is_test), ..BaseRun::default() };
    let run_both =
        || [BaseRun::default(), mixed].map(|run| run_base(&project, &["mktemp -u"], run));
    let first = run_both();
    assert_eq!(run_both(), first);
    project.write("src/code", "newer code\n");
    let second = run_both();
    assert_eq!(second[0], first[0]);
    assert_ne!(second[1], first[1]);
}

#[test]
fn base_run_omits_a_check_that_did_not_exit() {
    let project = create_changed_project();
    let outputs = run_base(&project, &["kill -KILL $$", "cat src/code"], BaseRun::default());
    assert_eq!(outputs, ["old code\n"]);
}
