//! Turns a syntax tree into a plan, or finds the first word that is not supported.

use brush_parser::ast;
use donegate_interpreter::{get_argument_validator, is_special};
use donegate_plan::{
    Chain, Command, Condition, List, Piece, Pipeline, Redirect, Stage, Stream, Word,
};

use super::FallbackReason;
use super::context::{Lowered, Lowering};
use super::parse::Script;
use super::word::{get_literal_text, is_name};

const SYNTAX: &str = "is syntax that is not compiled";
const REDIRECTION: &str = "is a redirection that is not compiled";

impl Lowering<'_> {
    pub fn script(&mut self, script: &Script) -> Lowered<List> {
        let program = script.program().filter(|program| !program.complete_commands.is_empty());
        let program = program.ok_or_else(|| FallbackReason::new(script.source(), SYNTAX))?;
        // The tokenizer drops these two characters even where bash keeps them.
        if script.source().contains("\\\\\n") || script.source().contains("$\\\n") {
            return Err(FallbackReason::new("\\", "ends a line in a way that is not compiled"));
        }
        let items = program.complete_commands.iter().flat_map(|list| &list.0);
        let source = self.watches.map(|_| script.source().to_owned()).unwrap_or_default();
        let outer_source = std::mem::replace(&mut self.source, source);
        let list = items.map(|item| self.chain(item)).collect();
        self.source = outer_source;
        list
    }

    pub fn lower_nested<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.enclosing_count += 1;
        let lowered = lower(self);
        self.enclosing_count -= 1;
        lowered
    }

    fn list(&mut self, list: &ast::CompoundList) -> Lowered<List> {
        self.lower_nested(|this| list.0.iter().map(|item| this.chain(item)).collect())
    }

    fn chain(
        &mut self,
        ast::CompoundListItem(chain, separator): &ast::CompoundListItem,
    ) -> Lowered<Chain> {
        let mut lowered = vec![(Condition::Always, self.pipeline(&chain.first)?)];
        for link in &chain.additional {
            lowered.push(match link {
                ast::AndOr::And(pipeline) => (Condition::AfterSuccess, self.pipeline(pipeline)?),
                ast::AndOr::Or(pipeline) => (Condition::AfterFailure, self.pipeline(pipeline)?),
            });
        }
        match separator {
            ast::SeparatorOperator::Sequence => Ok(lowered),
            ast::SeparatorOperator::Async => Err(FallbackReason::new("&", SYNTAX)),
        }
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) -> Lowered<Pipeline> {
        let stages = |this: &mut Self| {
            pipeline.seq.iter().map(|command| this.watched_stage(command)).collect::<Lowered<_>>()
        };
        let stages = match pipeline.seq.len() {
            _ if pipeline.timed.is_some() => Err(FallbackReason::new("time", SYNTAX)),
            0 => Err(FallbackReason::new("!", "negates nothing")),
            1 if !pipeline.bang => stages(self),
            _ => self.lower_nested(stages),
        }?;
        Ok(Pipeline { negated: pipeline.bang, stages })
    }

    fn watched_stage(&mut self, command: &ast::Command) -> Lowered<Stage> {
        let mut stage = self.stage(command)?;
        if let Some(watches) = self.watches {
            stage.watch = watches.get(&self.source, command).ok_or_else(|| {
                FallbackReason::new(command, "has a status that only bash can watch")
            })?;
        }
        Ok(stage)
    }

    fn stage(&mut self, command: &ast::Command) -> Lowered<Stage> {
        match command {
            ast::Command::Simple(simple) => self.simple(simple),
            ast::Command::Compound(compound, redirects) => {
                let mut stage =
                    Stage { command: self.compound(compound)?, redirects: Vec::new(), watch: None };
                for redirect in redirects.iter().flat_map(|list| &list.0) {
                    self.redirect(redirect, &mut stage.redirects)?;
                }
                Ok(stage)
            }
            ast::Command::Function(function) => {
                Err(FallbackReason::new(&function.fname, "is a function, which is not compiled"))
            }
        }
    }

    fn compound(&mut self, compound: &ast::CompoundCommand) -> Lowered<Command> {
        use ast::CompoundCommand as C;
        let keyword = match compound {
            C::BraceGroup(group) => return Ok(Command::Group(self.list(&group.list)?)),
            C::Subshell(subshell) => return Ok(Command::Subshell(self.list(&subshell.list)?)),
            C::ForClause(ast::ForClauseCommand {
                variable_name,
                values: Some(values),
                body,
                ..
            }) => {
                let name = validate_assignable(variable_name)?;
                let values = self.words(values)?;
                return Ok(Command::For { name, values, body: self.list(&body.list)? });
            }
            C::IfClause(clause) => {
                let mut branches = vec![(self.list(&clause.condition)?, self.list(&clause.then)?)];
                let mut otherwise = Vec::new();
                for clause in clause.elses.iter().flatten() {
                    match &clause.condition {
                        Some(condition) => {
                            branches.push((self.list(condition)?, self.list(&clause.body)?))
                        }
                        None => otherwise = self.list(&clause.body)?,
                    }
                }
                return Ok(Command::If(branches, otherwise));
            }
            C::ForClause(_) | C::ArithmeticForClause(_) => "for",
            C::Arithmetic(_) => "((",
            C::ExtendedTest(_) => "[[",
            C::CaseClause(_) => "case",
            C::WhileClause(_) => "while",
            C::UntilClause(_) => "until",
            C::Coprocess(_) => "coproc",
        };
        Err(FallbackReason::new(keyword, SYNTAX))
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) -> Lowered<Stage> {
        use ast::CommandPrefixOrSuffixItem as Item;
        let prefix = simple.prefix.as_ref().map_or(&[][..], |prefix| &prefix.0);
        let Some(name) = &simple.word_or_name else {
            let assignments =
                prefix.iter().map(|item| self.assignment(item)).collect::<Lowered<_>>()?;
            return Ok(Stage {
                command: Command::Assign(assignments),
                redirects: Vec::new(),
                watch: None,
            });
        };
        let tool = match &self.words([name])?[..] {
            [word] if name.value == "[" || !name.value.contains('[') => get_literal_text(word),
            _ => None,
        };
        let tool = tool.ok_or_else(|| FallbackReason::new(name, "is not a compiled tool"))?;
        // Bash decides whether `set -e` applies to a command before the command has run.
        if tool == "set" && self.enclosing_count > 0 {
            return Err(FallbackReason::new("set", "is compiled only outside other commands"));
        }
        let validate_arguments = get_argument_validator(&tool)?;

        let items = || prefix.iter().chain(simple.suffix.iter().flat_map(|suffix| &suffix.0));
        let has_redirect = items().any(|item| matches!(item, Item::IoRedirect(_)));
        let mut args = Vec::new();
        let mut redirects = Vec::new();
        for (index, item) in items().enumerate() {
            match item {
                Item::IoRedirect(redirect) => self.redirect(redirect, &mut redirects)?,
                Item::ProcessSubstitution(kind, _) => {
                    return Err(FallbackReason::new(format!("{kind}("), SYNTAX));
                }
                Item::AssignmentWord(_, word) if index < prefix.len() => {
                    return Err(FallbackReason::new(
                        word,
                        "sets a variable for one command, which is not compiled",
                    ));
                }
                Item::Word(word) if has_redirect && names_descriptor(&word.value) => {
                    return Err(FallbackReason::new(word, REDIRECTION));
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    args.extend(self.words([word])?)
                }
            }
        }
        let samples = args.iter().map(|word| get_sample_text(word, self.sample_values));
        validate_arguments(&samples.collect::<Vec<_>>())?;
        Ok(Stage { command: Command::Call { tool, args }, redirects, watch: None })
    }

    fn assignment(&mut self, item: &ast::CommandPrefixOrSuffixItem) -> Lowered<(String, Word)> {
        let text = item.to_string();
        match text.split_once('=') {
            Some((name, value)) if is_name(name) => {
                Ok((validate_assignable(name)?, self.word(value)?))
            }
            _ => Err(FallbackReason::new(text, SYNTAX)),
        }
    }

    fn redirect(&mut self, redirect: &ast::IoRedirect, lowered: &mut Vec<Redirect>) -> Lowered<()> {
        use ast::{IoFileRedirectKind as Kind, IoFileRedirectTarget as Target};
        let unsupported = || {
            FallbackReason::new(
                redirect.to_string().lines().next().unwrap_or_default(),
                REDIRECTION,
            )
        };
        let stream = |number: &str| match number {
            "1" => Ok(Stream::Out),
            "2" => Ok(Stream::Err),
            _ => Err(unsupported()),
        };
        let is_null =
            |word: &ast::Word| ["/dev/null", "\"/dev/null\""].contains(&word.value.as_str());
        let (descriptor, kind, target) = match redirect {
            ast::IoRedirect::OutputAndError(word, _) if is_null(word) => {
                lowered.extend([Stream::Out, Stream::Err].map(Redirect::Discard));
                return Ok(());
            }
            ast::IoRedirect::File(descriptor, kind, target) => (descriptor, kind, target),
            _ => return Err(unsupported()),
        };
        let written = || stream(&descriptor.unwrap_or(1).to_string());
        lowered.push(match (kind, target) {
            (Kind::Read, Target::Filename(word)) if descriptor.unwrap_or(0) == 0 => {
                let [word] = self.words([word])?.try_into().map_err(|_| unsupported())?;
                Redirect::Read(word)
            }
            (Kind::Write | Kind::Append, Target::Filename(word)) if is_null(word) => {
                Redirect::Discard(written()?)
            }
            (Kind::DuplicateOutput, Target::Duplicate(_) | Target::Fd(_)) => {
                Redirect::Join { stream: written()?, into: stream(&target.to_string())? }
            }
            _ => return Err(unsupported()),
        });
        Ok(())
    }
}

fn validate_assignable(name: &str) -> Lowered<String> {
    if is_name(name) && !is_special(name) {
        Ok(name.to_owned())
    } else {
        Err(FallbackReason::new(name, "is a variable that bash or a tool acts on"))
    }
}

/// Before a redirection, bash treats `{name}` as a variable that receives a descriptor.
fn names_descriptor(word: &str) -> bool {
    word.strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
        .is_some_and(|inner| !inner.contains([',', '.']))
}

/// `word` with each expansion replaced by its entry in `values`, or else by `1`, which is a valid
/// count, pattern and path. The guest validates the expanded words again.
fn get_sample_text(word: &Word, values: &[(&str, &str)]) -> String {
    let texts = word.iter().map(|part| match &part.piece {
        Piece::Text(text) => text.as_str(),
        Piece::Variable(name) => (values.iter().find(|(key, _)| key == name))
            .filter(|(_, value)| part.quoted || !value.contains(char::is_whitespace))
            .map_or("1", |(_, value)| value),
        _ => "1",
    });
    texts.collect()
}
