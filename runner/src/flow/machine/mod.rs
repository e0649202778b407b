//! The states file: the states that a ticket can be in, and the moves between them.

mod condition;
mod edge;
mod state;
mod validate;

use std::path::Path;

use donegate_core::support::document::Document;
use donegate_core::support::error::Result;
use donegate_core::support::input_file;
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

pub use self::condition::Operand;
pub use self::edge::{Edge, Route, Router};
pub use self::state::{Artifact, Poll, Program, Scalar, State};
pub use self::validate::{check_paths, format_unknown_name};

/// A ticket in the final state of this name blocks its dependents.
pub const CANCELLED: &str = "cancelled";

const ONE_INITIAL_STATE: &str =
    "set `initial: true` on exactly one state, or name it in `profiles`";

#[derive(Clone, Debug)]
pub struct Machine {
    pub name: Option<String>,
    pub states: IndexMap<String, State>,
    edges: Vec<Edge>,
    /// For each state, then for the wildcard, the indices of the edges that leave it.
    outgoing_edges: Vec<Vec<usize>>,
    default_profile: Profile,
    profile_by_kind: IndexMap<String, Profile>,
    pub document: Document,
}

/// A ticket's initial state and its allowed states.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a profile: a table with `initial` and `allowed`")]
pub struct Profile {
    /// `None` if the states file marks none, so that each ticket must declare its state.
    pub initial: Option<String>,
    pub allowed: IndexSet<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `states` and `transitions`")]
struct StatesFile {
    name: Option<Scalar>,
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    #[serde(default, rename = "description")]
    _description: IgnoredAny,
    /// Used only by `model` and `all_models`, which are unsupported.
    #[serde(default, rename = "models")]
    _models: IgnoredAny,
    states: IndexMap<String, Option<State>>,
    transitions: Vec<Edge>,
    #[serde(default)]
    profiles: IndexMap<String, Profile>,
    node_policy: Option<NodePolicy>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `default`")]
struct NodePolicy {
    root: Option<String>,
    default: String,
    #[serde(default)]
    by_type: IndexMap<String, String>,
}

impl Machine {
    pub fn read(file: &Path) -> Result<Self> {
        input_file::load(file, None, || validate::build_machine(Document::read(file)?))
    }

    /// The flow of a goal that has no states file: work until it is done.
    pub fn create_built_in() -> Result<Self> {
        let file = json!({
            "states": {"pending": {"initial": true}, "completed": {"final": true}},
            "transitions": [{"from": "pending", "to": "completed"}],
        });
        validate::build_machine(Document::from_value("the built-in flow", file))
    }

    /// The profile of tickets whose heading starts with `kind`, in lower case.
    pub fn get_profile(&self, kind: &str) -> &Profile {
        self.profile_by_kind.get(kind).unwrap_or(&self.default_profile)
    }

    /// The initial state of tickets whose heading starts with `kind`, in lower case.
    pub fn get_initial_state(&self, kind: &str) -> Result<&String> {
        let initial = self.get_profile(kind).initial.as_ref();
        initial.ok_or_else(|| self.document.error_at("/states", ONE_INITIAL_STATE).into())
    }

    pub fn get_edges(&self) -> &[Edge] {
        &self.edges
    }

    /// The state's own edges in file order, and then the wildcard ones.
    pub fn list_edges_from(&self, state: &str) -> impl Iterator<Item = &Edge> + use<'_> {
        let own = self.states.get_full(state).filter(|(_, _, state)| !state.is_final);
        own.into_iter()
            .flat_map(|(index, ..)| [index, self.states.len()])
            .flat_map(|source| &self.outgoing_edges[source])
            .map(|&edge| &self.edges[edge])
    }
}

/// The JSON Pointer of a state in the states file.
pub fn get_state_pointer(state: &str) -> String {
    format!("/states/{}", state.replace('~', "~0").replace('/', "~1"))
}
