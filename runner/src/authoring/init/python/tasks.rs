//! How a project's own tasks, in tox or Make, start its Python tools.

use donegate_core::support::document::Format;
use donegate_core::support::paths::is_contained_relative_path;
use regex::Regex;
use serde_json::Value;

use crate::authoring::init::directory::Directory;
use crate::authoring::init::native::MAKEFILES;

/// The commands and settings of the tasks, one on each line, with tox's first.
pub(super) struct Tasks<'a> {
    directory: Directory<'a>,
    text: String,
}

impl<'a> Tasks<'a> {
    pub fn load(directory: Directory<'a>, manifest: &Value) -> Self {
        let mut text = directory.read_text("tox.ini") + "\n";
        append_lines(&mut text, &manifest["tool"]["tox"]);
        append_lines(&mut text, &directory.read_document("tox.toml", Format::Toml));
        text.extend(directory.find_first_file(&MAKEFILES).map(|name| directory.read_text(name)));
        let text = text.replace("py.test", "pytest");
        // `{posargs:tests}` has the default arguments.
        let substitution =
            Regex::new(r"\{posargs:([^{}]*)\}|\{tox_?(?:inidir|root)\}/|\\\r?\n|(?m)^\s*#.*")
                .expect("the pattern is valid");
        Self { directory, text: substitution.replace_all(&text, "$1").into_owned() }
    }

    /// The existing paths in the first command that passes any to `tool`.
    pub fn list_paths(&self, tool: &str) -> Vec<String> {
        let is_path = |word: &&str| {
            (*word == "." || is_contained_relative_path(word.as_ref()))
                && self.directory.has_file(word)
        };
        let list_in_line = |line: &str| {
            let words: Vec<_> = line.split_whitespace().skip_while(|word| *word != tool).collect();
            let value_options = [
                "--cov",
                "--ignore",
                "--exclude",
                "--config",
                "--config-file",
                "-c",
                "-r",
                "-p",
                "--rootdir",
                "--cov-config",
                "--deselect",
            ];
            let operands = words
                .array_windows::<2>()
                .filter(|[previous, _]| !value_options.contains(previous));
            operands.map(|[_, word]| *word).filter(is_path).map(str::to_owned).collect::<Vec<_>>()
        };
        self.text.lines().map(list_in_line).find(|paths| !paths.is_empty()).unwrap_or_default()
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.text.split_whitespace().any(|other| other == word)
    }

    pub fn find_django_settings(&self) -> Option<String> {
        let setting = Regex::new(
            r"(?m)(?:DJANGO_SETTINGS_MODULE *=|--settings[= ]|--ds[= ]) *([\w.]+)(?:\s|$)",
        )
        .expect("the pattern is valid");
        Some(setting.captures(&self.text)?[1].to_owned())
    }
}

/// Flattens tox's TOML configuration to the lines of its INI format.
fn append_lines(text: &mut String, value: &Value) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                if key == "DJANGO_SETTINGS_MODULE" {
                    *text += "DJANGO_SETTINGS_MODULE = ";
                }
                // The default arguments of `posargs` continue the command's line.
                if table.get("replace").is_none() || key == "default" {
                    append_lines(text, value);
                    text.push(if key == "default" { ' ' } else { '\n' });
                }
            }
        }
        Value::Array(items) => {
            items.iter().for_each(|item| append_lines(text, item));
            text.push('\n');
        }
        Value::String(word) => *text += &format!("{word} "),
        _ => {}
    }
}
