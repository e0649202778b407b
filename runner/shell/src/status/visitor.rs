//! Walks a script, and assigns each command its context and its watch.

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound,
    IoFileRedirectTarget as Target, IoRedirect, SourceLocation,
};
use donegate_plan::Watch;

use super::analysis::{Analysis, WatchedCommand, abbreviate_command};
use super::chain;
use super::command::{Invocation, list_items, list_redirects, list_words};
use super::failing::{StatusSet, find_search_statuses};
use super::instrument::{self, Edits};
use super::source::{Source, get_byte_range, list_substitution_ranges};
use super::usage::{Context, OutputUsage, StatusUsage};
use crate::compile::{self, Script};
use crate::lint::{self, CommandTree, Link, Role};

/// How deep substitutions and `bash -c` are followed. Each level can double the quoting.
const MAX_DEPTH: usize = 8;

impl Analysis<'_> {
    /// The instrumented text of a script that a new shell process runs.
    pub fn instrument_shell(&mut self, script: &Script, context: Context) -> Option<String> {
        self.instrument_script(script, context).map(|text| instrument::add_prelude(&text))
    }

    fn instrument_script(&mut self, script: &Script, context: Context) -> Option<String> {
        let Some(program) = script.program().filter(|_| self.depth < MAX_DEPTH) else {
            self.add_unwatched(script.source(), "has syntax that donegate cannot parse");
            return None;
        };
        self.depth += 1;
        let mut visitor = Visitor {
            analysis: self,
            source: Source::new(script.source()),
            edits: Edits::default(),
        };
        let items: Vec<_> = program.complete_commands.iter().flat_map(|list| &list.0).collect();
        visitor.visit_items(&items, context);
        let text = visitor.edits.apply(script.source());
        self.depth -= 1;
        text
    }
}

/// Visits one script. A substitution's body has a visitor of its own.
struct Visitor<'a, 'root> {
    analysis: &'a mut Analysis<'root>,
    source: Source<'a>,
    edits: Edits,
}

impl Visitor<'_, '_> {
    fn visit_list(&mut self, list: &ast::CompoundList, context: Context) {
        self.visit_items(&list.0.iter().collect::<Vec<_>>(), context);
    }

    fn visit_items(&mut self, items: &[&ast::CompoundListItem], context: Context) {
        for (index, ast::CompoundListItem(chain, separator)) in items.iter().enumerate() {
            let context = match (separator, items.get(index + 1)) {
                (ast::SeparatorOperator::Async, _) => {
                    context.enter_shell(self.find_background_usage(chain, context))
                }
                (_, Some(next)) => {
                    context.with_status(chain::find_list_usage(chain, &next.0.first, context))
                }
                (_, None) => context,
            };
            self.visit_chain(chain, context);
        }
    }

    /// Watching a background command would put a subshell between it and `kill` or `$!`.
    fn find_background_usage(&mut self, chain: &ast::AndOrList, context: Context) -> StatusUsage {
        let root = self.analysis.root;
        if !root.contains("kill") {
            if !root.contains("wait") {
                self.analysis
                    .add_unwatched(&chain.to_string(), "runs in the background; add `wait`");
            } else if !root.contains("$!") {
                return context.get_overwritten_usage();
            }
        }
        StatusUsage::Final
    }

    fn visit_chain(&mut self, chain: &ast::AndOrList, context: Context) {
        let mut pipelines = vec![(Link::And, &chain.first)];
        pipelines.extend(chain.additional.iter().map(|next| match next {
            ast::AndOr::And(pipeline) => (Link::And, pipeline),
            ast::AndOr::Or(pipeline) => (Link::Or, pipeline),
        }));
        let last = pipelines.len() - 1;
        if context.status == StatusUsage::Final
            && pipelines.iter().all(|(link, _)| *link == Link::And)
        {
            return pipelines
                .iter()
                .for_each(|(_, pipeline)| self.visit_pipeline(pipeline, context));
        }
        let linked = pipelines.iter().filter(|_| last > 0);
        let trees: Vec<_> =
            linked.map(|(link, next)| (*link, CommandTree::parse(&next.to_string()))).collect();
        for (index, (_, pipeline)) in pipelines[..last].iter().enumerate() {
            let status = chain::find_chain_usage(&trees[index].1, &trees[index + 1..], context);
            self.visit_pipeline(pipeline, context.with_status(status));
        }
        self.visit_pipeline(pipelines[last].1, context);
    }

    fn visit_pipeline(&mut self, pipeline: &ast::Pipeline, mut context: Context) {
        if pipeline.bang {
            let fails_on_success = context.status == StatusUsage::Ignored;
            let is_forbidden = fails_on_success
                || context.status == StatusUsage::Final && self.analysis.options.expect_exit == 0;
            let condition = context.with_status(context.get_condition_usage());
            context = Context { fails_on_success, is_forbidden, ..condition };
        }
        let stages: Vec<_> = pipeline.seq.iter().map(Invocation::from_command).collect();
        let has_pipefail = self.analysis.root.contains("pipefail");
        for (index, (command, stage)) in pipeline.seq.iter().zip(&stages).enumerate() {
            let context = match stages.len() - index {
                1 if index == 0 => context,
                1 => Context { shell_status: context.status, ..context },
                _ => chain::find_stage_context(pipeline, &stages, index, context, has_pipefail),
            };
            self.visit_command(command, stage, context);
        }
    }

    fn visit_command(&mut self, command: &ast::Command, invocation: &Invocation, context: Context) {
        let is_exit = invocation.get_name() == "exit";
        let context = if is_exit { context.with_status(context.shell_status) } else { context };
        let statuses = self.find_own_statuses(command, invocation, context);
        let mut file_tests = Vec::new();
        if matches!(context.status, StatusUsage::Ignored | StatusUsage::Condition)
            && !statuses.contains(1)
        {
            file_tests.clone_from(&invocation.file_tests);
            let required_file =
                invocation.find_required_file().and_then(|file| shlex::try_quote(file).ok());
            file_tests.extend(required_file.map(|file| format!("-r {file}")));
        }
        let is_watched = (statuses != StatusSet::default() || !file_tests.is_empty())
            && !matches!(invocation.get_name(), "exec" | "return" | "break" | "continue");
        let range = is_watched.then(|| self.source.find_command_range(command)).flatten();
        let search_start = match (command, invocation.find_xargs_search()) {
            (ast::Command::Simple(simple), Some(index)) => list_words(simple)
                .nth(index)
                .and_then(|it| Some(it.loc.as_ref()?.start.byte_offset)),
            _ => None,
        };
        let watch = range.clone().map(|range| {
            let is_real = invocation.words.is_empty()
                || invocation.get_role().is_real()
                || matches!(invocation.get_role(), Role::Fail | Role::Exit(_));
            let hides_failure = is_real
                && (statuses.contains(0)
                    || context.status == StatusUsage::Ignored && statuses.contains(1));
            let text = abbreviate_command(&self.source.text[range]);
            self.analysis.commands.push(WatchedCommand { text, hides_failure });
            Watch {
                index: self.analysis.commands.len() - 1,
                statuses: statuses.to_ranges(),
                tests_files: !file_tests.is_empty(),
                search_statuses: search_start
                    .map_or_default(|_| find_search_statuses(context).to_ranges()),
            }
        });
        if is_watched && watch.is_none() {
            self.analysis.add_unwatched(&command.to_string(), "cannot be instrumented");
        }
        self.analysis.index.insert(self.source.text, command, watch.clone());

        let Some((range, watch)) = range.zip(watch) else {
            return self.visit_children(command, invocation, context);
        };
        if is_exit {
            let status = invocation.words.get(1).map_or("$?", String::as_str);
            return self.edits.replace(range, instrument::format_exit(&watch, status));
        }
        let may_run_shell_code = invocation.words.is_empty()
            || self.analysis.has_dynamic_code
            || !self.analysis.functions.is_empty()
            || invocation.get_role() == Role::DynamicCode;
        self.edits.replace(range.start..range.start, "{ ");
        if let Some(start) = search_start.filter(|_| !watch.search_statuses.is_empty()) {
            self.edits.replace(start..start, instrument::format_search_launcher(&watch));
        }
        self.visit_children(command, invocation, context);
        let suffix = instrument::format_suffix(&watch, &file_tests, may_run_shell_code);
        self.edits.replace(range.end..range.end, suffix);
    }

    /// The statuses of `command` that count, and that no command inside it reports.
    fn find_own_statuses(
        &self,
        command: &ast::Command,
        invocation: &Invocation,
        context: Context,
    ) -> StatusSet {
        let is_untested = context.status == StatusUsage::Ignored;
        let can_fail = match command {
            ast::Command::Simple(_) => match invocation.get_name() {
                "exit" => invocation
                    .words
                    .get(1)
                    .is_none_or(|status| status != "0" && !status.contains(['(', '`', '"'])),
                // These have no status, or return 1 for an ordinary value such as the end of input.
                "" | "echo" | "printf" | "true" | ":" | "set" | "export" | "local" | "declare"
                | "readonly" | "unset" | "read" | "let" | "shift" | "trap" | "getopts" => false,
                _ => true,
            },
            ast::Command::Compound(Compound::Arithmetic(arithmetic), _) => {
                let expression = ["==", "!=", "<=", ">="]
                    .iter()
                    .fold(arithmetic.expr.value.clone(), |text, comparison| {
                        text.replace(comparison, " ")
                    });
                is_untested
                    && !["=", "++", "--"].iter().any(|assignment| expression.contains(assignment))
            }
            ast::Command::Compound(Compound::ExtendedTest(_), _) => is_untested,
            // A function can end the subshell before a note is written.
            ast::Command::Compound(Compound::Subshell(_), _) => {
                is_untested
                    && (self.analysis.has_dynamic_code || !self.analysis.functions.is_empty())
            }
            _ => false,
        };
        if can_fail {
            self.analysis.find_statuses(invocation, context)
        } else {
            StatusSet::from_ranges(if context.fails_on_success { &[(0, 0)] } else { &[] })
        }
    }

    fn visit_children(
        &mut self,
        command: &ast::Command,
        invocation: &Invocation,
        context: Context,
    ) {
        let context = context.with_status(context.status);
        for redirect in list_redirects(command) {
            self.visit_redirect(redirect, context);
        }
        match command {
            ast::Command::Simple(simple) => self.visit_simple(simple, invocation, context),
            ast::Command::Compound(compound, _) => self.visit_compound(compound, context),
            ast::Command::Function(function) => {
                let last_command = find_last_command(&function.body.0);
                self.analysis.functions.insert(function.fname.value.clone(), last_command);
                // Each call is watched too, with its own usage.
                let context = Context::new(context.output).with_status(StatusUsage::Condition);
                self.visit_compound(&function.body.0, context);
            }
        }
    }

    fn visit_compound(&mut self, compound: &Compound, context: Context) {
        let repeated = context.with_status(context.get_overwritten_usage());
        let condition = context.with_status(context.get_condition_usage());
        // An error in a loop that polls only causes another iteration.
        let polled =
            Context { output: OutputUsage::Unread, ..context.with_status(StatusUsage::Discarded) };
        match compound {
            Compound::BraceGroup(group) => self.visit_list(&group.list, context),
            Compound::Subshell(subshell) => {
                self.visit_list(&subshell.list, context.enter_shell(context.status))
            }
            Compound::ForClause(clause) => {
                clause.values.iter().flatten().for_each(|word| self.visit_word(word, repeated));
                self.visit_list(&clause.body.list, repeated);
            }
            Compound::ArithmeticForClause(clause) => self.visit_list(&clause.body.list, repeated),
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => {
                let is_negated = clause.0.0.last().is_some_and(|item| item.0.first.bang);
                let polls = is_negated != matches!(compound, Compound::UntilClause(_));
                self.visit_list(&clause.0, if polls { polled } else { condition });
                self.visit_list(&clause.1.list, repeated);
            }
            Compound::CaseClause(clause) => {
                self.visit_word(&clause.value, repeated);
                clause
                    .cases
                    .iter()
                    .flat_map(|case| &case.cmd)
                    .for_each(|list| self.visit_list(list, context));
            }
            Compound::IfClause(clause) => {
                let others = clause
                    .elses
                    .iter()
                    .flatten()
                    .map(|other| (other.condition.as_ref(), &other.body));
                for (test, body) in
                    [(Some(&clause.condition), &clause.then)].into_iter().chain(others)
                {
                    if let Some(test) = test {
                        let is_handled =
                            chain::jumps_on_success(&CommandTree::parse(&body.to_string()));
                        self.visit_list(
                            test,
                            if is_handled {
                                context.with_status(StatusUsage::Handled)
                            } else {
                                condition
                            },
                        );
                    }
                    self.visit_list(body, context);
                }
            }
            Compound::Arithmetic(_) | Compound::ExtendedTest(_) => {
                let range = compound.location().as_ref().map(get_byte_range);
                self.visit_substitutions(range.unwrap_or_default(), repeated);
            }
            Compound::Coprocess(_) => {
                self.analysis.add_unwatched(&compound.to_string(), "is a coprocess")
            }
        }
    }

    fn visit_simple(
        &mut self,
        simple: &ast::SimpleCommand,
        invocation: &Invocation,
        context: Context,
    ) {
        let argument = context.with_status(context.get_overwritten_usage());
        // An assignment on its own has the status of its substitution.
        let has_own_status = simple.word_or_name.is_none() && context.status != StatusUsage::Final;
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            if let Item::AssignmentWord(_, word) = item {
                self.visit_word(word, if has_own_status { context } else { argument });
            }
        }
        for item in list_items(simple) {
            if let Item::ProcessSubstitution(_, subshell) = item {
                self.visit_list(&subshell.list, capture_output(argument));
            }
        }
        let shell_words = invocation.find_shell_words().unwrap_or_default();
        let inline_script = lint::find_inline_script(&shell_words);
        if !shell_words.is_empty()
            && lint::list_operands(&shell_words).all(|word| word == "pipefail")
            && !lint::has_option(&shell_words, &["--version"])
        {
            self.analysis
                .add_unwatched(&simple.to_string(), "reads its script from standard input");
        }
        for word in list_words(simple) {
            match &inline_script {
                Some((options, text)) if *text == lint::unquote(&word.value) => {
                    let has_errexit = options.contains("-e") || text.starts_with("set -e");
                    // `find -exec` tests the script's status.
                    let status = if invocation.get_name() == "find" {
                        context.get_condition_usage()
                    } else {
                        context.status
                    };
                    let context = Context { has_errexit, ..context.enter_shell(status) };
                    self.visit_inline_script(word, invocation, context);
                }
                _ => self.visit_word(word, argument),
            }
        }
        if matches!(invocation.get_name(), "eval" | "source" | ".") {
            self.analysis.has_dynamic_code = true;
        }
        if invocation.get_name() == "eval" {
            self.analysis
                .add_unwatched(&simple.to_string(), "runs code that is known only at run time");
        }
    }

    fn visit_inline_script(&mut self, word: &ast::Word, invocation: &Invocation, context: Context) {
        let text = lint::unquote(&word.value);
        let is_literal = word
            .value
            .split('\'')
            .step_by(2)
            .all(|part| !part.replace("\\\\", "").replace("\\$", "").contains(['$', '`']));
        let keeps_environment = !invocation.launchers.iter().any(|word| word == "-i");
        // `xargs -I` would also replace its string inside the notes.
        let may_edit_notes = invocation.get_name() == "xargs"
            && invocation.words.iter().any(|word| word.starts_with("-I"))
            && !invocation.words.iter().any(|word| word == "{}" || word == "-I{}");
        let script = compile::parse(&text)
            .ok()
            .filter(|_| is_literal && keeps_environment && !may_edit_notes);
        let Some((script, span)) = script.zip(word.loc.as_ref()) else {
            if text.contains([';', '|', '!', '\n', '(']) {
                self.analysis.add_unwatched(&text, "is a script that is known only at run time");
            }
            return self.visit_word(word, context.with_status(StatusUsage::Ignored));
        };
        if let Some(instrumented) = self.analysis.instrument_shell(&script, context) {
            let quoted = format!("'{}'", instrumented.replace('\'', r"'\''"));
            self.edits.replace(get_byte_range(span), quoted);
        }
    }

    fn visit_redirect(&mut self, redirect: &IoRedirect, context: Context) {
        let context = context.with_status(context.get_overwritten_usage());
        match redirect {
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, subshell)) => {
                self.visit_list(&subshell.list, capture_output(context));
            }
            IoRedirect::File(_, _, Target::Filename(word))
            | IoRedirect::HereString(_, word)
            | IoRedirect::OutputAndError(word, _) => self.visit_word(word, context),
            IoRedirect::HereDocument(_, document) if document.requires_expansion => {
                let mut lines = document.doc.value.lines();
                if let Some(line) = lines.find(|line| line.contains("$(") || line.contains('`')) {
                    self.analysis.add_unwatched(line, "is a substitution in a here-document");
                }
            }
            _ => {}
        }
    }

    fn visit_word(&mut self, word: &ast::Word, context: Context) {
        if !word.value.contains("$(") && !word.value.contains('`') {
            return;
        }
        match &word.loc {
            Some(span) => self.visit_substitutions(get_byte_range(span), context),
            None => self.analysis.add_unwatched(&word.value, "cannot be instrumented"),
        }
    }

    fn visit_substitutions(&mut self, range: std::ops::Range<usize>, context: Context) {
        let text = self.source.text.get(range.clone()).unwrap_or_default();
        for body in list_substitution_ranges(text) {
            let script = body.clone().and_then(|body| compile::parse(&text[body]).ok());
            let Some((body, script)) = body.zip(script) else {
                return self
                    .analysis
                    .add_unwatched(text, "has a substitution that donegate cannot parse");
            };
            if let Some(instrumented) =
                self.analysis.instrument_script(&script, capture_output(context))
            {
                self.edits.replace(range.start + body.start..range.start + body.end, instrumented);
            }
        }
    }
}

fn capture_output(context: Context) -> Context {
    Context { output: OutputUsage::Captured, ..context.enter_shell(context.status) }
}

fn find_last_command(body: &Compound) -> Option<Invocation> {
    let Compound::BraceGroup(group) = body else { return Some(Invocation::default()) };
    let chain = &group.list.0.last()?.0;
    if chain::is_short_if(&CommandTree::parse(&chain.to_string())) {
        return None;
    }
    chain.iter().last()?.1.seq.last().map(Invocation::from_command)
}
