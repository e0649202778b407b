//! The gitignore rules that apply in one directory.

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

/// One file's patterns, over those of the directories above it.
pub(super) struct Rules<'a> {
    patterns: Vec<Pattern>,
    /// The length of the path, with its slash, of the directory that the patterns start from.
    base: usize,
    outer: Option<&'a Rules<'a>>,
}

impl<'a> Rules<'a> {
    pub fn new(text: &[u8], directory: &[u8], outer: Option<&'a Rules<'a>>) -> Self {
        let patterns = gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect();
        Rules { patterns, base: directory.len(), outer }
    }

    /// The last pattern of the nearest file decides.
    pub fn is_ignored(&self, path: &[u8], is_directory: bool) -> bool {
        let relative = &path[self.base..];
        let name_start = memchr::memrchr(b'/', relative).map(|slash| slash + 1);
        let decisive = self.patterns.iter().rfind(|pattern| {
            pattern.matches_repo_relative_path(
                relative.into(),
                name_start,
                Some(is_directory),
                Case::Sensitive,
                Mode::NO_MATCH_SLASH_LITERAL,
            )
        });
        match decisive {
            Some(pattern) => !pattern.is_negative(),
            None => self.outer.is_some_and(|outer| outer.is_ignored(path, is_directory)),
        }
    }
}
