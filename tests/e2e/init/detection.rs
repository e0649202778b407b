//! The checks that `init` proposes for each layout of files.

use serde_json::{Value, json};

use crate::support::{Project, RunExt};

const VENV: (&str, &str) = (".venv/pyvenv.cfg", "");
const PYTEST: (&str, &str) = (".venv/bin/pytest", "");
const TEST_FUNCTION: &str = "def test_a(): ...";
const TEST_CLASS: &str = "class A(TestCase):\n  def test_a(self): ...";

fn create_project(files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    files.iter().fold(&project, |project, (name, text)| project.write(name, text));
    project
}

/// Runs `init` in `directory`, with only `../programs` on `PATH`, and validates the criteria.
fn run_init(project: &Project, directory: &str) -> Value {
    let mut init = project.donegate(&["-C", directory, "init", "--force", "--json"]);
    let output = init.env("PATH", project.base.join("programs")).run().expect_code(0).json();
    project.run(&["-C", directory, "explain"]).expect_code(0);
    output
}

/// Each check as `CWD$ RUN <- DEPENDENCIES`, without the empty parts.
fn format_checks(checks: &Value) -> Vec<String> {
    let format_check = |check: &Value| {
        let (cwd, run) = (check["cwd"].as_str().unwrap(), check["run"].as_str().unwrap());
        let dependencies = check["depends_on"].as_array().unwrap().iter();
        let suffix: String =
            dependencies.map(|id| format!(" <- {}", id.as_str().unwrap())).collect();
        if cwd.is_empty() { format!("{run}{suffix}") } else { format!("{cwd}$ {run}{suffix}") }
    };
    checks.as_array().unwrap().iter().map(format_check).collect()
}

#[track_caller]
fn assert_checks(files: &[(&str, &str)], expected: &[&str]) {
    assert_eq!(format_checks(&run_init(&create_project(files), ".")["checks"]), expected);
}

#[track_caller]
fn assert_script_checks(scripts: Value, expected: &[&str]) {
    assert_checks(&[("package.json", &json!({"scripts": scripts}).to_string())], expected);
}

#[test]
fn init_selects_the_installed_then_declared_then_locked_package_manager() {
    let manifest =
        ("package.json", r#"{"scripts": {"test": "jest", "build": "tsc", "dev": "vite"}}"#);
    assert_checks(
        &[manifest, ("pnpm-lock.yaml", "")],
        &["pnpm run build", "pnpm test <- pnpm-build"],
    );
    let declared = r#"{"packageManager": "yarn@4.1.0", "scripts": {"lint": "eslint", "test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert_checks(&[("package.json", declared), ("bun.lock", "")], &["yarn run lint"]);
    let installed = ("node_modules/.package-lock.json", "");
    assert_checks(&[("package.json", declared), installed], &["npm run lint"]);
}

#[test]
fn init_omits_a_script_that_another_runs() {
    for test in [
        "npm run -s lint && jest",
        "eslint . && jest",
        "pnpm lint && pnpm jest",
        "run-s 'l*' unit",
        "pnpm run /^li/ && jest",
        "concurrently 'npm:lint' jest",
        "cross-env A=1 node --run lint && jest",
    ] {
        assert_script_checks(
            json!({"lint": "eslint .", "unit": "jest", "test": test}),
            &["npm test"],
        );
    }
    assert_script_checks(
        json!({"build": "tsc && vite build", "check-types": "tsc -p . --noEmit", "check:lint": "eslint", "pretest": "npm run build", "test": "jest"}),
        &["npm test", "npm run check:lint <- npm-test"],
    );
}

#[test]
fn init_keeps_a_script_whose_failure_or_output_another_would_lose() {
    for test in ["npm run lint || true", "npm run lint; jest", "npm run lint -w other && jest"] {
        assert_script_checks(
            json!({"lint": "eslint", "test": test}),
            &["npm run lint", "npm test"],
        );
    }
    assert_script_checks(
        json!({"build": "tsc", "test": "tsc --noEmit && jest"}),
        &["npm run build", "npm test <- npm-build"],
    );
}

#[test]
fn init_avoids_watch_mode_fixers_and_the_network() {
    for (scripts, expected) in [
        (json!({"test": "vitest"}), "CI=true npm test"),
        (json!({"test": "npm run unit", "unit": "react-scripts test"}), "CI=true npm test"),
        (json!({"test": "vitest run"}), "npm test"),
        (json!({"test": "jest --watch", "test:ci": "jest --ci"}), "npm run test:ci"),
        (json!({"test": "TZ=UTC jest --watchAll 'a b'"}), "TZ=UTC npx --no-install jest 'a b'"),
        (json!({"test": "ng test"}), "npx --no-install ng test --watch=false"),
        (json!({"test": "playwright test", "test:unit": "jest"}), "npm run test:unit"),
        (json!({"lint": "eslint --fix", "lint:check": "eslint"}), "npm run lint:check"),
        (json!({"types": "wrangler types", "test": "npm test && jest"}), "npm test"),
        (
            json!({"test": "npm run tests-only", "posttest": "npx npm@11 audit", "tests-only": "tape"}),
            "npm run tests-only",
        ),
    ] {
        assert_script_checks(scripts, &[expected]);
    }
}

#[test]
fn init_splits_a_recursive_test_script_by_workspace_member() {
    let files = |root| {
        [
            ("package.json", root),
            ("pnpm-lock.yaml", ""),
            ("pnpm-workspace.yaml", "packages: ['packages/*', '!packages/old']"),
            (
                "packages/app/package.json",
                r#"{"dependencies": {"core": "*"}, "scripts": {"lint": "eslint", "test": "vitest"}}"#,
            ),
            (
                "packages/core/package.json",
                r#"{"name": "core", "scripts": {"build": "tsc", "test": "jest"}}"#,
            ),
            (
                "packages/old/package.json",
                r#"{"dependencies": {"a": "1"}, "scripts": {"test": "jest"}}"#,
            ),
        ]
    };
    assert_checks(
        &files(r#"{"scripts": {"lint": "eslint .", "test": "pnpm -r run test"}}"#),
        &[
            "packages/core$ pnpm run build",
            "packages/core$ pnpm test <- packages/core:pnpm-build",
            "packages/app$ CI=true pnpm test <- packages/core:pnpm-build",
            "pnpm run lint <- packages/core:pnpm-build",
        ],
    );
    assert_checks(
        &files(r#"{"scripts": {"build": "turbo build", "test": "turbo test"}}"#),
        &[
            "pnpm run build",
            "packages/app$ pnpm run lint <- pnpm-build",
            "CI=true pnpm test <- pnpm-build",
        ],
    );
}

#[test]
fn init_omits_a_member_script_that_the_root_runs_through_its_test() {
    let member = r#"{"scripts": {"types": "tsc", "test": "npm run types && jest"}}"#;
    let list_files = |root| [("package.json", root), ("a/package.json", member)];
    assert_checks(
        &list_files(r#"{"workspaces": ["a"], "scripts": {"test": "turbo run test"}}"#),
        &["npm test"],
    );
    assert_checks(
        &list_files(r#"{"workspaces": ["a"], "scripts": {"test": "jest"}}"#),
        &["a$ npm run types", "npm test"],
    );
}

#[test]
fn init_finds_subdirectory_projects_and_disables_uninstalled_ones() {
    let manifest = r#"{"devDependencies": {"jest": "30"}, "scripts": {"test": "jest"}}"#;
    let project = create_project(&[
        (".gitignore", "node_modules\nignored\n"),
        ("apps/admin/package.json", manifest),
        ("apps/web/package.json", manifest),
        ("apps/web/node_modules/jest/package.json", manifest),
        ("examples/one/go.mod", ""),
        ("examples/one/main.go", ""),
        ("ignored/Cargo.toml", ""),
        ("engine/Cargo.toml", "[workspace]"),
        ("engine/member/Cargo.toml", ""),
    ]);
    let output = run_init(&project, ".");
    assert_eq!(
        format_checks(&output["checks"]),
        ["engine$ cargo test --workspace --offline", "apps/web$ npm test"]
    );
    assert_eq!(format_checks(&output["disabled"]), ["apps/admin$ npm test"]);
    let criteria = project.read("donegate.toml");
    assert!(criteria.contains("cache = [\"engine/target\"]"), "{criteria}");
    assert!(criteria.contains("# cwd = \"apps/admin\""), "{criteria}");
}

#[test]
fn init_gives_each_go_module_its_own_checks() {
    assert_checks(&[("go.mod", ""), ("Makefile", "test:\n")], &["go vet ./...", "go test ./..."]);
    assert_checks(
        &[
            ("go.work", "use (\n\t./api // the server\n)\n"),
            ("api/go.mod", "module api"),
            ("api/a_test.go", ""),
            ("cli/go.mod", "module cli"),
            ("cli/main.go", ""),
            ("tools/go.mod", "module tools"),
        ],
        &["api$ go vet ./...", "api$ go test ./...", "cli$ GOWORK=off go vet ./..."],
    );
}

#[test]
fn init_selects_the_python_environment_that_has_the_test_runner() {
    let manifest = ("pyproject.toml", "dev = ['pytest']");
    assert_checks(&[manifest, ("uv.lock", "")], &["uv run --frozen --offline python -m pytest"]);
    assert_checks(
        &[manifest, VENV, ("my env/pyvenv.cfg", ""), ("my env/bin/pytest", "")],
        &["'my env/bin/python' -m pytest"],
    );
    assert_checks(
        &[
            ("tox.ini", "[testenv]\ncommands = coverage run \\\n  -m pytest {posargs:tests}\n"),
            (".tox/lint/pyvenv.cfg", ""),
            (".tox/py313/pyvenv.cfg", ""),
            (".tox/py313/bin/pytest", ""),
            ("src/a/__init__.py", ""),
            ("tests/test_a.py", TEST_FUNCTION),
        ],
        &["PYTHONPATH=src .tox/py313/bin/python -m pytest tests"],
    );

    let project = create_project(&[manifest, ("uv.lock", ""), ("poetry.lock", "")]);
    let hash = "printf %s \"$(pwd -P)\" | sha256sum | cut -c1-12 | tr a-f A-F | basenc -d --base16 | basenc --base64url";
    let name = format!("a-{}-py3.13", project.sh(hash).expect_code(0).stdout.trim());
    project
        .write(project.home.join(".cache/pypoetry/virtualenvs").join(name).join("bin/pytest"), "");
    assert_eq!(format_checks(&run_init(&project, ".")["checks"]), ["poetry run python -m pytest"]);
}

#[test]
fn init_gives_each_uv_member_a_check_in_the_shared_environment() {
    let project = create_project(&[
        ("pyproject.toml", "[tool.uv.workspace]\nmembers = ['libs/*']"),
        VENV,
        PYTEST,
        ("libs/a/pyproject.toml", ""),
        ("libs/a/tests/test_a.py", TEST_FUNCTION),
        ("libs/b/pyproject.toml", ""),
        ("tests/test_all.py", TEST_FUNCTION),
    ]);
    project.commit();
    assert_eq!(
        format_checks(&run_init(&project, ".")["checks"]),
        [
            "libs/a$ ../../.venv/bin/python -m pytest",
            ".venv/bin/python -m pytest --ignore=libs/a --ignore=libs/b",
        ]
    );
    project.write("Makefile", "test:\n\tpy.test libs/a/tests\n");
    assert_eq!(
        format_checks(&run_init(&project, ".")["checks"]),
        ["libs/a$ ../../.venv/bin/python -m pytest"]
    );
    assert_eq!(
        format_checks(&run_init(&project, "libs/a")["checks"]),
        ["../../.venv/bin/python -m pytest"]
    );
}

#[test]
fn init_selects_django_or_unittest_unless_pytest_is_set_up() {
    let tests = ("tests/test_a.py", TEST_CLASS);
    assert_checks(&[tests], &["python3 -m unittest discover -s tests"]);
    assert_checks(
        &[tests, ("tests/__init__.py", "")],
        &["python3 -m unittest discover -s tests -t ."],
    );
    assert_checks(&[tests, ("manage.py", "")], &["python3 manage.py test"]);
    assert_checks(&[tests, ("manage.py", ""), ("pytest.ini", "")], &["python3 -m pytest"]);
    assert_checks(&[tests, ("runtests.py", "import django")], &["python3 runtests.py"]);
    assert_checks(
        &[tests, ("tests/settings.py", "INSTALLED_APPS = []")],
        &["python3 -m django test --settings tests.settings"],
    );
    let tox = "[tool.tox.env_run_base]\nset_env.DJANGO_SETTINGS_MODULE = 'site.test'\n\
               commands = [['pytest', {replace = 'posargs', default = ['tests'], extend = true}]]";
    assert_checks(
        &[tests, ("pyproject.toml", tox)],
        &["DJANGO_SETTINGS_MODULE=site.test python3 -m pytest tests"],
    );
}

#[test]
fn init_adds_python_linters_that_are_configured_and_installed() {
    let manifest = ("pyproject.toml", "[tool.ruff]\nfix = true\n[tool.mypy]\n[tool.pyright]");
    let (mypy, package) = ((".venv/bin/mypy", ""), ("app/__init__.py", ""));
    assert_checks(&[manifest, VENV, mypy, package], &[".venv/bin/python -m mypy app"]);
    assert_checks(
        &[
            manifest,
            VENV,
            mypy,
            ("mypy.ini", "[mypy]\nfiles =\n  app"),
            (".venv/bin/ruff", ""),
            (".venv/bin/pyright", ""),
        ],
        &[
            ".venv/bin/python -m ruff check --no-fix",
            ".venv/bin/python -m mypy",
            ".venv/bin/python -m pyright --pythonpath .venv/bin/python",
        ],
    );
}

#[test]
fn init_uses_the_gradle_wrapper_unless_it_needs_a_download() {
    let project = create_project(&[
        ("settings.gradle.kts", ""),
        ("app/build.gradle.kts", ""),
        ("gradlew", ""),
        (
            "gradle/wrapper/gradle-wrapper.properties",
            "distributionUrl=https\\://example.invalid/gradle-9-bin.zip",
        ),
    ]);
    let list_checks = || format_checks(&run_init(&project, ".")["checks"]);
    assert_eq!(list_checks(), ["./gradlew --offline test"]);
    project.write(project.base.join("programs/gradle"), "");
    assert_eq!(list_checks(), ["gradle --offline test"]);
    project.write(
        project.home.join(".gradle/wrapper/dists/gradle-9-bin/hash/gradle-9-bin.zip.ok"),
        "",
    );
    assert_eq!(list_checks(), ["./gradlew --offline test"]);
}

#[test]
fn init_detects_make_maven_meson_deno_ruby_and_php() {
    assert_checks(&[("Makefile", "test := 1\nall check: a\n\techo test: x\n")], &["make check"]);
    assert_checks(&[("pom.xml", ""), ("core/pom.xml", "")], &["mvn --batch-mode --offline test"]);
    assert_checks(
        &[("deno.jsonc", "// A\n{\"tasks\": {\"test\": \"deno test\"}}")],
        &["deno task test"],
    );
    assert_checks(
        &[
            ("meson.build", ""),
            ("src/meson.build", "test('a', a)"),
            ("out/meson-info/meson-info.json", ""),
        ],
        &["meson setup out && meson test -C out --print-errorlogs"],
    );
    assert_checks(&[("meson.build", "")], &["meson setup builddir && meson compile -C builddir"]);
    assert_checks(&[("Gemfile", ""), ("spec/a_spec.rb", "")], &["rspec"]);
    assert_checks(&[("Rakefile", ""), ("test/test_a.rb", "")], &["rake test"]);
    assert_checks(&[("phpunit.xml", ""), ("vendor/bin/phpunit", "")], &["vendor/bin/phpunit"]);
}

#[test]
fn init_allows_an_empty_run_only_in_a_rails_project_without_tests() {
    for (test, expected) in [("  # test \"the truth\" do", true), ("  test \"adds\" do", false)] {
        let project =
            create_project(&[("Gemfile", ""), ("bin/rails", ""), ("test/a_test.rb", test)]);
        run_init(&project, ".");
        assert_eq!(project.read("donegate.toml").contains("min_passed = 0"), expected, "{test}");
    }
}

#[test]
fn init_ignores_invalid_manifests_and_special_files() {
    let project = create_project(&[
        ("package.json", "[1"),
        ("a/package.json", r#"{"scripts": [], "workspaces": ["[", 1]}"#),
        ("b/pyproject.toml", "tool = 1"),
        ("c\nd/Cargo.toml", ""),
        ("it's/Cargo.toml", ""),
    ]);
    project.sh("mkfifo a/.gitignore b/tox.ini && ln -s . loop").expect_code(0);
    assert_eq!(
        format_checks(&run_init(&project, ".")["checks"]),
        ["it's$ cargo test --workspace --offline"]
    );
}
