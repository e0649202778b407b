//! A check's `script`: its frozen files, and the WebAssembly runtime that runs them.

mod collector;
mod javascript;
mod python;
mod python_runtime;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use donegate_fs::normalize;
use donegate_host::Program;
use serde::{Deserialize, Serialize};

pub use self::collector::{CollectedScript, SearchScope, collect_script};
pub use self::python_runtime::{PythonRuntime, RuntimeRequest};
use crate::support::error::Result;

/// The directory of a bundle that has the Python runtime and `site-packages`.
const SUPPORT_DIRECTORY: &str = ".donegate";
/// The prefix of the names of files from `site-packages`, in a gate and in a bundle.
const PACKAGE_PREFIX: &str = ".donegate/site-packages";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    JavaScript,
    Python,
}

impl Language {
    pub fn from_path(path: &str) -> Option<Self> {
        match Path::new(path).extension()?.to_str()? {
            "js" | "mjs" | "cjs" => Some(Self::JavaScript),
            "py" => Some(Self::Python),
            _ => None,
        }
    }
}

/// A script and everything that it imports. A gate stores it as JSON, and the runtimes read `entry`
/// and `files` from that.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FrozenScript {
    entry: String,
    /// The text of each file, by its path relative to `directory`.
    files: BTreeMap<String, String>,
    /// The criteria's directory: relative to the workspace, or absolute if it is outside.
    directory: PathBuf,
    /// The same for the directory that [`PACKAGE_PREFIX`] stands for.
    package_directory: Option<PathBuf>,
    /// Whether the files are from a packed bundle, which then also has the Python runtime.
    is_packed: bool,
    #[serde(skip)]
    program: OnceLock<Program>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuntimeInput<'a> {
    script: &'a FrozenScript,
    workspace: String,
    directory: String,
    is_writable: bool,
}

impl FrozenScript {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(self)
    }

    pub fn get_language(&self) -> Language {
        Language::from_path(&self.entry).unwrap_or(Language::JavaScript)
    }

    pub fn list_texts(&self) -> impl Iterator<Item = &str> {
        self.files.values().map(String::as_str)
    }

    /// Whether a file that mentions the `donegate` module has `name` as a whole word.
    pub fn may_call(&self, name: &str) -> bool {
        let mut texts = self.list_texts().filter(|text| text.contains("donegate"));
        texts.any(|text| find_word(text, name).next().is_some())
    }

    /// The first file under a path in `denied`. donegate read it for the script, which may not. A
    /// denial of the criteria's whole directory only hides the criteria from other checks.
    pub fn find_denied_file(&self, workspace: &Path, denied: &[PathBuf]) -> Option<PathBuf> {
        let directory = normalize(&workspace.join(&self.directory));
        let to_path = |name: &String| match Path::new(name).strip_prefix(PACKAGE_PREFIX) {
            Ok(rest) => Some(workspace.join(self.package_directory.as_ref()?).join(rest)),
            Err(_) => Some(normalize(&directory.join(name))),
        };
        let mut paths = self.files.keys().filter(|_| !self.is_packed).filter_map(to_path);
        paths.find(|path| {
            denied.iter().any(|denied| path.starts_with(denied) && !directory.starts_with(denied))
        })
    }

    /// Finds or builds the runtime. `bundle_directory` is the value of the check's `DONEGATE_BUNDLE`.
    pub fn load_runtime(
        &self,
        bundle_directory: Option<&Path>,
        request: RuntimeRequest<'_>,
    ) -> Result<()> {
        let program = match (self.get_language(), bundle_directory.filter(|_| self.is_packed)) {
            _ if self.program.get().is_some() => return Ok(()),
            (Language::JavaScript, _) => Program::javascript(self.is_writable()),
            (Language::Python, Some(bundle)) => {
                PythonRuntime::from_bundle(bundle).load_program()?
            }
            (Language::Python, None) => PythonRuntime::find_or_build(request)?.load_program()?,
        };
        self.program.get_or_init(|| program);
        Ok(())
    }

    /// Panics unless [`FrozenScript::load_runtime`] has succeeded.
    pub fn get_program(&self) -> &Program {
        self.program.get().expect("an evaluation loads the runtimes before it starts a check")
    }

    /// The runtime's input, as one line of JSON, for a check that starts in `cwd`.
    pub fn create_input(
        &self,
        workspace: &Path,
        cwd: &Path,
        bundle_directory: Option<&Path>,
    ) -> Vec<u8> {
        // The jail may show the workspace at another path.
        let to_relative = |path: &Path| {
            let path = match (cwd.strip_prefix(workspace), path.strip_prefix(workspace)) {
                (Ok(cwd), Ok(rest)) => {
                    cwd.iter().map(|_| Component::ParentDir).chain(rest.components()).collect()
                }
                _ => path.to_owned(),
            };
            path.to_string_lossy().into_owned()
        };
        let input = RuntimeInput {
            script: self,
            workspace: to_relative(workspace),
            directory: to_relative(&workspace.join(bundle_directory.unwrap_or(&self.directory))),
            is_writable: self.is_writable(),
        };
        let mut line = serde_json::to_vec(&input).expect("the script was decoded from JSON");
        line.push(b'\n');
        line
    }

    /// Writing needs the jail's scratch layer, which costs more than the rest of a small check.
    fn is_writable(&self) -> bool {
        self.get_language() == Language::Python || self.list_texts().any(javascript::may_write)
    }
}

/// The text after each occurrence of `word` that is not part of a longer identifier.
fn find_word<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    let is_identifier = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(word).filter_map(move |(index, _)| {
        let rest = &text[index + word.len()..];
        (!text[..index].ends_with(is_identifier) && !rest.starts_with(is_identifier))
            .then_some(rest)
    })
}
