//! What `&&`, `||`, `|` and the next command of a list do with a status.

use brush_parser::ast;

use super::command::Invocation;
use super::usage::{Context, OutputUsage, StatusUsage};
use crate::lint::{self, Call, CommandTree, Link, Role, VerifierKind};

/// The commands of `tree` that always run.
fn list_direct_calls(tree: &CommandTree) -> Vec<&Call> {
    match tree {
        CommandTree::Call(call) => vec![call],
        CommandTree::List(items) => items.iter().flat_map(list_direct_calls).collect(),
        _ => Vec::new(),
    }
}

fn is_assignment(call: &Call) -> bool {
    call.words.is_empty()
        && (call.role == Role::Setup || call.text.contains(['=', '+']))
        && !matches!(call.role, Role::Verifier(_))
}

fn is_jump(call: &Call) -> bool {
    matches!(call.role, Role::Exit(_) | Role::Jump | Role::Fail)
        || lint::get_program_name(&call.words) == "return"
}

fn is_success_jump(call: &Call) -> bool {
    match &call.words[..] {
        [name, status] if name == "exit" || name == "return" => status == "0",
        _ => lint::get_program_name(&call.words) == "break",
    }
}

/// Whether `tree` ends a loop or the script successfully, so that not running it is no pass.
pub fn jumps_on_success(tree: &CommandTree) -> bool {
    list_direct_calls(tree).into_iter().any(is_success_jump)
}

/// The usage of the status of `tree`, which `rest` follows in a chain of `&&` and `||`.
pub fn find_chain_usage(
    tree: &CommandTree,
    rest: &[(Link, CommandTree)],
    context: Context,
) -> StatusUsage {
    let handler_index = rest.iter().position(|(link, _)| *link == Link::Or);
    let (on_success, on_failure) = rest.split_at(handler_index.unwrap_or(rest.len()));
    let action = on_success.last().map(|(_, action)| action);
    let action_calls = action.map(list_direct_calls).unwrap_or_default();
    if context.status == StatusUsage::Discarded {
        return StatusUsage::Discarded;
    }
    if action.is_some_and(jumps_on_success) {
        return StatusUsage::Handled;
    }
    if action_calls.iter().any(|call| is_jump(call) || is_assignment(call)) {
        return StatusUsage::Condition;
    }
    let Some((_, handler)) = on_failure.first() else {
        let is_untested = context.status == StatusUsage::Ignored;
        let is_condition = is_untested && action.is_some_and(|it| guards_action(tree, it, context));
        return if is_condition { StatusUsage::Condition } else { context.status };
    };
    let handler_calls = list_direct_calls(handler);
    let continues_as_success =
        |call: &&Call| is_success_jump(call) || call.role == Role::Jump || is_assignment(call);
    match &handler_calls[..] {
        _ if context.status == StatusUsage::Condition => StatusUsage::Condition,
        [call] if call.text == "true" || call.text == ":" => StatusUsage::Discarded,
        _ if !handler.only_prints()
            && handler.list_calls().iter().any(|call| call.text.contains("$?")) =>
        {
            StatusUsage::Read
        }
        _ if action.is_some() => StatusUsage::Condition,
        _ if handler.only_prints() => StatusUsage::Fallback,
        calls if calls.iter().any(continues_as_success) => StatusUsage::Condition,
        _ => StatusUsage::Handled,
    }
}

/// Whether `condition && action` is a short `if`, and not two assertions.
fn guards_action(condition: &CommandTree, action: &CommandTree, context: Context) -> bool {
    let find_last_role = |tree: &CommandTree| {
        let call = find_last_call(tree)?;
        let is_lookup = matches!(lint::get_program_name(&call.words), "command" | "type" | "which");
        let is_arithmetic = call.text.starts_with("((");
        Some(if is_lookup || is_arithmetic {
            Role::Verifier(VerifierKind::Probe)
        } else {
            call.role
        })
    };
    match (find_last_role(condition), find_last_role(action)) {
        (_, Some(Role::Verifier(VerifierKind::Probe | VerifierKind::Guard))) => false,
        (Some(Role::Verifier(VerifierKind::Guard)), _) => true,
        // `&& echo PASS` reports an assertion, unless the check reads what is printed.
        _ if action.only_prints() => {
            matches!(context.output, OutputUsage::ExpectedAbsent | OutputUsage::Captured)
        }
        (Some(Role::Verifier(VerifierKind::Probe)), Some(Role::Work)) => {
            let program = find_last_call(action).map(|call| lint::get_program_name(&call.words));
            !matches!(program, Some("grep" | "rg" | "diff" | "cmp"))
        }
        (Some(Role::Verifier(VerifierKind::Probe)), action) => {
            !matches!(action, Some(Role::Verifier(_)))
        }
        _ => false,
    }
}

/// Whether `tree` is `STRING_TEST && echo`, whose failure only means that nothing was printed.
pub fn is_short_if(tree: &CommandTree) -> bool {
    let CommandTree::Chain(links) = tree else { return false };
    matches!(&links[..], [(_, CommandTree::Call(test)), (Link::And, action)] if test.role == Role::Verifier(VerifierKind::Guard) && action.only_prints())
}

fn find_last_call(tree: &CommandTree) -> Option<&Call> {
    match tree {
        CommandTree::Call(call) => Some(call),
        _ => find_last_call(tree.list_children().pop()?),
    }
}

/// The usage of the status of `previous`, which `next` follows in a list.
pub fn find_list_usage(
    previous: &ast::AndOrList,
    next: &ast::Pipeline,
    context: Context,
) -> StatusUsage {
    let text = next.to_string();
    // Later lines of a compound command see the statuses of its own commands.
    let text = text.trim_start_matches(['{', '(', ' ', '\n']).lines().next().unwrap_or_default();
    let is_printed = text.starts_with("echo ") || text.starts_with("printf ");
    let is_printed_only = is_printed && context.output == OutputUsage::Unread;
    match text {
        _ if is_printed_only => context.get_overwritten_usage(),
        _ if text.contains("PIPESTATUS") => StatusUsage::Discarded,
        _ if text.contains("$?") || text.contains("${?}") => {
            if is_printed {
                StatusUsage::Handled
            } else {
                StatusUsage::Read
            }
        }
        "exit" => context.shell_status,
        "return" => StatusUsage::Condition,
        _ if examines_output_file(previous, next) => StatusUsage::Condition,
        _ => context.get_overwritten_usage(),
    }
}

/// Whether `next` tests what `previous` wrote, as in `tool 2> log; grep -q usage log`.
fn examines_output_file(previous: &ast::AndOrList, next: &ast::Pipeline) -> bool {
    let ([writer], [reader]) = (&previous.first.seq[..], &next.seq[..]) else { return false };
    let writer = Invocation::from_command(writer);
    if writer.output_files.is_empty()
        || writer.verifies_or_builds()
        || !previous.additional.is_empty()
    {
        return false;
    }
    let reader = Invocation::from_command(reader);
    let needs_content = reader.is_search() || lint::has_option(&reader.words, &["-s"]);
    let is_negated = next.bang || reader.words.iter().any(|word| word == "!");
    needs_content
        && !is_negated
        && writer.output_files.iter().any(|file| reader.words.contains(file))
}

/// The context of the stage at `index`, which is not the last one. `context` is the pipeline's.
pub fn find_stage_context(
    pipeline: &ast::Pipeline,
    stages: &[Invocation],
    index: usize,
    context: Context,
    has_pipefail: bool,
) -> Context {
    let stage = &stages[index];
    let downstream = &stages[index + 1..];
    // `eslint . | grep src` selects lines to show, whereas `eslint . | grep -q src` tests them.
    let shows_results =
        stages[0].runs_tests_or_linter() && context.status != StatusUsage::Condition;
    let is_filter = |stage: &Invocation| {
        stage.is_filter() || shows_results && stage.is_search() && !stage.has_flag('q', "--quiet")
    };
    let Some(tester) = downstream.iter().find(|stage| !is_filter(stage)) else {
        let status = match context.status {
            StatusUsage::Discarded | StatusUsage::Fallback => context.status,
            StatusUsage::Condition | StatusUsage::Read | StatusUsage::Handled if has_pipefail => {
                context.status
            }
            _ => StatusUsage::Ignored,
        };
        let reads_data = |stage: &Invocation| matches!(stage.get_name(), "" | "wc" | "xargs");
        let allows_no_match = context.allows_no_match
            || index > 0 && is_filter(stage)
            || downstream.iter().any(reads_data);
        return Context { allows_no_match, ..context.enter_shell(status) };
    };
    let is_searched = tester.is_search() && std::ptr::eq(tester, &downstream[0]);
    let status = match context.status {
        StatusUsage::Discarded => return context.enter_shell(StatusUsage::Discarded),
        // The output of a program that failed cannot show that some text is absent.
        // A linter is exempt, since `! tsc | grep src/new` tolerates its findings in other files.
        _ if pipeline.bang
            && tester.is_search()
            && stage.get_role() != Role::Verifier(VerifierKind::Linter) =>
        {
            StatusUsage::Ignored
        }
        StatusUsage::Condition => StatusUsage::Condition,
        _ if stage.runs_tests() && tester.is_search() && !searches_for_failure(tester) => {
            StatusUsage::Ignored
        }
        // The error message is examined, so only a program that did not run counts.
        _ if is_searched && stage.merges_stderr => StatusUsage::Discarded,
        _ => StatusUsage::Condition,
    };
    Context { output: OutputUsage::Captured, ..context.enter_shell(status) }
}

/// Whether `search` expects its input to report a failure, as in `pytest | grep -q '1 failed'`.
fn searches_for_failure(search: &Invocation) -> bool {
    let words = search.words.join(" ").to_lowercase();
    (words.contains("fail") || words.contains("error")) && !words.contains("0 fail")
}
