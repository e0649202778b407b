//! Checks for Deno, Ruby and PHP projects.

use donegate_core::support::paths::find_on_path;

use super::Context;
use super::directory::Directory;
use super::project::{Installation, Project};

pub(super) fn detect_deno_project(directory: Directory, context: Context) -> Option<Project> {
    const MANIFESTS: [&str; 2] = ["deno.json", "deno.jsonc"];
    // Next to a tested `package.json`, the file usually only configures publishing.
    let source = directory.find_first_file(&MANIFESTS).filter(|_| !context.is_tested)?;
    let manifest: serde_json::Value =
        jsonc_parser::parse_to_serde_value(&directory.read_text(source), &Default::default())
            .unwrap_or_default();
    let task = &manifest["tasks"]["test"];
    let is_test =
        |file: &str| file.rsplit_once('.').is_some_and(|(stem, _)| stem.ends_with("test"));
    let run = if !task.is_null() && !task.to_string().contains("--watch") {
        "deno task test"
    } else if directory.list_files().any(is_test) {
        "deno test --allow-all"
    } else {
        return None;
    };
    let mut project = Project::default();
    project.add_test_check(directory, "deno-test", run, source);
    project.add_nested_members(directory, &MANIFESTS);
    Some(project)
}

pub(super) fn detect_ruby_project(directory: Directory, _: Context) -> Option<Project> {
    let source = directory.find_first_file(&["Gemfile", "Rakefile", ".rspec"])?;
    let has_tests_in = |prefix: &str| {
        directory.list_files().any(|file| file.starts_with(prefix) && file.ends_with(".rb"))
    };
    // `bundle install` writes the lock file.
    let has_bundle = directory.has_file("Gemfile.lock") && find_on_path("bundle").is_some();
    let launcher = if has_bundle { "bundle exec " } else { "" };
    let (name, run) = if has_tests_in("spec/") {
        ("rspec", format!("{launcher}rspec"))
    } else if has_tests_in("test/") && directory.has_file("bin/rails") {
        ("rails-test", "bin/rails test".to_owned())
    } else if has_tests_in("test/") && directory.has_file("Rakefile") {
        ("rake-test", format!("{launcher}rake test"))
    } else {
        return None;
    };
    // Rails generates test files whose only test is a comment.
    let allows_no_tests = name == "rails-test"
        && !directory.contains_text(&["_test.rb"], &["  test ", "def test_", "  it ", "should "]);
    let mut project = Project::default();
    project.add_test_check(directory, name, run, source).allows_no_tests = allows_no_tests;
    Some(project)
}

pub(super) fn detect_php_project(directory: Directory, _: Context) -> Option<Project> {
    let source =
        directory.find_first_file(&["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"])?;
    let runner = directory.find_first_file(&["vendor/bin/pest", "vendor/bin/phpunit"]);
    let mut project = Project::default();
    project.add_test_check(directory, "phpunit", runner.unwrap_or("phpunit"), source);
    if runner.is_some() {
        project.installation = Installation::Present;
    }
    Some(project)
}
