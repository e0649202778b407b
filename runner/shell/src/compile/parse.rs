//! Parses bash with `brush-parser`, inside limits, and refuses only what bash would refuse.
//!
//! The parser is recursive, backtracks, and reads a few bash constructs incorrectly. A command
//! with such a construct is neither refused nor trusted: it has no tree, and only bash parses it.

use brush_parser::ast::Program;
use brush_parser::{ParseError, ParserOptions, Token, TokenizerError};

use super::quoting::list_substitutions;

/// Linux passes at most 128 KiB in one argument, and bash gets the command as one.
pub const MAX_BYTES: usize = 100_000;
const MAX_NESTING: usize = 32;
/// The tokenizer recurses once for each open expansion, so this bounds its stack.
const MAX_EXPANSIONS: usize = 200;
/// The parser's time can double with each level of `case` or of parentheses.
const MAX_BACKTRACKING: usize = 6;

/// A command that is not known to be a syntax error.
#[derive(Debug, Clone)]
pub struct Script {
    source: String,
    program: Option<Program>,
}

impl Script {
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The syntax tree, or `None` where the command uses syntax that only bash can parse.
    pub fn program(&self) -> Option<&Program> {
        self.program.as_ref()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    pub message: String,
    /// The byte of the command at which the error starts.
    pub offset: usize,
}

impl SyntaxError {
    fn at(source: &str, offset: usize, message: String) -> Self {
        Self { message, offset: source.floor_char_boundary(offset) }
    }

    fn from_excess_nesting() -> Self {
        let message = format!("nested more than {MAX_NESTING} levels deep; move it to a script");
        Self { message, offset: 0 }
    }
}

/// Parses a check's `run`.
pub fn parse(run: &str) -> Result<Script, SyntaxError> {
    if run.len() > MAX_BYTES {
        let message = format!("longer than {MAX_BYTES} bytes; move it to a script");
        return Err(SyntaxError { message, offset: 0 });
    }
    if let Some(offset) = run.find('\0') {
        let message = "a command cannot contain a NUL character; remove it".to_owned();
        return Err(SyntaxError { message, offset });
    }
    Ok(Script { source: run.to_owned(), program: parse_nested(run, 0)? })
}

fn parse_nested(source: &str, depth: usize) -> Result<Option<Program>, SyntaxError> {
    let (expansions, nesting) = count_expansions(source);
    if expansions > MAX_EXPANSIONS && nesting > MAX_NESTING || depth > MAX_NESTING {
        return Err(SyntaxError::from_excess_nesting());
    }
    if expansions > MAX_EXPANSIONS || may_have_empty_here_tag(source) {
        return Ok(None);
    }
    let options = ParserOptions {
        // Off in `bash -c` until an earlier line turns it on.
        enable_extended_globbing: source.contains("extglob"),
        ..ParserOptions::default()
    };
    let tokens = match brush_parser::uncached_tokenize_str(source, &options.tokenizer_options()) {
        Ok(tokens) => separate_subshells(tokens),
        Err(_) if may_be_tokenized_wrongly(source) => return Ok(None),
        Err(error) => return describe_unclosed(source, &error).map_or(Ok(None), Err),
    };
    let cost = ParseCost::estimate(&tokens);
    if depth + cost.nesting > MAX_NESTING {
        return Err(SyntaxError::from_excess_nesting());
    }
    if cost.backtracking > MAX_BACKTRACKING || tokens.windows(2).any(is_huge_descriptor) {
        return Ok(None);
    }
    let program = match brush_parser::parse_tokens(&tokens, &options) {
        Ok(program) => program,
        Err(_) if may_be_tokenized_wrongly(source) || may_be_parsed_wrongly(&tokens) => {
            return Ok(None);
        }
        Err(error) => return Err(describe_unexpected_token(source, &tokens, &error)),
    };
    if expansions > 0 && !tokens.iter().any(opens_here_document) {
        for token in &tokens {
            for body in list_substitutions(token.to_str()) {
                match parse_nested(body, depth + cost.nesting + 1) {
                    Ok(_) => {}
                    Err(_) if may_be_tokenized_wrongly(source) => return Ok(None),
                    Err(error) => {
                        let start = token.location().start.byte_offset;
                        return Err(SyntaxError::at(source, start, error.message));
                    }
                }
            }
        }
    }
    Ok(Some(program))
}

/// How many expansions open, and how deep they nest, with no regard to quoting.
fn count_expansions(source: &str) -> (usize, usize) {
    let mut count = 0;
    let mut open = 0_usize;
    let mut deepest = 0;
    for pair in source.as_bytes().windows(2) {
        match pair {
            [b'$', b'(' | b'{' | b'['] => {
                count += 1;
                open += 1;
            }
            [_, b')' | b'}' | b']'] => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    (count, deepest)
}

/// The tokenizer does not terminate on a here-document whose tag it takes to be empty.
fn may_have_empty_here_tag(source: &str) -> bool {
    let has_expansion = source.contains("$(") || source.contains("$[");
    source.split("<<").skip(1).any(|after| {
        let after = after.replace("\\\n", "");
        let after = after.strip_prefix('-').unwrap_or(&after);
        let tag = after.trim_start_matches([' ', '\t']);
        let blanks = after.len() - tag.len();
        let is_word = tag.starts_with(|c: char| c.is_alphanumeric() || "'\"_".contains(c));
        tag.starts_with("''")
            || tag.starts_with("\"\"")
            || tag.starts_with(char::is_whitespace)
            || has_expansion && (blanks > 1 || blanks == 1 && !is_word)
    })
}

/// Inside an expansion the tokenizer knows no comments, `case` patterns or late here-documents.
fn may_be_tokenized_wrongly(source: &str) -> bool {
    let inside = source.find("$(").or_else(|| source.find("${"));
    let inside = inside.map_or("", |start| &source[start..]);
    inside.contains("esac")
        || inside.contains('#') && inside.contains('\n')
        || source.contains("<<") && (source.contains('\n') || !inside.is_empty())
        || source.contains("((") && source.contains("))") && source.contains(['{', '#', '['])
        || ["$\\\n", "\\$'", "$$'"].iter().any(|s| source.contains(s))
}

/// Whether `tokens` contain syntax for which bash is more permissive than the parser.
fn may_be_parsed_wrongly(tokens: &[Token]) -> bool {
    let has = |text: &str| tokens.iter().any(|token| token.to_str() == text);
    has("coproc")
        || has("select") && (has("done") || has("}"))
        || has("for") && has("{") && has("}")
        || has("[[") && has("]]")
        || has("case") && has("esac")
        || tokens.iter().any(opens_here_document)
        || tokens.windows(2).any(|pair| {
            let left = pair[0].to_str();
            let right = pair[1].to_str();
            let touches =
                pair[0].location().end.byte_offset == pair[1].location().start.byte_offset;
            let opens = right == "(" && touches && has(")");
            opens && (left.ends_with('=') || matches!(left, "(" | "<" | ">"))
                || left == "!" && right == "time"
                || left.contains('=') && is_reserved(right)
        })
        || tokens.windows(3).any(|three| {
            matches!(&three[0], Token::Operator(text, _) if text.contains(['<', '>']))
                && is_reserved(three[2].to_str())
        })
}

fn is_reserved(word: &str) -> bool {
    let words =
        "! { } [[ ]] case do done elif else esac fi for function if in select then until while";
    words.split(' ').any(|reserved| reserved == word)
}

fn opens_here_document(token: &Token) -> bool {
    matches!(token, Token::Operator(text, _) if text == "<<" || text == "<<-")
}

/// The parser panics on a descriptor that does not fit 32 bits.
fn is_huge_descriptor(pair: &[Token]) -> bool {
    let digits = pair[0].to_str();
    digits.bytes().all(|byte| byte.is_ascii_digit())
        && digits.parse::<i32>().is_err()
        && pair[1].to_str().starts_with(['<', '>'])
}

/// Puts a line break between `( (`, which the parser would take for the `((` of arithmetic.
fn separate_subshells(tokens: Vec<Token>) -> Vec<Token> {
    let mut separated: Vec<Token> = Vec::with_capacity(tokens.len());
    for token in tokens {
        let is_separated = |last: &Token| {
            last.to_str() == "("
                && last.location().end.byte_offset < token.location().start.byte_offset
        };
        if token.to_str() == "(" && separated.last().is_some_and(is_separated) {
            separated.push(Token::Operator("\n".to_owned(), token.location().clone()));
        }
        separated.push(token);
    }
    separated
}

/// Upper bounds on the parser's recursion and backtracking for a list of tokens.
#[derive(Default)]
struct ParseCost {
    nesting: usize,
    backtracking: usize,
}

impl ParseCost {
    fn estimate(tokens: &[Token]) -> Self {
        let mut cost = Self::default();
        // For each open construct: the token that closes it, and the backtracking levels so far.
        let mut open: Vec<(&str, usize)> = Vec::new();
        let mut previous = "";
        let mut starts_command = true;
        let mut prefixes = 0;
        for token in tokens {
            let text = token.to_str();
            let is_operator = matches!(token, Token::Operator(..));
            let is_syntax = is_operator || starts_command;
            let levels = open.last().map_or(0, |(_, levels)| *levels);
            match text {
                "(" => open.push((")", levels + 1)),
                "case" if is_syntax => open.push(("esac", levels + 1)),
                "if" if is_syntax => open.push(("fi", levels)),
                "{" if is_syntax => open.push(("}", levels)),
                "for" | "select" | "until" | "while" if is_syntax => open.push(("done", levels)),
                _ if is_syntax && open.last().is_some_and(|(end, _)| *end == text) => {
                    open.pop();
                }
                _ => {}
            }
            prefixes = match text {
                "!" | "coproc" => prefixes + 1,
                "(" | "\n" => prefixes,
                _ => 0,
            };
            cost.nesting = cost.nesting.max(open.len() + prefixes / 2);
            cost.backtracking = cost.backtracking.max(levels);
            starts_command = is_operator && !text.contains(['<', '>'])
                || starts_command
                    && (is_reserved(text) || matches!(text, "time" | "-p" | "coproc"))
                || matches!(previous, "function" | "coproc" | "for");
            previous = text;
        }
        cost
    }
}

/// The error for something left open, or `None` where bash lets the end of input close it.
fn describe_unclosed(source: &str, error: &TokenizerError) -> Option<SyntaxError> {
    use TokenizerError as E;
    let (what, start) = match error {
        E::UnterminatedSingleQuote(at) | E::UnterminatedAnsiCQuote(at) => ("'", at.byte_offset),
        E::UnterminatedDoubleQuote(at) => ("\"", at.byte_offset),
        E::UnterminatedBackquote(at) => ("`", at.byte_offset),
        E::UnterminatedVariable => ("${", usize::MAX),
        E::UnterminatedExpansion | E::UnterminatedCommandSubstitution => ("$(", usize::MAX),
        _ => return None,
    };
    let message = format!("{what} is never closed; close it, or put \\ before it");
    Some(SyntaxError::at(source, start, message))
}

fn describe_unexpected_token(source: &str, tokens: &[Token], error: &ParseError) -> SyntaxError {
    // In `app/(group)/page.tsx` the parser stops one token late, because it expects a function.
    let in_path = tokens.windows(2).find(|pair| {
        matches!(&pair[0], Token::Word(text, _) if text.ends_with('/')) && pair[1].to_str() == "("
    });
    let near = match error {
        ParseError::ParsingNear(at) => {
            tokens.iter().find(|t| t.location().start.byte_offset == at.byte_offset)
        }
        _ => None,
    };
    let Some(token) = in_path.map(|pair| &pair[1]).or(near) else {
        let message = "the command ends too early; finish or close what it begins".to_owned();
        return SyntaxError::at(source, usize::MAX, message);
    };
    let message = match token.to_str() {
        "\n" => "unexpected end of line".to_owned(),
        text => format!("unexpected `{text}`; quote it if it is meant as text"),
    };
    SyntaxError::at(source, token.location().start.byte_offset, message)
}
