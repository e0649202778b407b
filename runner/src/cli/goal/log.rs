//! `donegate goal list` and `donegate goal log`

use donegate_core::support::error::{Error, Exit, Result};
use donegate_core::support::text::format_one_line;
use serde_json::{Value, json};

use super::{GoalSelector, print_goal};
use crate::cli::global::Global;
use crate::cli::output::{print, print_json};
use crate::goal::{Goal, Goals, LogEntry, format_timestamp};
use crate::render::terminal::TextFormat;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  donegate goal list\n  donegate goal list --all --json")]
pub struct ListArgs {
    /// List the goals of every workspace
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  donegate goal log\n  donegate goal log 3fa9 --entry 17")]
pub struct LogArgs {
    #[command(flatten)]
    which: GoalSelector,
    /// Show the full report of the evaluation that has this number in the log
    #[arg(long, value_name = "N")]
    entry: Option<i64>,
}

pub fn list(args: ListArgs, goals: &Goals, global: &Global) -> Result<Exit> {
    let workspace = (!args.all).then(|| global.discover_workspace()).transpose()?;
    let listed_goals = goals.list(workspace.as_ref().map(|workspace| &*workspace.root))?;
    if global.json {
        print_json(
            &json!({"version": donegate_core::report::VERSION, "goals": Value::from_iter(listed_goals.iter().map(Goal::to_json))}),
        )?;
    } else if listed_goals.is_empty() {
        print("no goals; create one with `donegate goal new TEXT`\n")?;
    } else {
        let line = |goal: &Goal| {
            let workspace_suffix = if args.all {
                format!("  ({})", format_one_line(&goal.workspace.to_string_lossy(), 200))
            } else {
                String::new()
            };
            format!(
                "{}  {:<9}  {}  {}{workspace_suffix}\n",
                goal.id,
                goal.status.to_string(),
                format_timestamp(goal.created),
                format_one_line(&goal.objective, 80)
            )
        };
        print(&listed_goals.iter().map(line).collect::<String>())?;
    }
    Ok(Exit::Complete)
}

pub fn log(args: LogArgs, goals: &Goals, global: &Global) -> Result<Exit> {
    let goal = args.which.resolve_goal(goals, global)?;
    // One read transaction, since a concurrent evaluation may delete the oldest entries.
    let _snapshot = goals.ledger().begin_read()?;
    let entries = goals.list_events(&goal.id)?;
    if let Some(id) = args.entry {
        if entries.iter().all(|entry| entry.id != id) {
            return Err(Error::invalid(format!("the log of goal {} has no entry {id}", goal.id)));
        }
        let evaluation = goals.load_evaluation(id)?;
        let mut fields = json!(evaluation.report);
        fields["output_pruned"] = json!(evaluation.pruned);
        return print_goal(
            global,
            &goal,
            fields,
            &TextFormat::for_stdout(true).format_evaluation(&evaluation),
        );
    }
    if !global.json {
        return print_goal(
            global,
            &goal,
            json!({}),
            &entries.iter().map(format_event).collect::<String>(),
        );
    }
    // One report at a time, since together they may not fit in memory.
    print(&format!(
        r#"{{"version":{},"goal":{},"log":["#,
        donegate_core::report::VERSION,
        goal.to_json()
    ))?;
    for (index, LogEntry { id, at, kind, detail }) in entries.iter().enumerate() {
        let mut entry =
            json!({"id": id, "at": format_timestamp(*at), "kind": kind, "detail": detail});
        if kind == "evaluated" {
            entry["report"] = json!(goals.load_evaluation(*id)?.report);
        }
        print(&format!("{}{entry}", if index == 0 { "" } else { "," }))?;
    }
    print("]}\n").map(|()| Exit::Complete)
}

/// Formats an event: scalar values on its first line, and list items below.
fn format_event(LogEntry { id, at, kind, detail }: &LogEntry) -> String {
    let text = |value: &Value| {
        format_one_line(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 400)
    };
    let mut scalars = String::new();
    let mut lists = String::new();
    for (name, value) in detail.as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            Value::Array(items) => {
                lists.extend(items.iter().map(|item| format!("        {}\n", text(item))))
            }
            value if name == "tree" => scalars += &format!("  tree={:.12}", text(value)),
            value => scalars += &format!("  {name}={}", text(value)),
        }
    }
    format!("{id:>6}  {}  {kind}{scalars}\n{lists}", format_timestamp(*at))
}
