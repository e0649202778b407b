//! Bash's syntax tree, reduced to what decides an exit status.

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind, IoRedirect};

use super::arguments;
use super::programs::{self, Role, VerifierKind};
use crate::compile::{self, Script};

/// How deep `bash -c` and `$(...)` are followed. Anything deeper is opaque.
const MAX_EMBEDDING: usize = 4;

#[derive(Debug, Clone)]
pub enum CommandTree {
    Call(Box<Call>),
    Not(Box<CommandTree>),
    Pipe(Vec<CommandTree>),
    /// Commands joined by `&&` and `||`. The first link is always `And`.
    Chain(Vec<(Link, CommandTree)>),
    List(Vec<CommandTree>),
    Background(Box<CommandTree>),
    Subshell(Box<CommandTree>),
    /// `bash -c`, which starts with bash's default options.
    Shell(Box<CommandTree>),
    If {
        branches: Vec<(CommandTree, CommandTree)>,
        otherwise: Option<Box<CommandTree>>,
    },
    For {
        header: String,
        repeats: bool,
        body: Box<CommandTree>,
    },
    While {
        condition: Box<CommandTree>,
        body: Box<CommandTree>,
    },
    /// Syntax that may do anything, such as a function or a `case`.
    Opaque(Vec<CommandTree>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    And,
    Or,
}

/// One simple command.
#[derive(Debug, Clone)]
pub struct Call {
    /// As its author wrote it, except for spacing.
    pub text: String,
    /// Unquoted but not expanded, without launchers such as `npx` or `timeout 5`.
    pub words: Vec<String>,
    /// The assignments and words with their quotes. It ends with the counterparts of `words`.
    pub source_words: Vec<String>,
    pub redirects: Vec<IoRedirect>,
    /// For `[[ ]]`: its unary and binary tests.
    pub predicates: Vec<ast::ExtendedTestExpr>,
    pub role: Role,
    /// Whether its standard input may be something other than the check's.
    pub has_input: bool,
    /// Whether its standard output goes somewhere other than the check's.
    pub redirected: bool,
    /// The commands of its `$(...)` and `<(...)`.
    pub embedded: Vec<CommandTree>,
}

impl Call {
    /// `words` with their quotes.
    pub fn get_quoted_words(&self) -> &[String] {
        &self.source_words[self.source_words.len().saturating_sub(self.words.len())..]
    }
}

impl CommandTree {
    /// Opaque where `source` is not bash that can be read exactly.
    pub fn parse(source: &str) -> CommandTree {
        Lowering::default().embedded(source)
    }

    pub fn from_script(script: &Script) -> CommandTree {
        Lowering::default().script(script)
    }

    pub fn list_children(&self) -> Vec<&CommandTree> {
        match self {
            CommandTree::Call(call) => call.embedded.iter().collect(),
            CommandTree::Not(inner)
            | CommandTree::Background(inner)
            | CommandTree::Subshell(inner)
            | CommandTree::Shell(inner) => vec![inner],
            CommandTree::Pipe(parts) | CommandTree::List(parts) | CommandTree::Opaque(parts) => {
                parts.iter().collect()
            }
            CommandTree::Chain(links) => links.iter().map(|(_, tree)| tree).collect(),
            CommandTree::If { branches, otherwise } => branches
                .iter()
                .flat_map(|(condition, body)| [condition, body])
                .chain(otherwise.as_deref())
                .collect(),
            CommandTree::For { body, .. } => vec![body],
            CommandTree::While { condition, body } => vec![condition, body],
        }
    }

    /// Every simple command, in the order written.
    pub fn list_calls(&self) -> Vec<&Call> {
        let mut calls = Vec::new();
        let mut pending = vec![self];
        while let Some(tree) = pending.pop() {
            if let CommandTree::Call(call) = tree {
                calls.push(&**call);
            }
            pending.extend(tree.list_children().into_iter().rev());
        }
        calls
    }

    /// Whether it is the `read` of a `while read` loop, which ends with its input.
    pub fn reads_lines(&self) -> bool {
        matches!(self, CommandTree::Call(call) if arguments::get_program_name(&call.words) == "read")
    }

    pub fn has_opaque(&self) -> bool {
        matches!(self, CommandTree::Opaque(_))
            || self.list_children().into_iter().any(CommandTree::has_opaque)
    }

    /// Whether it does more than print and succeed.
    pub fn has_effect(&self) -> bool {
        let is_inert = |call: &&Call| {
            matches!(call.role, Role::Print | Role::Exit(Some(0))) && !call.redirected
        };
        self.has_opaque() || !self.list_calls().iter().all(is_inert)
    }

    /// Whether it does nothing but print: `echo`, `true` and their like.
    pub fn only_prints(&self) -> bool {
        !self.has_opaque()
            && self.list_calls().iter().all(|call| call.role == Role::Print && !call.redirected)
    }
}

#[derive(Clone, Copy, Default)]
struct Lowering {
    depth: usize,
    has_input: bool,
    redirected: bool,
}

impl Lowering {
    fn script(self, script: &Script) -> CommandTree {
        match script.program() {
            Some(program) => self.items(program.complete_commands.iter().flat_map(|list| &list.0)),
            None => CommandTree::Opaque(Vec::new()),
        }
    }

    fn embedded(self, source: &str) -> CommandTree {
        let script = (self.depth < MAX_EMBEDDING).then(|| compile::parse(source).ok()).flatten();
        script.map_or(CommandTree::Opaque(Vec::new()), |script| {
            Lowering { depth: self.depth + 1, ..self }.script(&script)
        })
    }

    fn list(self, list: &ast::CompoundList) -> CommandTree {
        self.items(list.0.iter())
    }

    fn items<'a>(self, items: impl Iterator<Item = &'a ast::CompoundListItem>) -> CommandTree {
        let item = |ast::CompoundListItem(chain, separator): &ast::CompoundListItem| match separator
        {
            ast::SeparatorOperator::Async => CommandTree::Background(Box::new(self.chain(chain))),
            ast::SeparatorOperator::Sequence => self.chain(chain),
        };
        collapse_single(items.map(item).collect(), CommandTree::List)
    }

    fn chain(self, chain: &ast::AndOrList) -> CommandTree {
        let first = self.pipeline(&chain.first);
        if chain.additional.is_empty() {
            return first;
        }
        let rest = chain.additional.iter().map(|next| match next {
            ast::AndOr::And(pipeline) => (Link::And, self.pipeline(pipeline)),
            ast::AndOr::Or(pipeline) => (Link::Or, self.pipeline(pipeline)),
        });
        CommandTree::Chain([(Link::And, first)].into_iter().chain(rest).collect())
    }

    fn pipeline(self, pipeline: &ast::Pipeline) -> CommandTree {
        let stages = pipeline.seq.iter().enumerate().map(|(index, stage)| {
            Lowering { has_input: self.has_input || index > 0, ..self }.command(stage)
        });
        let stages = collapse_single(stages.collect(), CommandTree::Pipe);
        if pipeline.bang { CommandTree::Not(Box::new(stages)) } else { stages }
    }

    fn command(self, command: &ast::Command) -> CommandTree {
        match command {
            ast::Command::Simple(simple) => self.simple(simple),
            ast::Command::Compound(compound, redirects) => {
                let redirects = || redirects.iter().flat_map(|list| &list.0);
                let redirected = self.redirected || redirects().any(redirects_stdout);
                let has_input = self.has_input || redirects().any(redirects_stdin);
                Lowering { redirected, has_input, ..self }.compound(compound)
            }
            ast::Command::Function(function) => CommandTree::Opaque(vec![
                Lowering { has_input: true, ..self }.compound(&function.body.0),
            ]),
        }
    }

    fn compound(self, compound: &ast::CompoundCommand) -> CommandTree {
        use ast::CompoundCommand as Compound;
        let boxed = |list| Box::new(self.list(list));
        let repeat = |clause: &ast::WhileOrUntilClauseCommand| CommandTree::While {
            condition: Box::new(self.list(&clause.0)),
            body: Box::new(self.list(&clause.1.list)),
        };
        match compound {
            Compound::BraceGroup(group) => CommandTree::List(vec![self.list(&group.list)]),
            Compound::Subshell(subshell) => CommandTree::Subshell(boxed(&subshell.list)),
            Compound::IfClause(clause) => {
                let mut branches = vec![(self.list(&clause.condition), self.list(&clause.then))];
                let mut otherwise = None;
                for other in clause.elses.iter().flatten() {
                    match &other.condition {
                        Some(condition) => {
                            branches.push((self.list(condition), self.list(&other.body)))
                        }
                        None => otherwise = Some(boxed(&other.body)),
                    }
                }
                CommandTree::If { branches, otherwise }
            }
            Compound::ForClause(clause) => {
                let values: Vec<_> =
                    clause.values.iter().flatten().map(|word| word.value.as_str()).collect();
                CommandTree::For {
                    header: format!("for {} in {}", clause.variable_name, values.join(" ")),
                    repeats: values.len() > 1
                        || values.iter().any(|word| word.contains(['*', '?', '$', '{'])),
                    body: boxed(&clause.body.list),
                }
            }
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => repeat(clause),
            Compound::Arithmetic(sum) => {
                create_syntax_call(format!("(({}))", sum.expr.value), Role::Work, Vec::new())
            }
            Compound::ExtendedTest(test) => {
                let text = format!("[[ {} ]]", test.expr);
                let role =
                    programs::classify_role(&text.split(' ').map(String::from).collect::<Vec<_>>());
                create_syntax_call(text, role, list_predicates(&test.expr))
            }
            Compound::ArithmeticForClause(clause) => {
                CommandTree::Opaque(vec![self.list(&clause.body.list)])
            }
            Compound::CaseClause(clause) => CommandTree::Opaque(
                clause
                    .cases
                    .iter()
                    .flat_map(|case| &case.cmd)
                    .map(|list| self.list(list))
                    .collect(),
            ),
            Compound::Coprocess(coprocess) => CommandTree::Opaque(vec![
                Lowering { has_input: true, ..self }.command(&coprocess.body),
            ]),
        }
    }

    fn simple(self, simple: &ast::SimpleCommand) -> CommandTree {
        let name = simple.word_or_name.clone().map(Item::Word);
        let prefix = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = simple.suffix.iter().flat_map(|suffix| &suffix.0);
        let mut text = Vec::new();
        let mut words = Vec::new();
        let mut source_words = Vec::new();
        let mut redirects = Vec::new();
        let mut embedded = Vec::new();
        let mut redirected = self.redirected;
        let mut reads_file = false;
        for item in prefix.chain(&name).chain(suffix) {
            match item {
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    if matches!(item, Item::Word(_)) || !words.is_empty() {
                        words.push(unquote(&word.value));
                    }
                    embedded.extend(
                        compile::list_substitutions(&word.value)
                            .into_iter()
                            .map(|source| self.embedded(source)),
                    );
                    source_words.push(word.value.clone());
                    text.push(word.value.clone());
                }
                Item::IoRedirect(redirect) => {
                    redirected |= redirects_stdout(redirect);
                    reads_file |=
                        matches!(redirect, IoRedirect::File(_, IoFileRedirectKind::Read, _));
                    text.push(redirect.to_string().replacen("& ", "&", 1));
                    redirects.push(redirect.clone());
                }
                Item::ProcessSubstitution(kind, subshell) => {
                    let has_input =
                        self.has_input || matches!(kind, ast::ProcessSubstitutionKind::Write);
                    embedded.push(Lowering { has_input, ..self }.list(&subshell.list));
                    source_words.push("/dev/fd".into());
                    words.push("/dev/fd".into());
                    text.push(format!("{kind}{subshell}"));
                }
            }
        }
        programs::strip_launchers(&mut words);
        let has_input = self.has_input || redirects.iter().any(redirects_stdin);
        if let Some((options, source)) = programs::find_inline_script(&words) {
            let source =
                if options.is_empty() { source.into() } else { format!("set {options}\n{source}") };
            return CommandTree::Shell(Box::new(
                Lowering { redirected, has_input, ..self }.embedded(&source),
            ));
        }
        let role = match programs::classify_role(&words) {
            Role::Filter if reads_file => Role::Work,
            // The older way to write `grep -q`.
            Role::Work
                if matches!(arguments::get_program_name(&words), "grep" | "rg")
                    && text.iter().any(|part| part == "> /dev/null") =>
            {
                Role::Verifier(VerifierKind::Probe)
            }
            role => role,
        };
        CommandTree::Call(Box::new(Call {
            text: text.join(" "),
            words,
            source_words,
            redirects,
            predicates: Vec::new(),
            role,
            has_input,
            redirected,
            embedded,
        }))
    }
}

/// A word without its quotes; its expansions stay as written.
pub fn unquote(word: &str) -> String {
    match shlex::split(word) {
        Some(mut parts) if parts.len() == 1 => parts.remove(0),
        _ => word.into(),
    }
}

fn redirects_stdout(redirect: &IoRedirect) -> bool {
    use IoFileRedirectKind::{Append, Clobber, Write};
    matches!(
        redirect,
        IoRedirect::OutputAndError(..)
            | IoRedirect::File(None | Some(1), Write | Append | Clobber, _)
    )
}

fn redirects_stdin(redirect: &IoRedirect) -> bool {
    use IoFileRedirectKind::{DuplicateInput, Read, ReadAndWrite};
    matches!(
        redirect,
        IoRedirect::HereDocument(..)
            | IoRedirect::HereString(..)
            | IoRedirect::File(_, Read | ReadAndWrite | DuplicateInput, _)
    )
}

fn list_predicates(expression: &ast::ExtendedTestExpr) -> Vec<ast::ExtendedTestExpr> {
    use ast::ExtendedTestExpr::{And, Not, Or, Parenthesized};
    let mut predicates = Vec::new();
    let mut pending = vec![expression];
    while let Some(expression) = pending.pop() {
        match expression {
            And(left, right) | Or(left, right) => pending.extend([&**right, &**left]),
            Not(inner) | Parenthesized(inner) => pending.push(inner),
            predicate => predicates.push(predicate.clone()),
        }
    }
    predicates
}

fn create_syntax_call(
    text: String,
    role: Role,
    predicates: Vec<ast::ExtendedTestExpr>,
) -> CommandTree {
    CommandTree::Call(Box::new(Call {
        text,
        words: Vec::new(),
        source_words: Vec::new(),
        redirects: Vec::new(),
        predicates,
        role,
        has_input: false,
        redirected: false,
        embedded: Vec::new(),
    }))
}

fn collapse_single(
    mut parts: Vec<CommandTree>,
    many: fn(Vec<CommandTree>) -> CommandTree,
) -> CommandTree {
    if parts.len() == 1 { parts.remove(0) } else { many(parts) }
}
