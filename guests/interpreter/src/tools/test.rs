//! Bash's `test` and `[`, whose grammar depends on the argument count.

use donegate_abi::files::{Access, Kind};

use crate::call::{Call, ParseResult, Tool};
use crate::state::ShellState;
use crate::stop::{ShellResult, Unsupported, classify_fs_error, reject_if, unsupported};
use crate::variables::contains_word;

const UNARY: &str = "-a -d -e -f -h -L -n -r -s -x -z";
const OTHER_UNARY: &str = "-b -c -g -G -k -N -o -O -p -R -S -t -u -v -w";
const BINARY: &str = "= == != -eq -ne -lt -le -gt -ge -nt -ot";
const OTHER_BINARY: &str = "< > -ef =~ !~";

enum Test {
    Constant(bool),
    Unary(String, String),
    Binary(String, String, String),
    Not(Box<Test>),
    /// `-a` or `-o`. Bash evaluates both sides.
    Logical(bool, Box<Test>, Box<Test>),
    /// The invalid argument and the error message.
    Malformed(String, &'static str),
}

pub fn parse(args: &[String]) -> ParseResult {
    let words: Vec<&str> = args.iter().map(String::as_str).collect();
    Ok(Box::new(parse_test(&words)?))
}

pub fn parse_bracketed(args: &[String]) -> ParseResult {
    match args.split_last() {
        Some((last, args)) if last == "]" => parse(args),
        _ => Err(Unsupported::new("[", "has no closing `]`")),
    }
}

fn parse_test(words: &[&str]) -> Result<Test, Unsupported> {
    let reject = |word| Unsupported::new(word, "is a test that is not compiled");
    Ok(match *words {
        [] => Test::Constant(false),
        [word] => Test::Constant(!word.is_empty()),
        [operator, operand] if contains_word(UNARY, operator) => {
            Test::Unary(operator.into(), operand.into())
        }
        [operator, _] if contains_word(OTHER_UNARY, operator) => return Err(reject(operator)),
        [left, operator, right] if contains_word(BINARY, operator) => {
            Test::Binary(left.into(), operator.into(), right.into())
        }
        [_, operator, _] if contains_word(OTHER_BINARY, operator) => return Err(reject(operator)),
        [left, "-a", right] => Test::Constant(!left.is_empty() && !right.is_empty()),
        [left, "-o", right] => Test::Constant(!left.is_empty() || !right.is_empty()),
        ["!", ref rest @ ..] if rest.len() <= 3 => Test::Not(Box::new(parse_test(rest)?)),
        [word, _] => Test::Malformed(word.into(), "unary operator expected"),
        ["(", ref inner @ .., ")"] if inner.len() <= 2 => parse_test(inner)?,
        [first, word, last] if !first.starts_with('(') && !last.starts_with(')') => {
            Test::Malformed(word.into(), "binary operator expected")
        }
        _ if words.len() <= 64 => parse_compound(words).ok_or_else(|| reject(words[0]))?,
        _ => return Err(reject(words[0])),
    })
}

/// Parses tests joined by `-a` and `-o`, provided that no operand resembles an operator.
fn parse_compound(words: &[&str]) -> Option<Test> {
    for (connective, is_and) in [("-o", false), ("-a", true)] {
        if let Some(index) = words.iter().position(|word| *word == connective) {
            let left = parse_compound(&words[..index])?;
            let right = parse_compound(&words[index + 1..])?;
            return Some(Test::Logical(is_and, Box::new(left), Box::new(right)));
        }
    }
    let is_operand = |word: &str| !word.starts_with(['-', '!', '(', ')', '=', '<', '>']);
    let is_valid = match *words {
        ["!", ref rest @ ..] => return Some(Test::Not(Box::new(parse_compound(rest)?))),
        [operator, operand] => contains_word(UNARY, operator) && is_operand(operand),
        [left, operator, right] => {
            contains_word(BINARY, operator) && is_operand(left) && is_operand(right)
        }
        _ => false,
    };
    if is_valid { parse_test(words).ok() } else { None }
}

impl Test {
    /// Returns the result, or the invalid argument and error message for exit status 2.
    fn evaluate(&self, shell: &ShellState) -> ShellResult<Result<bool, (&str, &'static str)>> {
        Ok(match self {
            Self::Constant(result) => Ok(*result),
            Self::Malformed(word, message) => Err((word, message)),
            Self::Not(test) => test.evaluate(shell)?.map(|result| !result),
            Self::Logical(is_and, left, right) => {
                match (left.evaluate(shell)?, right.evaluate(shell)?) {
                    (Ok(left), Ok(right)) if *is_and => Ok(left && right),
                    (Ok(left), Ok(right)) => Ok(left || right),
                    (Err(message), _) | (_, Err(message)) => Err(message),
                }
            }
            Self::Unary(operator, operand) => Ok(evaluate_unary(shell, operator, operand)?),
            Self::Binary(left, operator, right) => {
                let get_mtime =
                    |path| ShellResult::Ok(shell.stat(path, true)?.ok().map(|stat| stat.modified));
                match operator.as_str() {
                    "=" | "==" => Ok(left == right),
                    "!=" => Ok(left != right),
                    "-nt" => Ok(get_mtime(left)? > get_mtime(right)?),
                    "-ot" => Ok(get_mtime(left)? < get_mtime(right)?),
                    _ => match (parse_integer(left)?, parse_integer(right)?) {
                        (None, _) => Err((left, "integer expression expected")),
                        (_, None) => Err((right, "integer expression expected")),
                        (left, right) => Ok(match operator.as_str() {
                            "-eq" => left == right,
                            "-ne" => left != right,
                            "-lt" => left < right,
                            "-le" => left <= right,
                            "-gt" => left > right,
                            _ => left >= right,
                        }),
                    },
                }
            }
        })
    }
}

fn evaluate_unary(shell: &ShellState, operator: &str, operand: &str) -> ShellResult<bool> {
    let is_accessible = |access| {
        let result = shell.system.check_access(&shell.resolve_path(operand), access);
        Ok(classify_fs_error(operand, result)?.unwrap_or(false) && !operand.is_empty())
    };
    match operator {
        "-n" => Ok(!operand.is_empty()),
        "-z" => Ok(operand.is_empty()),
        "-r" => is_accessible(Access::Read),
        "-x" => is_accessible(Access::Execute),
        "-h" | "-L" => Ok(shell.get_kind(operand, false)? == Some(Kind::Link)),
        "-d" => Ok(shell.get_kind(operand, true)? == Some(Kind::Directory)),
        "-f" => Ok(shell.get_kind(operand, true)? == Some(Kind::File)),
        "-s" => match shell.stat(operand, true)? {
            Ok(stat) if stat.kind == Kind::Directory => {
                Err(unsupported(operand, "has a filesystem-dependent size"))
            }
            stat => Ok(stat.is_ok_and(|stat| stat.size > 0)),
        },
        _ => Ok(shell.stat(operand, true)?.is_ok()),
    }
}

fn parse_integer(word: &str) -> ShellResult<Option<i64>> {
    let digits = word.trim_matches([' ', '\t']);
    reject_if(
        digits.trim() != digits,
        word,
        "has whitespace that bash versions parse differently",
    )?;
    Ok(digits.parse().ok())
}

impl Tool for Test {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        match self.evaluate(call.shell)? {
            Ok(result) => Ok(u8::from(!result)),
            Err((word, message)) => call.write_error(word, message).map(|()| 2),
        }
    }
}
