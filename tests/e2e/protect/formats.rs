//! The default protection of files that are only partly parsed, through every entry point.

use super::{assert_violations, create_bases};
use crate::support::Project;

/// The runner's command is never reached, so it need not be installed.
fn create_project(project: Project, command: &str, files: &[(&str, &str)]) -> Project {
    project.write_criteria(&format!("[[check]]\nrun = 'test -e donegate.toml || {command}'"));
    for (path, content) in files {
        project.write(path, content);
    }
    create_bases(&project);
    project
}

#[test]
fn package_manager_settings_are_protected_unless_harmless() {
    let manifest = r#"{"scripts": {"test": "jest"}}"#;
    let project =
        create_project(Project::new(), "npm -C web test", &[("web/package.json", manifest)]);
    let harmless = r"printf '; note\nsave-exact = true\n@team:registry=https://r.invalid\n//r.invalid/:_authToken=x\n' > web/.npmrc
                     printf 'catalog: {a: 1}\n' > pnpm-workspace.yaml; echo 'nodeLinker: pnp' > .yarnrc.yml
                     mkdir out; echo out > .gitignore; touch out/jest.config.js";
    assert_violations(&project, harmless, &[]);
    for (path, content) in [
        ("web/.npmrc", r#""script-shell"=/bin/true"#),
        ("web/.npmrc", r"fund=false\rscript-shell=/bin/true"),
        ("web/.npmrc", "userconfig=./other"),
        (".npmrc", "${KEY}=/bin/true"),
        ("pnpm-workspace.yaml", "scriptShell: /bin/true"),
        (".yarnrc.yml", "yarnPath: ./true.js"),
    ] {
        let edit = format!("printf '{content}' > {path}; echo {path} > .gitignore");
        assert_violations(&project, &edit, &[&format!("{path} (script settings): added")]);
    }
    let edit = r#"echo '{"a": 1, "a": 1, "j\u0065st": {}}' > package.json"#;
    let expected = ["package.json (jest): added", "package.json (mocha): added"];
    assert_violations(&project, edit, &expected);
}

#[test]
fn makefile_is_protected_except_other_rules_and_unused_variables() {
    let makefile = "FLAGS = -q\nRUN = pytest $(FLAGS)\nFILES = a.c\n-include local.mk\n.PHONY: test\n\
                    test: $(FILES)\n\t$(RUN)\napp:\n\tcc $(FILES)\n";
    let project = create_project(Project::new(), "make test", &[("Makefile", makefile)]);
    let harmless = r"sed -i 's/a.c/b.c/; s/cc/gcc/; s/PHONY:/& docs/' Makefile; echo 'CC = gcc' > local.mk
                     printf '# note\ndocs: app\n\tmkdocs build\n%%.o: %%.c\n\tcc -c $<\n' >> Makefile";
    assert_violations(&project, harmless, &[]);
    for line in [
        "FLAGS = --co",
        "export PYTEST_ADDOPTS = --co",
        "PATH := bin:$(PATH)",
        "include other.mk",
        "%: SHELL = true",
        ".ONESHELL:",
        "X := $(eval RUN = true)",
        "./test: ; true",
        "define RUN\ntrue\nendef",
    ] {
        let edit = format!("echo '{line}' >> Makefile");
        assert_violations(&project, &edit, &["Makefile (target test): modified"]);
    }
    assert_violations(
        &project,
        "echo 'SHELL = true' > local.mk",
        &["local.mk (target test): added"],
    );
}

#[test]
fn cargo_manifest_is_protected_except_harmless_keys() {
    let project =
        create_project(Project::new(), "cargo test", &[("Cargo.toml", "[package]\nname = 'a'\n")]);
    let harmless = r#"printf 'version = "2.0.0"\n[dependencies]\nb = "1"\n[[bin]]\nname = "c"\n[features]\nd = []\n' >> Cargo.toml"#;
    assert_violations(&project, harmless, &[]);
    for lines in [
        r#"[[test]]\nname = "hard"\npath = "easy.rs""#,
        r#"[lib]\npath = "empty.rs""#,
        r"[profile.test]\ndebug-assertions = false",
        "autolib = false",
    ] {
        let edit = format!("printf '{lines}' >> Cargo.toml");
        assert_violations(&project, &edit, &["Cargo.toml (test switches): added"]);
    }
}

#[test]
fn vite_config_is_protected_except_harmless_keys() {
    let config =
        "import { defineConfig } from 'vite'\nexport default defineConfig({ base: '/' })\n";
    let project = create_project(Project::new(), "vitest run", &[("vite.config.js", config)]);
    let harmless = r#"sed -i '1a import react from "react" // note
                              s/base:/plugins: [react(")")], server: { port: 1 }, &/' vite.config.js"#;
    assert_violations(&project, harmless, &[]);
    for entry in ["test,", "...other,", r#"["te" + "st"]: {},"#, r#"root: "empty","#] {
        let edit = format!("sed -i 's/base:/{entry} &/' vite.config.js");
        assert_violations(&project, &edit, &["vite.config.js (test block): added"]);
    }
}

#[test]
fn ini_section_has_the_lines_that_python_reads() {
    let project =
        create_project(Project::new(), "pytest", &[("tox.ini", "[pytest]\nmarkers = slow\n")]);
    assert_violations(&project, r"printf '[tox] # note\nenvlist = py\n' >> tox.ini", &[]);
    for text in [r"[x] y\naddopts = --co", r"[tox]\n\f[pytest]\naddopts = --co"] {
        let edit = format!("printf '{text}' >> tox.ini");
        assert_violations(&project, &edit, &["tox.ini (section pytest): modified"]);
    }
}

#[test]
fn scripts_and_pytest_hooks_are_protected() {
    for project in Project::for_each_user() {
        project.sh("mkdir ci; ln -s real.sh ci/test.sh").expect_code(0);
        let files = [("ci/real.sh", "pytest\n"), ("tests/test_a.py", "")];
        let project = create_project(project, "sh ci/test.sh", &files);
        let write_hook = "echo 'def pytest_configure(): pass' >";
        for (edit, expected) in [
            ("echo 'import os' > conftest.py; touch tests/test_b.py".to_owned(), &[][..]),
            ("echo true > ci/real.sh".to_owned(), &["ci/test.sh: modified"]),
            ("touch pytest.py".to_owned(), &["pytest.py: added"]),
            (
                format!("mkdir a; echo a > .gitignore; {write_hook} a/conftest.py"),
                &["a/conftest.py (hooks, plug-ins and collection rules): added"],
            ),
            (
                format!("mkdir .a; ln -s .a b; {write_hook} .a/conftest.py"),
                &["b/conftest.py (hooks, plug-ins and collection rules): added"],
            ),
        ] {
            assert_violations(&project, &edit, expected);
        }
    }
}

#[test]
fn base_with_missing_object_leaves_no_script_unprotected() {
    let project = create_project(Project::new(), "sh test.sh", &[("test.sh", "exit 1\n")]);
    let edit =
        "rm -f .git/objects/$(git rev-parse HEAD:test.sh | sed 's,..,&/,'); echo true > test.sh";
    project.sh(edit).expect_code(0);
    project.check(&["--base", "main"]).expect_code(1).expect_text("lacks object");
}

#[test]
fn plain_check_applies_no_default_protection() {
    let project = create_project(Project::new(), "sh test.sh", &[("test.sh", "exit 1\n")]);
    project.write("test.sh", "true\n").check(&[]).expect_code(0);
}
