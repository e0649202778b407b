//! Validates a states file.

use std::collections::HashSet;
use std::fmt::Display;

use donegate_core::support::document::Document;
use donegate_core::support::error::Result;
use donegate_core::support::text::find_similar_name;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::condition::Operand;
use super::edge::{ANY_STATE, Edge};
use super::state::{Artifact, State};
use super::{Machine, NodePolicy, ONE_INITIAL_STATE, Profile, StatesFile, get_state_pointer};
use crate::flow::graph::find_reachable;
use crate::flow::template;

const MAX_STATES: usize = 1000;
const MAX_TRANSITIONS: usize = 10_000;

/// Fields of the format that would change what runs, with where each can appear.
const UNSUPPORTED: [(&str, &[&str]); 4] = [
    ("", &["callback_timeout", "callbacks", "error_handling", "personality", "prompt_templates"]),
    ("/node_policy", &["overrides", "rhei"]),
    (
        "/states/*",
        &[
            "all_models",
            "all_targets",
            "effort",
            "execute_on",
            "gate",
            "handoff",
            "mcp_servers",
            "model",
            "prompt_template",
            "role",
            "session",
            "skills",
            "snapshot",
            "target_locked",
            "withhold_task_tooling",
        ],
    ),
    (
        "/transitions/*",
        &[
            "callback_timeout",
            "max_retries",
            "mcp_unavailable",
            "on_enter",
            "on_leave",
            "retry_delay",
            "skill_unavailable",
            "sources",
        ],
    ),
];

pub(super) fn build_machine(document: Document) -> Result<Machine> {
    reject_unsupported(&document)?;
    let file: StatesFile = document.decode()?;
    let states: IndexMap<String, State> =
        file.states.into_iter().map(|(name, state)| (name, state.unwrap_or_default())).collect();
    let validator = Validator { document: &document, states: &states };
    validator.require(
        (1..=MAX_STATES).contains(&states.len()),
        "/states",
        format_args!("a flow has from 1 to {MAX_STATES} states"),
    )?;
    validator.require(
        file.transitions.len() <= MAX_TRANSITIONS,
        "/transitions",
        format_args!("a flow has at most {MAX_TRANSITIONS} transitions"),
    )?;
    for (name, state) in &states {
        validator.validate_state(name, state)?;
    }
    let mut outgoing_edges = vec![Vec::new(); states.len() + 1];
    for (index, edge) in file.transitions.iter().enumerate() {
        validator.validate_edge(&format!("/transitions/{index}"), edge)?;
        outgoing_edges[states.get_index_of(&edge.from).unwrap_or(states.len())].push(index);
    }
    let (default_profile, profile_by_kind) =
        validator.resolve_profiles(&file.profiles, file.node_policy)?;
    let name = file.name.map(|name| name.0);
    let machine = Machine {
        name,
        states,
        edges: file.transitions,
        outgoing_edges,
        default_profile,
        profile_by_kind,
        document,
    };
    Ok(machine)
}

fn reject_unsupported(document: &Document) -> Result<()> {
    for (pattern, fields) in UNSUPPORTED {
        let pointers =
            match pattern.strip_suffix("/*").map(|parent| (parent, document.value.pointer(parent)))
            {
                Some((_, Some(Value::Object(states)))) => {
                    states.keys().map(|name| get_state_pointer(name)).collect()
                }
                Some((parent, Some(Value::Array(items)))) => {
                    (0..items.len()).map(|index| format!("{parent}/{index}")).collect()
                }
                _ => vec![pattern.to_owned()],
            };
        for (pointer, field) in pointers.iter().flat_map(|pointer| {
            fields.iter().map(move |field| (format!("{pointer}/{field}"), field))
        }) {
            if document.value.pointer(&pointer).is_some() {
                let message = format!(
                    "`{field}` is not supported, and the flow would run differently without it; remove it"
                );
                return Err(document.error_at(&pointer, message).into());
            }
        }
    }
    Ok(())
}

struct Validator<'a> {
    document: &'a Document,
    states: &'a IndexMap<String, State>,
}

impl Validator<'_> {
    fn require(&self, is_true: bool, pointer: &str, message: impl Display) -> Result<()> {
        if is_true { Ok(()) } else { Err(self.document.error_at(pointer, message).into()) }
    }

    fn require_state(&self, pointer: &str, name: &str) -> Result<&State> {
        self.states.get(name).ok_or_else(|| {
            self.document
                .error_at(pointer, format_unknown_name("state", name, self.states.keys()))
                .into()
        })
    }

    fn validate_state(&self, name: &str, state: &State) -> Result<()> {
        let pointer = get_state_pointer(name);
        let named =
            !name.trim().is_empty() && name != ANY_STATE && !name.contains(char::is_control);
        self.require(
            named,
            &pointer,
            "a state needs a name that is not `*` and has no control characters",
        )?;
        let forbid = |fields: &[&str], reason: &str| {
            fields.iter().try_for_each(|field| {
                let pointer = format!("{pointer}/{field}");
                self.require(
                    self.document.value.pointer(&pointer).is_none(),
                    &pointer,
                    format_args!("`{field}` cannot be set {reason}"),
                )
            })
        };
        let agent_fields = ["agent", "agent_mode", "agent_timeout", "target"];
        let worker_fields =
            [&agent_fields[..], &["program", "program_timeout", "attempts", "poll"]].concat();
        if state.is_final {
            forbid(
                &[&worker_fields[..], &["outputs", "checks", "check"]].concat(),
                "on a final state, which has no worker and is never left",
            )?;
            self.require(!state.gating, &pointer, "a state cannot be both `final` and `gating`")?;
        }
        if state.gating {
            forbid(&worker_fields, "on a gating state, which waits for a person")?;
        }
        if state.target.is_some() {
            forbid(
                &["agent", "agent_mode"],
                "together with `target`, which names the agent and its mode",
            )?;
        }
        if state.poll.is_some() {
            forbid(
                &["visits", "attempts"],
                "together with `poll`, whose `max_attempts` is the bound",
            )?;
        }
        match &state.program {
            Some(program) => {
                forbid(&agent_fields, "together with `program`")?;
                let words = program.get_arguments();
                let has_command = words.first().is_some_and(|word| !word.trim().is_empty());
                self.require(
                    has_command,
                    &format!("{pointer}/program"),
                    "the command is empty, or has an unclosed quote",
                )?;
                if let Some(directory) = &program.working_directory {
                    self.validate_path(&format!("{pointer}/program/working_directory"), directory)?;
                }
            }
            None => {
                forbid(&["program_timeout"], "without `program`; an agent has `agent_timeout`")?
            }
        }
        self.validate_artifacts(&format!("{pointer}/inputs"), &state.inputs, true)?;
        self.validate_artifacts(&format!("{pointer}/outputs"), &state.outputs, false)
    }

    fn validate_artifacts(
        &self,
        pointer: &str,
        artifacts: &[Artifact],
        may_be_optional: bool,
    ) -> Result<()> {
        let mut names = HashSet::new();
        for (index, artifact) in artifacts.iter().enumerate() {
            let pointer = format!("{pointer}/{index}");
            self.require(
                names.insert(&artifact.name),
                &pointer,
                format_args!("the name `{}` is used twice", artifact.name),
            )?;
            self.require(
                may_be_optional || !artifact.optional,
                &format!("{pointer}/optional"),
                "only an input may be optional",
            )?;
            self.validate_path(&format!("{pointer}/path"), &artifact.path)?;
        }
        Ok(())
    }

    fn validate_path(&self, pointer: &str, path: &str) -> Result<()> {
        template::check_path(path)
            .map_err(|message| self.document.error_at(pointer, message).into())
    }

    fn validate_edge(&self, pointer: &str, edge: &Edge) -> Result<()> {
        self.require_state(&format!("{pointer}/to"), &edge.to)?;
        if edge.from == ANY_STATE {
            return Ok(());
        }
        let from = self.require_state(&format!("{pointer}/from"), &edge.from)?;
        self.require(
            !from.is_final,
            pointer,
            format_args!("`{}` is final, so nothing leaves it", edge.from),
        )?;
        for (field, is_set) in [
            ("exit_code", edge.exit_code.is_some()),
            ("timeout", edge.timeout.is_some()),
            ("condition", edge.condition.is_some()),
        ] {
            let message = format_args!(
                "`{field}` is not supported out of a gating state, which only a person leaves"
            );
            self.require(!(from.gating && is_set), &format!("{pointer}/{field}"), message)?;
        }
        for operand in edge.get_operands() {
            let (is_defined, field) = match operand {
                Operand::Visits => (from.visits.is_some() || from.poll.is_some(), "visits"),
                Operand::PollAttempts | Operand::PollMaxAttempts => (from.poll.is_some(), "poll"),
                _ => continue,
            };
            self.require(
                is_defined,
                &format!("{pointer}/condition"),
                format_args!("this needs `{}` to set `{field}`", edge.from),
            )?;
        }
        Ok(())
    }

    fn resolve_profiles(
        &self,
        profiles: &IndexMap<String, Profile>,
        policy: Option<NodePolicy>,
    ) -> Result<(Profile, IndexMap<String, Profile>)> {
        for (name, profile) in profiles {
            let pointer = format!("/profiles/{name}");
            for (index, state) in profile.allowed.iter().enumerate() {
                self.require_state(&format!("{pointer}/allowed/{index}"), state)?;
            }
            if let Some(initial) = &profile.initial {
                self.require_state(&format!("{pointer}/initial"), initial)?;
            }
            self.require(
                profile.initial.as_ref().is_some_and(|initial| profile.allowed.contains(initial)),
                &pointer,
                "a profile needs an `initial` state, and `allowed` must contain it",
            )?;
        }
        for (name, _) in
            self.states.iter().filter(|(_, state)| state.initial && !profiles.is_empty())
        {
            let agrees = profiles.values().any(|profile| profile.initial.as_ref() == Some(name));
            self.require(
                agrees,
                &format!("{}/initial", get_state_pointer(name)),
                "`profiles` names another initial state",
            )?;
        }
        let Some(policy) = policy else {
            self.require(
                profiles.len() <= 1,
                "/profiles",
                "add `node_policy: {default: NAME}` to choose among the profiles",
            )?;
            let profile = profiles
                .values()
                .next()
                .cloned()
                .map_or_else(|| self.build_default_profile(), Ok)?;
            return Ok((profile, IndexMap::new()));
        };
        let named = |field: &str, name: &str| -> Result<Profile> {
            let missing = || {
                self.document.error_at(
                    &format!("/node_policy/{field}"),
                    format_unknown_name("profile", name, profiles.keys()),
                )
            };
            Ok(profiles.get(name).cloned().ok_or_else(missing)?)
        };
        policy.root.iter().try_for_each(|root| named("root", root).map(drop))?;
        let by_kind = policy.by_type.iter().map(|(kind, name)| {
            Ok((kind.to_lowercase(), named(&format!("by_type/{kind}"), name)?))
        });
        Ok((named("default", &policy.default)?, by_kind.collect::<Result<_>>()?))
    }

    fn build_default_profile(&self) -> Result<Profile> {
        let mut marked =
            self.states.iter().filter(|(_, state)| state.initial).map(|(name, _)| name);
        let initial = marked.next().cloned();
        self.require(marked.next().is_none(), "/states", ONE_INITIAL_STATE)?;
        Ok(Profile { initial, allowed: self.states.keys().cloned().collect() })
    }
}

/// Checks that every state has an outgoing transition, and is reachable from a profile's initial
/// state. `plan_starts` are the states of a plan's tickets, if there is a plan: a ticket that is
/// added later can then start in any allowed state that is not final.
pub fn check_paths<'a>(
    machine: &'a Machine,
    plan_starts: Option<IndexSet<&'a String>>,
) -> Result<()> {
    let validator = Validator { document: &machine.document, states: &machine.states };
    let mut reachable = HashSet::<&String>::new();
    for profile in machine.profile_by_kind.values().chain([&machine.default_profile]) {
        let list_successors = |state: &&String| {
            machine
                .list_edges_from(state)
                .map(|edge| &edge.to)
                .filter(|to| profile.allowed.contains(*to))
        };
        let is_final = |state: &&String| machine.states[*state].is_final;
        if let Some(initial) = &profile.initial {
            validator.require(
                find_reachable([initial], list_successors).iter().any(is_final),
                &get_state_pointer(initial),
                "no transitions lead from here to a state with `final: true`",
            )?;
        }
        let starts = plan_starts.iter().flat_map(|starts| {
            starts.iter().copied().chain(profile.allowed.iter().filter(|state| !is_final(state)))
        });
        reachable.extend(find_reachable(starts.chain(&profile.initial), list_successors));
    }
    for (name, state) in &machine.states {
        let pointer = get_state_pointer(name);
        validator.require(reachable.contains(name), &pointer, "this state is unreachable; add a transition into it, allow it in a profile, or remove it")?;
        let leaves = state.is_final || machine.list_edges_from(name).any(|edge| edge.to != *name);
        validator.require(
            leaves,
            &pointer,
            "no transition leaves this state; add one, or set `final: true`",
        )?;
        let loops =
            state.poll.is_none() || machine.list_edges_from(name).any(|edge| edge.to == *name);
        validator.require(
            loops,
            &format!("{pointer}/poll"),
            format_args!("a poll needs a transition from `{name}` to `{name}`"),
        )?;
    }
    Ok(())
}

/// Formats the error for an unknown `name` of `kind`, with the closest `known` name.
pub fn format_unknown_name<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a String>,
) -> String {
    let hint = find_similar_name(name, known.into_iter().map(String::as_str))
        .map(|suggestion| format!("; did you mean `{suggestion}`?"));
    format!("there is no {kind} `{name}`{}", hint.unwrap_or_default())
}
