//! Bundles, from `pack` to a run in another home.

mod damage;
mod examples;
mod govern;
mod include;
mod pack;
mod publish;
pub mod registry;
mod sign;

use crate::support::Project;

/// A bundle's source: a check that reads one of its files, and one that takes a parameter.
const CRITERIA: &str = r#"
[bundle]
name = "team"
version = "1.0"
params.file = { default = "README.md", description = "What must exist" }

[[check]]
id = "words"
run = '! grep -rn -f "$DONEGATE_BUNDLE/rules/words" src'

[[check]]
id = "file"
run = 'test -f "$DONEGATE_PARAM_FILE"'
"#;

/// Packs `criteria`, from a directory outside the workspace, as `output`. Returns the digest.
fn pack(project: &Project, criteria: &str, output: &str) -> String {
    project
        .write("../source/donegate.toml", criteria)
        .write("../source/rules/words", "FORBIDDEN\n");
    let packed =
        project.run(&["bundle", "pack", "../source/donegate.toml", "-o", output, "--json"]);
    packed.expect_code(0).json()["digest"].as_str().unwrap().to_owned()
}

/// Writes workspace files that satisfy [`CRITERIA`].
fn write_passing_files(project: &Project) {
    project.write("README.md", "read me\n").write("src/main.txt", "fine\n");
}

/// Makes `../NAME` and `../NAME.pub`, and returns the key's fingerprint.
pub fn make_key(project: &Project, name: &str) -> String {
    let script = format!(
        "ssh-keygen -q -t ed25519 -N '' -C {name} -f ../{name} && ssh-keygen -lf ../{name}"
    );
    project.sh(&script).expect_code(0).stdout.split(' ').nth(1).unwrap().to_owned()
}

/// The unpacked files of a cached bundle.
fn get_cached_directory(project: &Project, digest: &str) -> std::path::PathBuf {
    project.state.join("bundles/v1").join(&digest["sha256:".len()..]).join("files")
}
