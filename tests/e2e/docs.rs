//! Runs the examples of the README and the docs, and checks their links.

use std::fs;

use regex::Regex;

use crate::support::{Project, RunExt, get_repository_root};

fn read(path: &str) -> String {
    fs::read_to_string(get_repository_root().join(path)).unwrap()
}

/// The contents of the fenced blocks in `language`.
fn blocks(markdown: &str, language: &str) -> Vec<String> {
    let fenced = Regex::new(&format!("(?ms)^```{language}\n(.*?)^```$")).unwrap();
    fenced.captures_iter(markdown).map(|block| block[1].to_owned()).collect()
}

#[test]
fn readme_transcript_matches_demo_output() {
    let project = Project::new();
    let run = project
        .command(get_repository_root().join("examples/gate/demo"))
        .env("DONEGATE", project.binary())
        .run()
        .expect_code(0);
    let times = Regex::new(r"[\d.]+ m?s\)").unwrap();
    let readme = read("README.md");
    assert_eq!(
        times.replace_all(&run.stdout, ""),
        times.replace_all(&blocks(&readme, "console")[0], "")
    );
    assert_eq!(blocks(&readme, "toml")[0], read("examples/gate/donegate.toml"));
}

#[test]
fn agent_guide_recipe_gates_project() {
    let project = Project::new();
    project.write("Makefile", "test:\n\ttest -e finished\n").write("finished", "").commit();
    let recipe = blocks(&read("docs/agents.md"), "sh")
        .into_iter()
        .find(|block| block.contains("donegate init"))
        .unwrap();
    project
        .sh(&format!("set -e; donegate() {{ \"$DONEGATE\" \"$@\"; }}\n{recipe}"))
        .expect_code(0)
        .expect_text("complete");
    assert!(project.home.join(".codex/hooks.json").exists());
}

#[test]
fn bundle_guide_recipe_packs_and_runs_bundle() {
    let page = read("docs/bundles.md");
    let recipe = &blocks(&page, "sh")[0];
    let project = Project::new();
    project.write("team.toml", &blocks(&page, "toml")[0]).write("LICENSE", "");
    project
        .sh(&format!("set -e; donegate() {{ \"$DONEGATE\" \"$@\"; }}\n{recipe}"))
        .expect_code(0)
        .expect_text("complete: 1 of 1");
}

#[test]
fn sandbox_page_policy_loads() {
    let project = Project::new();
    project
        .write("policy.toml", &blocks(&read("docs/sandbox.md"), "toml")[0])
        .write("out/golden", "");
    project
        .run(&["exec", "--policy", "policy.toml", "touch out/new && ! touch out/golden"])
        .expect_code(0);
    assert!(project.path("out/new").exists());
}

#[test]
fn threat_table_names_existing_tests() {
    let directory = get_repository_root().join("tests/e2e/sandbox");
    let sources: String = directory
        .read_dir()
        .unwrap()
        .flat_map(|entry| fs::read_to_string(entry.unwrap().path()))
        .collect();
    let page = read("docs/security.md");
    let names: Vec<_> = Regex::new(r"`([a-z]+(?:_[a-z]+){3,})`")
        .unwrap()
        .captures_iter(&page)
        .map(|name| name[1].to_owned())
        .collect();
    assert!(names.len() > 15);
    for name in names {
        assert!(sources.contains(&format!("fn {name}(")), "{name}");
    }
}

#[test]
fn every_link_resolves_and_every_page_is_listed() {
    let links = get_repository_root().join("examples/bundles/markdown-links/donegate.toml");
    Project::new()
        .check(&["-C", get_repository_root().to_str().unwrap(), links.to_str().unwrap()])
        .expect_code(0);
    let readme = read("README.md");
    for page in get_repository_root()
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
    {
        assert!(readme.contains(&format!("(docs/{page})")), "{page}");
    }
}
