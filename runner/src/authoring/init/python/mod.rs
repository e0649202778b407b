//! Checks for a Python project or uv workspace, in its own environment.

mod environment;
mod tasks;

use std::path::Path;

use donegate_core::support::document::Format;
use serde_json::Value;

use self::environment::Environment;
use self::tasks::Tasks;
use super::Context;
use super::directory::Directory;
use super::project::{Installation, Project, is_auxiliary, list_members, list_strings, quote_word};

const PYPROJECT: &str = "pyproject.toml";
const MANIFESTS: [&str; 13] = [
    PYPROJECT,
    "pytest.ini",
    "pytest.toml",
    "conftest.py",
    "setup.cfg",
    "setup.py",
    "tox.ini",
    "tox.toml",
    "manage.py",
    "Pipfile",
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
];
const TEST_DIRECTORIES: [&str; 3] = ["tests", "test", "testing"];

pub(super) fn detect_project(directory: Directory, context: Context) -> Option<Project> {
    let has_manifest = directory.find_first_file(&MANIFESTS).is_some();
    // A stray test script does not make a Python project of another one.
    let is_bare_project = || {
        directory.is_start()
            && !context.is_tested
            && list_test_files(directory).any(|file| {
                file.split_once('/').is_none_or(|(top, _)| TEST_DIRECTORIES.contains(&top))
            })
    };
    if !has_manifest && !is_bare_project() {
        return None;
    }
    let root = Package::load(directory);
    let NestedProjects { members, separate, covered } = NestedProjects::find(&root);

    let mut project = Project::default();
    root.add_ruff(&mut project);
    root.add_type_checkers(&mut project);
    let test_paths = root.list_configured_test_paths();
    let mut excluded = separate;
    for member in members {
        let package = Package::load(member);
        if !root.has_ruff() {
            package.add_ruff(&mut project);
        }
        package.add_type_checkers(&mut project);
        let path = Path::new(member.strip_ancestor(directory.path));
        let is_tested_by_root = test_paths.iter().any(|glob| {
            let prefix = glob.split('*').next().unwrap_or_default();
            path.starts_with(prefix) || Path::new(prefix).starts_with(path)
        });
        if !is_tested_by_root {
            package.add_tests(&mut project, &[]);
            excluded.push(member);
        }
    }
    root.add_tests(&mut project, &excluded);

    project.members = covered.iter().map(|it| it.path.to_owned()).collect();
    if root.environment.get_prefix().is_some() {
        project.installation = Installation::Present;
    }
    Some(project)
}

/// The directories with a manifest under a project.
struct NestedProjects<'a> {
    /// Packages that share the project's environment.
    members: Vec<Directory<'a>>,
    /// Projects that are detected on their own.
    separate: Vec<Directory<'a>>,
    /// All those that are not in a separate project.
    covered: Vec<Directory<'a>>,
}

impl<'a> NestedProjects<'a> {
    fn find(root: &Package<'a>) -> Self {
        let workspace = &root.manifest["tool"]["uv"]["workspace"];
        let mut globs = list_strings(&workspace["members"]);
        globs.extend(list_strings(&workspace["exclude"]).iter().map(|glob| format!("!{glob}")));
        let mut members = list_members(root.directory, PYPROJECT, &globs);
        members.retain(|member| !is_auxiliary(*member));
        let has_runner =
            root.directory.has_file("manage.py") || root.find_configuration("pytest").is_some();
        let (mut separate, mut covered) = (Vec::new(), Vec::new());
        for directory in root.directory.list_descendants().skip(1) {
            let has_any = |names: &[&'static str]| directory.find_first_file(names).is_some();
            let is_under_any =
                |others: &[Directory]| others.iter().any(|it| directory.path.starts_with(it.path));
            if !has_any(&MANIFESTS) || is_under_any(&separate) {
                continue;
            }
            if !is_auxiliary(directory) && !is_under_any(&members) {
                if has_any(&[".venv", "venv", "uv.lock", "poetry.lock"])
                    || has_any(&["manage.py"]) && !has_runner
                {
                    separate.push(directory);
                    continue;
                }
                if globs.is_empty() && !has_runner && has_any(&[PYPROJECT]) {
                    members.push(directory);
                }
            }
            covered.push(directory);
        }
        Self { members, separate, covered }
    }
}

fn list_test_files(directory: Directory<'_>) -> impl Iterator<Item = &str> {
    directory.list_files().filter(move |file| {
        let name = file.rsplit('/').next().unwrap_or(file);
        (name.starts_with("test") && name.ends_with(".py") || name.ends_with("_test.py"))
            && directory.has_file(file)
    })
}

fn format_arguments(words: &[String]) -> String {
    words.iter().map(|word| format!(" {}", quote_word(word))).collect()
}

struct Package<'a> {
    directory: Directory<'a>,
    manifest: Value,
    tasks: Tasks<'a>,
    environment: Environment,
}

impl<'a> Package<'a> {
    fn load(directory: Directory<'a>) -> Self {
        let manifest = directory.read_document(PYPROJECT, Format::Toml);
        let tasks = Tasks::load(directory, &manifest);
        let environment = Environment::select(directory, &["pytest", "django-admin"]);
        Self { directory, manifest, tasks, environment }
    }

    /// The file that configures `tool`, and the tool's settings in it as `key = value` lines.
    fn find_configuration(&self, tool: &str) -> Option<(&'static str, String)> {
        let own_files: &[_] = match tool {
            "pytest" => &["pytest.ini", "pytest.toml", ".pytest.ini", ".pytest.toml"],
            "mypy" => &["mypy.ini", ".mypy.ini"],
            "ruff" => &["ruff.toml", ".ruff.toml"],
            _ => &["pyrightconfig.json"],
        };
        if let Some(name) = self.directory.find_first_file(own_files) {
            return Some((name, self.directory.read_text(name)));
        }
        if let Some(table) = self.manifest["tool"][tool].as_object() {
            let table = table.get("ini_options").and_then(Value::as_object).unwrap_or(table);
            let lines = table.iter().map(|(key, value)| format!("{key} = {value}\n"));
            return Some((PYPROJECT, lines.collect()));
        }
        ["setup.cfg", "tox.ini"].into_iter().find_map(|name| {
            let text = self.directory.read_text(name).replace("[tool:", "[");
            let (_, rest) = text.split_once(&format!("[{tool}]"))?;
            Some((name, rest.split("\n[").next()?.to_owned()))
        })
    }

    /// The words of the setting `key` of `tool`, which may continue on indented lines.
    fn list_setting(&self, tool: &str, key: &str) -> Vec<String> {
        let (_, settings) = self.find_configuration(tool).unwrap_or_default();
        let settings = settings.replace("\n ", " ").replace("\n\t", " ");
        let value = settings
            .lines()
            .find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix('='));
        let words = value.unwrap_or_default().split([' ', '\r', ',', '"', '\'', '[', ']']);
        words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
    }

    fn list_configured_test_paths(&self) -> Vec<String> {
        self.list_setting("pytest", "testpaths")
    }

    fn has_ruff(&self) -> bool {
        self.environment.has_tool("ruff") && self.find_configuration("ruff").is_some()
    }

    fn add_ruff(&self, project: &mut Project) {
        if let Some((source, _)) = self.find_configuration("ruff").filter(|_| self.has_ruff()) {
            let fixes = self.list_setting("ruff", "fix") == ["true"];
            let run = format!(
                "{} check{}",
                self.environment.format_tool("ruff"),
                if fixes { " --no-fix" } else { "" }
            );
            project.add_check(self.directory, "ruff", run, source);
        }
    }

    /// Adds those that are both configured and installed.
    fn add_type_checkers(&self, project: &mut Project) {
        let environment = &self.environment;
        if let Some((source, _)) = self.find_configuration("mypy")
            && environment.has_tool("mypy")
        {
            let arguments = format_arguments(&self.list_mypy_targets());
            let run = environment.format_tool("mypy") + &arguments;
            project.add_check(self.directory, "mypy", run, source);
        }
        let configuration =
            ["pyright", "basedpyright"].iter().find_map(|it| self.find_configuration(it));
        if let Some((source, _)) = configuration
            && let Some(tool) =
                ["basedpyright", "pyright"].into_iter().find(|it| environment.has_tool(it))
        {
            let mut run = environment.format_tool(tool);
            if let Environment::Local { .. } = environment {
                run += &format!(" --pythonpath {}", environment.format_python());
            }
            project.add_check(self.directory, tool, run, source);
        }
    }

    fn list_mypy_targets(&self) -> Vec<String> {
        if ["files", "packages", "modules"]
            .iter()
            .any(|key| !self.list_setting("mypy", key).is_empty())
        {
            return Vec::new();
        }
        let is_package = |name: &String| {
            name == "src"
                || !TEST_DIRECTORIES.contains(&name.as_str())
                    && !["docs", "examples", "scripts"].contains(&name.as_str())
                    && self.directory.has_file(&format!("{name}/__init__.py"))
        };
        let packages = self.directory.list_names("").into_iter().filter(is_package).collect();
        let choices = [self.tasks.list_paths("mypy"), packages];
        choices.into_iter().find(|paths| !paths.is_empty()).unwrap_or(vec![".".to_owned()])
    }

    /// Adds the test check. The projects in `excluded` have their own.
    fn add_tests(&self, project: &mut Project, excluded: &[Directory]) {
        let directory = self.directory;
        let excluded: Vec<_> =
            excluded.iter().map(|it| it.strip_ancestor(directory.path)).collect();
        let is_excluded =
            |file: &str| excluded.iter().any(|path| Path::new(file).starts_with(path));
        let files: Vec<_> = list_test_files(directory).filter(|file| !is_excluded(file)).collect();
        let mut task_paths = self.tasks.list_paths("pytest");
        let has_task_paths = !task_paths.is_empty();
        task_paths.retain(|path| !is_excluded(path));
        if has_task_paths && task_paths.is_empty() {
            return;
        }
        let pytest_source = self.find_pytest_source();
        let is_declared = pytest_source.is_some() && directory.is_start() && excluded.is_empty();
        let has_django = directory.has_file("manage.py");
        if files.is_empty() && !is_declared && !has_django {
            return;
        }
        let is_unittest = |file: &&str| {
            let text = directory.read_text(file);
            text.contains("TestCase") || text.contains("unittest") || !text.contains("def test")
        };
        let python = self.environment.format_python();
        let mut variables = self.list_variables();
        let (name, command, source) = if let Some((command, source)) = self.find_django_command() {
            ("django-test", format!("{python} {command}"), source)
        } else if pytest_source.is_none()
            && (!self.environment.has_tool("pytest") || self.tasks.has_word("unittest"))
            && files.iter().all(is_unittest)
        {
            let arguments = self.list_unittest_arguments(&files);
            let command = format!("{python} -m unittest discover{}", format_arguments(&arguments));
            ("unittest", command, "the test files")
        } else {
            let settings = self.tasks.find_django_settings();
            variables.extend(settings.map(|module| format!("DJANGO_SETTINGS_MODULE={module}")));
            let arguments = format_arguments(&self.list_pytest_arguments(task_paths, &excluded));
            let command = self.environment.format_tool("pytest") + &arguments;
            ("pytest", command, pytest_source.unwrap_or("the test files"))
        };
        variables.push(command);
        // `startapp` writes a `tests.py` with no test.
        project.add_test_check(directory, name, variables.join(" "), source).allows_no_tests =
            has_django && !files.iter().any(|file| directory.read_text(file).contains("def test"));
    }

    /// The assignments that the tests need.
    fn list_variables(&self) -> Vec<String> {
        let has_programs = self.manifest["project"]["scripts"].is_object()
            || self.manifest["tool"]["poetry"]["scripts"].is_object()
            || ["setup.py", "setup.cfg"]
                .iter()
                .any(|it| self.directory.read_text(it).contains("console_scripts"));
        let mut variables =
            Vec::from_iter(self.environment.format_search_path().filter(|_| has_programs));
        // Tests of an installed copy, as tox makes, would pass whatever the sources contain.
        let has_sources =
            self.directory.list_files().any(|it| it.starts_with("src/") && it.ends_with(".py"));
        if has_sources
            && !self.directory.has_file("src/__init__.py")
            && !self.environment.has_editable_install(self.directory)
        {
            variables.push("PYTHONPATH=src".to_owned());
        }
        variables
    }

    /// The file that configures or requires pytest.
    fn find_pytest_source(&self) -> Option<&'static str> {
        let directory = self.directory;
        let is_absent =
            self.environment.get_prefix().is_some() && !self.environment.has_tool("pytest");
        let is_required = |name: &&str| !is_absent && directory.read_text(name).contains("pytest");
        (self.find_configuration("pytest").map(|(source, _)| source))
            .or_else(|| directory.find_first_file(&["conftest.py", "tests/conftest.py"]))
            .or_else(|| MANIFESTS.into_iter().find(is_required))
    }

    /// Python's arguments for Django's own runner, unless the project sets up Django for pytest.
    fn find_django_command(&self) -> Option<(String, &'static str)> {
        let directory = self.directory;
        let is_pytest_set_up = self.find_configuration("pytest").is_some()
            || directory.list_files().any(|file| file.ends_with("conftest.py"))
            || self.tasks.has_word("pytest");
        if is_pytest_set_up {
            return None;
        }
        if directory.has_file("manage.py") {
            return Some(("manage.py test".to_owned(), "manage.py"));
        }
        let is_django_script = |name: &&str| directory.read_text(name).contains("django");
        if let Some(script) =
            ["runtests.py", "tests/runtests.py"].into_iter().find(is_django_script)
        {
            return Some((script.to_owned(), script));
        }
        let is_settings = |name: &&str| directory.read_text(name).contains("INSTALLED_APPS");
        let settings = self.tasks.find_django_settings().or_else(|| {
            let names = ["tests/settings.py", "tests/test_settings.py", "test_settings.py"];
            Some(names.into_iter().find(is_settings)?.trim_end_matches(".py").replace('/', "."))
        })?;
        Some((format!("-m django test --settings {settings}"), "the Django settings"))
    }

    fn list_pytest_arguments(&self, task_paths: Vec<String>, excluded: &[&str]) -> Vec<String> {
        if !self.list_configured_test_paths().is_empty() {
            Vec::new()
        } else if task_paths.is_empty() {
            excluded.iter().map(|path| format!("--ignore={path}")).collect()
        } else {
            task_paths
        }
    }

    fn list_unittest_arguments(&self, files: &[&str]) -> Vec<String> {
        let is_populated = |name: &&str| files.iter().any(|file| Path::new(file).starts_with(name));
        let start = TEST_DIRECTORIES.into_iter().find(is_populated).unwrap_or(".");
        let mut arguments = vec!["-s", start];
        // Relative imports need the package's parent as the top level.
        if start != "." && self.directory.has_file(&format!("{start}/__init__.py")) {
            arguments.extend(["-t", "."]);
        }
        if files.iter().any(|file| file.ends_with("_test.py")) {
            arguments.extend(["-p", "*test*.py"]);
        }
        arguments.into_iter().map(str::to_owned).collect()
    }
}
