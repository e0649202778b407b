//! `donegate init` writes criteria that work at once.

mod detection;
mod hooks;
mod toolchains;

use crate::support::Project;

#[test]
fn init_adds_no_checks_to_unknown_project_and_overwrites_only_with_force() {
    let project = Project::new();
    project.run(&["init"]).expect_code(0).expect_text("no checks");
    project.check(&[]).expect_code(2).expect_text("nothing_required");
    project.write_criteria("# mine").run(&["init"]).expect_code(2).expect_text("--force");
    assert_eq!(project.read("donegate.toml"), "# mine");
    assert_ne!(project.run(&["init", "--force"]).expect_code(0).stdout, "");
    assert_ne!(project.read("donegate.toml"), "# mine");
}

#[test]
fn init_references_a_schema_file_that_matches_the_schema_command() {
    let project = Project::new();
    project.run(&["init"]).expect_code(0);
    let criteria = project.read("donegate.toml");
    let path = criteria.lines().next().unwrap().strip_prefix("#:schema ").unwrap();
    assert_eq!(project.read(path), project.run(&["schema"]).stdout);
}
