//! The release artifacts, and the integrations that install from this repository.

mod action;
mod artifacts;
mod claude_plugin;
mod pre_commit;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Project, RunExt, get_repository_root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Packages the built binary for this architecture, and returns the artifacts' directory.
fn build_artifacts(project: &Project) -> PathBuf {
    let [executable, directory] = ["stripped", "dist"].map(|name| project.base.join(name));
    Command::new("strip").arg("-o").args([&executable, project.binary()]).run().expect_code(0);
    let target = format!("{}-unknown-linux-musl", env::consts::ARCH);
    package_executable(&executable, &target, &directory);
    directory
}

fn package_executable(executable: &Path, target: &str, output_directory: &Path) {
    Command::new(get_repository_root().join("packaging/release.py"))
        .args([target, "--compression-level", "0", "--executable"])
        .arg(executable)
        .arg("--output-directory")
        .arg(output_directory)
        .run()
        .expect_code(0);
}

/// `PATH`, with the directory of the built binary first.
fn build_search_path(project: &Project) -> String {
    format!("{}:{}", project.binary().parent().unwrap().display(), env::var("PATH").unwrap())
}
