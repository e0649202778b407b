//! The example bundles: packed, signed and pushed by one user, and run by another.

use super::make_key;
use super::registry::Registry;
use crate::support::{Project, Run, RunExt, get_repository_root, has_tools};

fn pack_example(project: &Project, name: &str) -> String {
    let criteria = get_repository_root().join(format!("examples/bundles/{name}/donegate.toml"));
    let output = format!("../{name}.gate");
    let packed = project.run(&["bundle", "pack", criteria.to_str().unwrap(), "-o", &output]);
    packed.expect_code(0).expect_no_text("warning");
    output
}

fn check_portably(project: &Project, arguments: &[&str]) -> Run {
    project.donegate(&["check", "--json", "--no-native"]).args(arguments).env("PATH", "").run()
}

#[test]
fn published_bundles_run_for_another_user_with_no_programs() {
    if !has_tools(&["docker-registry", "ssh-keygen"]) {
        return;
    }
    let (author, user) = (Project::new(), Project::unprivileged());
    let registry = Registry::open(&author);
    make_key(&author, "key");
    let key = author.read("../key.pub");
    user.write("README.md", "# Title\n[code](src/lib.rs)\n").write("src/lib.rs", "").commit();

    for (name, portable) in [("hygiene", true), ("markdown-links", true), ("rust-release", false)] {
        let (file, tag) =
            (pack_example(&author, name), registry.format_reference(&format!("gates/{name}:1")));
        author.run(&["bundle", "sign", &file, "--key", "../key"]).expect_code(0);
        author.run(&["bundle", "push", &file, &tag]).expect_code(0);

        user.run(&["bundle", "pull", &tag]).expect_code(0);
        assert_eq!(user.run(&["bundle", "inspect", &tag, "--json"]).json()["portable"], portable);
        let code = if portable { 0 } else { 3 };
        check_portably(&user, &[&tag, "--trust", &key]).expect_code(code);
    }
}

#[test]
fn hygiene_finds_leftovers_and_keeps_secrets_out_of_its_report() {
    let project = Project::new();
    let gate = pack_example(&project, "hygiene");
    // In pieces, so that this file passes the bundle itself.
    let token = format!("ghp_{}", "a".repeat(36));
    let marker = format!("{} HEAD\n", "<".repeat(7));
    project.write(".gitignore", ".env\n").write(".env", &token).write("vendor/a.rs", &marker);
    project
        .write("notes.md", "Title\n=======\nUse a debugger\n")
        .write("a.js", "// debugger\n")
        .commit();
    check_portably(&project, &[&gate]).expect_code(0);

    project
        .write("a.txt", &marker)
        .write("src/a.py", "def f():\n    breakpoint()\n")
        .write(".github/ci.yml", &token);
    check_portably(&project, &[&gate])
        .expect_statuses(&["fail", "fail", "fail"])
        .expect_text("a.txt:1")
        .expect_text("src/a.py:2")
        .expect_text(".github/ci.yml")
        .expect_no_text(&token);
    check_portably(&project, &[&gate, "--param", "exclude={vendor,a.txt,src,.github}"])
        .expect_code(0);
}

#[test]
fn markdown_links_names_each_broken_link() {
    let project = Project::new();
    let gate = pack_example(&project, "markdown-links");
    check_portably(&project, &[&gate]).expect_code(1).expect_text("0 Markdown files");

    project.write("docs/a page.md", "\u{feff}# Use `it`, now!\r\n## Twice\r\n## Twice\r\n<a id=\"Own\"></a>\r\n[up](../README.md#top)");
    project.write("node_modules/a/README.md", "[elsewhere](absent.md)");
    let valid = "[a](docs/a%20page.md#use-it-now) [b](</docs/a page.md#twice-1>) [c](docs/a%20page.md#own) [d](docs/)\n\
                 [web](https://example.invalid/absent) <a@example.invalid> `[code](absent.md)` [e](../../issues)\n";
    project.write("README.md", valid);
    check_portably(&project, &[&gate]).expect_code(0);

    project.write(
        "README.md",
        format!("{valid}![x](logo.png)\n[y](#nowhere) [z][ref]\n\n[ref]: docs/b.md\n"),
    );
    let report = check_portably(&project, &[&gate]).expect_code(1).json();
    let expected = "README.md:3: logo.png: no such file\nREADME.md:4: #nowhere: no such heading\n\
                    README.md:4: docs/b.md: no such file\n3 broken in 2 Markdown files\n";
    assert_eq!(report["checks"][0]["stdout"], expected);
}

#[test]
fn rust_release_passes_a_ready_crate_and_fails_an_unready_one() {
    if !has_tools(&["cargo", "cargo-clippy", "cargo-fmt"]) {
        return;
    }
    let project = Project::new();
    let gate = pack_example(&project, "rust-release");
    let home = std::env::home_dir().unwrap();
    let toolchain = [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")]
        .map(|(name, default)| (name, std::env::var_os(name).unwrap_or(home.join(default).into())));
    let manifest =
        "[package]\nname = \"ready\"\nversion = \"1.2.0\"\nedition = \"2021\"\nlicense = \"MIT\"\n";
    project
        .write("Cargo.toml", format!("{manifest}description = \"Ready\"\n"))
        .write("Cargo.lock", "version = 4\n\n[[package]]\nname = \"ready\"\nversion = \"1.2.0\"\n")
        .write("src/lib.rs", "#[test]\nfn works() {}\n")
        .write("CHANGELOG.md", "## [1.2.0] - today\n")
        .write(".gitignore", "target\n")
        .commit();
    let check = || project.donegate(&["check", "--json", &gate]).envs(toolchain.clone()).run();
    check().expect_code(0);

    project
        .write("Cargo.toml", manifest)
        .write("CHANGELOG.md", "## 1.2.0-rc.1\n## 11.2.0\n")
        .write("src/lib.rs", "//! [Absent]\nfn  unused() {}\n#[test]\nfn works() { panic!() }\n");
    check().expect_statuses(&["fail"; 6]).expect_text("no heading for version 1.2.0");
}
