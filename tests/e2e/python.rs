//! The Python package, built as a wheel and tested in a fresh virtualenv outside the checkout.

use std::path::Path;
use std::process::Command;

use crate::support::{
    Project, RunExt, find_installed, get_repository_root, has_tools, ignore_test,
};

/// Ray and Inspect probe external hosts, so the tests get only loopback. The
/// process namespace ends whatever they leave running.
const ISOLATED: [&str; 7] = [
    "--map-current-user",
    "--keep-caps",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
];

#[test]
fn wheel_installs_and_passes_python_tests() {
    let Some(tools) = find_installed("python/bin").filter(|_| has_tools(&["unshare", "ip"])) else {
        return;
    };
    if Command::new("unshare").args(ISOLATED).arg("true").run().code != 0 {
        return ignore_test("this machine allows no private network namespace");
    }
    let project = Project::new();
    build_wheel(&tools, &project.path("dist"));
    // The extras and pytest come from the tools' environment, which has no donegate of its own.
    let install = r#""$0/python" -m venv --without-pip venv
        "$0/pip" --python venv/bin/python install --quiet --no-index dist/*.whl
        packages='import sysconfig; print(sysconfig.get_path("purelib"))'
        "$0/python" -c "$packages" >"$(venv/bin/python -c "$packages")/extras.pth"
        cp -r "$1/python/tests" ."#;
    project
        .command("bash")
        .args(["-ec", install])
        .args([&tools, get_repository_root()])
        .run()
        .expect_code(0);

    let test = r#"ip link set lo up && . venv/bin/activate && python -m pytest -q --tb=short --basetemp="$PWD/../pytest" tests"#;
    let mut isolated = project.command("unshare");
    isolated
        .args(ISOLATED)
        .args(["bash", "-c", test])
        .env("RAY_TMPDIR", &project.base)
        .run()
        .expect_code(0)
        .expect_no_text("skipped");
}

/// With the profile and the build directory of the tests, so that no dependency is built again.
/// Not `--offline`: maturin runs `cargo metadata`, which also needs the crates of other platforms
/// and of the guests, and `cargo test` does not download those.
fn build_wheel(tools: &Path, out: &Path) {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let mut maturin = Command::new(tools.join("maturin"));
    maturin
        .args(["build", "--profile", profile, "--compression-method", "stored", "--out"])
        .arg(out);
    // Its own target directory keeps it from moving the binary that other tests are running.
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    maturin
        .env("CARGO_TARGET_DIR", scratch.join("wheel"))
        .env("CARGO_BUILD_BUILD_DIR", scratch.parent().unwrap());
    maturin.current_dir(get_repository_root().join("python")).run().expect_code(0);
}
