//! Grep's command line.

use crate::glob::Glob;
use crate::pattern::{Case, Dialect, MatchScope, Pattern, Syntax};
use crate::search::{Binary, Output, SearchSettings};
use crate::stop::{Unsupported, reject_if};
use crate::tools::options::{Flag, Spec, split_args};

const SPEC: Spec = "E,extended-regexp F,fixed-strings G,basic-regexp P,perl-regexp e,regexp= f,file= \
    i,ignore-case v,invert-match w,word-regexp x,line-regexp c,count l,files-with-matches \
    L,files-without-match m,max-count= o,only-matching q,quiet s,no-messages H,with-filename \
    h,no-filename n,line-number A,after-context= B,before-context= C,context= I r,recursive \
    R,dereference-recursive include= exclude= exclude-dir= color=";

#[derive(Clone, Copy, PartialEq)]
pub enum Recursion {
    Off,
    SkippingLinks,
    FollowingLinks,
}

pub struct Grep {
    pub patterns: Vec<String>,
    pub pattern_files: Vec<String>,
    pub syntax: Syntax,
    /// The parsed patterns, unless some are still to be read from files.
    pub pattern: Option<Pattern>,
    pub settings: SearchSettings,
    /// `-l` is true and `-L` is false.
    pub lists_if_matched: Option<bool>,
    pub is_quiet: bool,
    pub suppresses_errors: bool,
    pub with_filename: Option<bool>,
    pub binary: Binary,
    pub recursion: Recursion,
    /// `--include` is true and `--exclude` is false.
    pub file_filters: Vec<(bool, Glob)>,
    pub excluded_directories: Vec<Glob>,
    pub operands: Vec<String>,
}

pub fn parse(args: &[String]) -> Result<Grep, Unsupported> {
    let (flags, operands) = split_args(SPEC, args)?;
    let mut grep = Grep {
        patterns: Vec::new(),
        pattern_files: Vec::new(),
        syntax: Syntax {
            dialect: Dialect::Basic,
            case: if flags.has("i") { Case::Ignored } else { Case::Exact },
            scope: MatchScope::Anywhere,
            has_spans: flags.has("o"),
        },
        pattern: None,
        settings: SearchSettings {
            is_inverted: flags.has("v"),
            prints_line_numbers: flags.has("n"),
            ..SearchSettings::default()
        },
        lists_if_matched: if flags.has("q") { None } else { flags.get_toggle("l", "L") },
        is_quiet: flags.has("q"),
        suppresses_errors: flags.has("s"),
        with_filename: flags.get_toggle("H", "h"),
        binary: if flags.has("I") { Binary::Skipped } else { Binary::EndsLines },
        recursion: match (flags.has("R"), flags.has("r")) {
            (true, _) => Recursion::FollowingLinks,
            (_, true) => Recursion::SkippingLinks,
            _ => Recursion::Off,
        },
        file_filters: Vec::new(),
        excluded_directories: Vec::new(),
        operands,
    };
    for flag in &flags.0 {
        let conflicts_with =
            |names: &[&str]| names.iter().any(|name| *name != flag.name && flags.has(name));
        let is_unsupported = match flag.name {
            "E" | "F" | "G" | "P" => conflicts_with(&["E", "F", "G", "P"]),
            "w" => conflicts_with(&["x"]),
            "o" => conflicts_with(&["v", "A", "B", "C"]),
            "m" => conflicts_with(&["A", "B", "C"]) || flag.parse_count()? == 0,
            "A" | "B" | "C" => flag.parse_count().map(|_| false)?,
            "color" => !matches!(flag.word, "--color=never" | "--color=auto"),
            _ => false,
        };
        if is_unsupported {
            return Err(flag.to_unsupported());
        }
        match flag.name {
            "E" => grep.syntax.dialect = Dialect::Extended,
            "F" => grep.syntax.dialect = Dialect::Fixed,
            "P" => grep.syntax.dialect = Dialect::Perl,
            "w" => grep.syntax.scope = MatchScope::Word,
            "x" => grep.syntax.scope = MatchScope::Line,
            "m" => grep.settings.max_count = Some(flag.parse_count()?),
            "e" => grep.patterns.extend(flag.value.split('\n').map(str::to_owned)),
            "f" => grep.pattern_files.push(flag.value.to_owned()),
            "include" => grep.file_filters.push((true, parse_glob(flag)?)),
            "exclude" => grep.file_filters.push((false, parse_glob(flag)?)),
            "exclude-dir" => grep.excluded_directories.push(parse_glob(flag)?),
            _ => {}
        }
    }
    let get_context_lines = |name| {
        flags.find_last(&[name]).or(flags.find_last(&["C"])).map_or(Ok(0), Flag::parse_context)
    };
    if flags.find_last(&["A", "B", "C"]).is_some() {
        grep.settings.context = Some((get_context_lines("B")?, get_context_lines("A")?));
    }
    let stops_at_first = flags.has("q") || flags.has("l") || flags.has("L");
    grep.settings.output = Output::select(stops_at_first, flags.has("c"), flags.has("o"));
    if !flags.has("e") && !flags.has("f") {
        reject_if(grep.operands.is_empty(), "grep", "has no pattern")?;
        grep.patterns.extend(grep.operands.remove(0).split('\n').map(str::to_owned));
    }
    reject_if(grep.operands.iter().any(String::is_empty), "grep", "is given an empty file name")?;
    if !flags.has("f") {
        grep.pattern = Some(parse_patterns(&grep.patterns, grep.syntax, &grep.settings)?);
    }
    Ok(grep)
}

pub fn parse_patterns(
    sources: &[String],
    syntax: Syntax,
    settings: &SearchSettings,
) -> Result<Pattern, Unsupported> {
    // If no line can be selected, grep may exit without opening a file.
    let is_unsupported =
        sources.is_empty() || settings.is_inverted && sources.iter().all(String::is_empty);
    reject_if(is_unsupported, "grep", "is given patterns that can select nothing")?;
    if let (Dialect::Perl, [_, second, ..]) = (syntax.dialect, sources) {
        return Err(Unsupported::new(second, "is a second pattern, which `grep -P` may reject"));
    }
    Pattern::parse(sources, syntax)
}

fn parse_glob(flag: &Flag) -> Result<Glob, Unsupported> {
    let is_directory = flag.name == "exclude-dir";
    let pattern = if is_directory { flag.value.trim_end_matches('/') } else { flag.value };
    if pattern.is_empty() || pattern.contains(['/', '\\']) {
        return Err(flag.to_unsupported());
    }
    Glob::parse(pattern)
}
