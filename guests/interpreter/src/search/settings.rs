//! The search options that grep and ripgrep share.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Output {
    #[default]
    Lines,
    /// Only the matched parts.
    Spans,
    Count,
    /// Prints no lines, and stops at the first selected line.
    FirstMatch,
}

impl Output {
    /// Selects the mode from the flags `-q`, `-l`, `-c` and `-o`, in order of precedence.
    pub fn select(stops_at_first: bool, counts: bool, only_matching: bool) -> Self {
        if stops_at_first {
            Self::FirstMatch
        } else if counts {
            Self::Count
        } else if only_matching {
            Self::Spans
        } else {
            Self::Lines
        }
    }
}

/// How a NUL byte in a file is handled.
#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    /// As grep: it ends a line, and lines are no longer printed.
    EndsLines,
    /// As `grep -I`, and ripgrep in a directory: the file has no match.
    Skipped,
    /// As ripgrep on a named file: the result depends on its read strategy.
    Unsupported,
}

#[derive(Clone, Default)]
pub struct SearchSettings {
    pub output: Output,
    pub is_inverted: bool,
    pub prints_line_numbers: bool,
    pub max_count: Option<usize>,
    /// The numbers of context lines before and after a match.
    pub context: Option<(usize, usize)>,
    pub is_ripgrep: bool,
}
