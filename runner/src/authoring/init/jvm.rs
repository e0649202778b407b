//! Checks for a Maven or Gradle build.

use std::env;
use std::path::PathBuf;

use donegate_core::support::paths::find_on_path;

use super::Context;
use super::directory::Directory;
use super::project::{Installation, Project};

const GRADLE_FILES: [&str; 4] =
    ["build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"];

pub(super) fn detect_project(directory: Directory, _: Context) -> Option<Project> {
    let has_gradle_run = directory.has_file(".gradle");
    let gradle_file = directory.find_first_file(&GRADLE_FILES);
    let maven_file = directory
        .find_first_file(&["pom.xml"])
        .filter(|_| gradle_file.is_none() || !has_gradle_run);
    let source = maven_file.or(gradle_file)?;
    let mut project = Project::default();
    let (name, run) = if maven_file.is_some() {
        let has_wrapper = directory.has_file("mvnw");
        let is_wrapper_needed = has_wrapper && find_on_path("mvn").is_none();
        let maven = if is_wrapper_needed { "./mvnw" } else { "mvn" };
        ("maven-test", format!("{maven} --batch-mode --offline test"))
    } else {
        project.add_cache(directory, ".gradle");
        project.add_cache(directory, "build");
        ("gradle-test", format!("{} --offline test", select_gradle(directory)))
    };
    let has_tests = directory.list_files().any(|file| {
        let is_source = [".java", ".kt", ".groovy", ".scala"].iter().any(|it| file.ends_with(it));
        is_source && (file.to_lowercase().contains("test") || file.contains("Spec"))
    });
    project.add_test_check(directory, name, run, source).allows_no_tests = !has_tests;
    project.add_nested_members(directory, &GRADLE_FILES);
    project.add_nested_members(directory, &["pom.xml"]);
    if has_gradle_run || directory.has_file("target") {
        project.installation = Installation::Present;
    }
    Some(project)
}

/// Prefers the wrapper, unless it would have to download Gradle and `PATH` has one.
fn select_gradle(directory: Directory) -> &'static str {
    let properties = directory.read_text("gradle/wrapper/gradle-wrapper.properties");
    let distribution = (properties.lines().filter(|line| line.starts_with("distributionUrl")))
        .find_map(|line| line.trim_end().rsplit('/').next()?.strip_suffix(".zip"));
    let home = env::var_os("GRADLE_USER_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".gradle")));
    let is_downloaded = home.zip(distribution).is_some_and(|(home, name)| {
        let copies = home.join("wrapper/dists").join(name).read_dir().into_iter().flatten();
        copies.flatten().any(|copy| copy.path().join(format!("{name}.zip.ok")).exists())
    });
    let is_preferred = is_downloaded || find_on_path("gradle").is_none();
    if directory.has_file("gradlew") && is_preferred { "./gradlew" } else { "gradle" }
}
