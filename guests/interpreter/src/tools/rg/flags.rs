//! Ripgrep's command line.

use super::rules::Rule;
use crate::pattern::{Case, Dialect, MatchScope, Pattern, Syntax};
use crate::search::{Output, SearchSettings};
use crate::stop::{Unsupported, reject_if};
use crate::tools::options::{Flag, Spec, split_args};

const SPEC: Spec = "F,fixed-strings e,regexp= i,ignore-case s,case-sensitive S,smart-case v,invert-match \
    w,word-regexp x,line-regexp c,count l,files-with-matches m,max-count= o,only-matching q,quiet \
    H,with-filename I,no-filename n,line-number N,no-line-number A,after-context= B,before-context= \
    C,context= g,glob= hidden no-ignore no-heading color=";

pub struct Rg {
    pub pattern: Pattern,
    pub settings: SearchSettings,
    pub lists_files: bool,
    pub is_quiet: bool,
    pub with_filename: Option<bool>,
    pub includes_hidden: bool,
    pub reads_ignore_files: bool,
    pub globs: Vec<Rule>,
    pub operands: Vec<String>,
}

pub fn parse(args: &[String]) -> Result<Rg, Unsupported> {
    let (flags, mut operands) = split_args(SPEC, args)?;
    let (mut patterns, mut globs) = (Vec::new(), Vec::new());
    for flag in &flags.0 {
        let conflicts_with = |names: &[&str]| flags.find_last(names).is_some();
        // The argument parser changed in version 14, and with it these forms.
        let is_ambiguous = flag.value.starts_with('=')
            || flag.name != "e" && flag.value.starts_with('-')
            || flag.word.ends_with('=');
        let is_unsupported = match flag.name {
            "w" => conflicts_with(&["x"]),
            "c" => conflicts_with(&["l", "o", "m"]),
            "o" => conflicts_with(&["v", "A", "B", "C"]),
            "m" => conflicts_with(&["A", "B", "C", "v"]) || flag.parse_count()? == 0,
            "A" | "B" => conflicts_with(&["C"]) || flag.parse_count()? == 0,
            "C" => flag.parse_count()? == 0,
            "color" => flag.value != "never",
            "e" => flag.value == "--",
            _ => false,
        };
        if is_ambiguous || is_unsupported {
            return Err(flag.to_unsupported());
        }
        match flag.name {
            "e" => patterns.push(flag.value.to_owned()),
            "g" => globs.extend(Rule::parse(flag.value)?),
            _ => {}
        }
    }
    if patterns.is_empty() && !operands.is_empty() {
        patterns.push(operands.remove(0));
    }
    let is_ambiguous =
        |operand: &String| operand.is_empty() || operand == "-" || operand == "/dev/null";
    let is_unsupported = patterns.is_empty()
        || patterns.iter().any(String::is_empty)
        || operands.iter().any(is_ambiguous);
    reject_if(is_unsupported, "rg", "is given an empty pattern or an unusual file")?;
    if flags.has("F") {
        let escape = |c| {
            if regex_syntax::is_meta_character(c) { format!("\\{c}") } else { c.to_string() }
        };
        patterns.iter_mut().for_each(|pattern| *pattern = pattern.chars().map(escape).collect());
    }
    let syntax = Syntax {
        dialect: Dialect::Rust,
        case: match flags.find_last(&["i", "s", "S"]).map(|flag| flag.name) {
            Some("i") => Case::Ignored,
            Some("S") => Case::Smart,
            _ => Case::Exact,
        },
        scope: match (flags.has("w"), flags.has("x")) {
            (true, _) => MatchScope::Word,
            (_, true) => MatchScope::Line,
            _ => MatchScope::Anywhere,
        },
        has_spans: flags.has("o"),
    };
    let get_context_lines = |name| flags.find_last(&[name, "C"]).map_or(Ok(0), Flag::parse_context);
    let context = (get_context_lines("B")?, get_context_lines("A")?);
    let settings = SearchSettings {
        output: Output::select(flags.has("q") || flags.has("l"), flags.has("c"), flags.has("o")),
        is_inverted: flags.has("v"),
        prints_line_numbers: flags.get_toggle("n", "N") == Some(true),
        max_count: flags.find_last(&["m"]).map(Flag::parse_count).transpose()?,
        context: (context != (0, 0)).then_some(context),
        is_ripgrep: true,
    };
    // Some versions put a separator between the files that they only name or count.
    if let Some(flag) =
        flags.find_last(&["A", "B", "C"]).filter(|_| flags.has("l") || flags.has("c"))
    {
        return Err(flag.to_unsupported());
    }
    Ok(Rg {
        pattern: Pattern::parse(&patterns, syntax)?,
        settings,
        lists_files: flags.has("l") && !flags.has("q"),
        is_quiet: flags.has("q"),
        with_filename: flags.get_toggle("H", "I"),
        includes_hidden: flags.has("hidden"),
        reads_ignore_files: !flags.has("no-ignore"),
        globs,
        operands,
    })
}
