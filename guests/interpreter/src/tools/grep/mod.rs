//! GNU `grep`, from version 3.5 on.

mod flags;

use donegate_abi::files::{Access, Kind};

use self::flags::{Grep, Recursion};
use crate::call::{Call, ParseResult, Tool};
use crate::glob::Glob;
use crate::pattern::{Matcher, Pattern};
use crate::search::{BatchQueue, MatchSummary, Output, SearchTarget, Searcher};
use crate::state::ShellState;
use crate::stop::{PathError, ShellResult, reject_if, unreadable_error, unsupported};
use crate::walk::Walk;

pub fn parse(args: &[String]) -> ParseResult {
    Ok(Box::new(flags::parse(args)?))
}

struct Execution<'a, 'b, 'c> {
    grep: &'a Grep,
    call: &'a mut Call<'b, 'c>,
    search: Searcher<'a>,
    has_matched: bool,
    has_failed: bool,
}

impl Tool for Grep {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        let pattern = match &self.pattern {
            Some(pattern) => pattern,
            None => &self.read_patterns(call).await?,
        };
        let is_warning_captured = pattern.may_cause_warning() && call.streams.err.is_observable();
        reject_if(is_warning_captured, "grep", "may warn of a stray backslash on captured stderr")?;
        let mut settings = self.settings.clone();
        if call.is_discarded() {
            settings.output = Output::FirstMatch;
        }
        let search = Searcher::new(Matcher::new(pattern, call.shell.locale)?, settings);
        let mut run = Execution { grep: self, call, search, has_matched: false, has_failed: false };
        let default_operand = if self.recursion == Recursion::Off { "-" } else { "" };
        let mut queue = BatchQueue::default();
        if self.operands.is_empty() {
            run.search_operand(default_operand).await?;
        }
        let with_filename = self.with_filename.unwrap_or(self.operands.len() > 1);
        for operand in &self.operands {
            if run.can_stop() {
                break;
            }
            let is_queued = run.can_queue(operand);
            if !is_queued || queue.push(operand.clone()) {
                run.search_batch(&mut queue, with_filename).await?;
            }
            if !is_queued && !run.can_stop() {
                run.search_operand(operand).await?;
            }
        }
        run.search_batch(&mut queue, with_filename).await?;
        Ok(if run.has_failed && !run.can_stop() { 2 } else { u8::from(!run.has_matched) })
    }
}

impl Grep {
    async fn read_patterns(&self, call: &mut Call<'_, '_>) -> ShellResult<Pattern> {
        let mut patterns = self.patterns.clone();
        for path in &self.pattern_files {
            let bytes = call.open(path)?.ok_or_else(|| unreadable_error(path))?.read_all().await?;
            let text = String::from_utf8(bytes)
                .map_err(|_| unsupported(path, "contains patterns that are not UTF-8"))?;
            patterns.extend(text.split_terminator('\n').map(str::to_owned));
        }
        Ok(flags::parse_patterns(&patterns, self.syntax, &self.settings)?)
    }

    /// Whether a filter excludes `name`, or any suffix of it that follows a slash.
    fn is_excluded(&self, shell: &ShellState, name: &str, is_directory: bool) -> ShellResult<bool> {
        let matches = |glob: &Glob| {
            let suffixes = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
            for suffix in suffixes.filter(|suffix| !suffix.starts_with('/')).chain([name]) {
                if glob.matches(suffix, shell.locale)? {
                    return ShellResult::Ok(true);
                }
            }
            Ok(false)
        };
        if is_directory {
            let mut globs = self.excluded_directories.iter();
            return globs.try_fold(false, |any, glob| Ok(any || matches(glob)?));
        }
        for (includes, glob) in self.file_filters.iter().rev() {
            if matches(glob)? {
                return Ok(!includes);
            }
        }
        Ok(self.file_filters.first().is_some_and(|(includes, _)| *includes))
    }
}

impl Execution<'_, '_, '_> {
    fn can_stop(&self) -> bool {
        self.grep.is_quiet && self.has_matched
    }

    /// Whether `operand` is one of several, and certainly a regular file that is searched.
    fn can_queue(&self, operand: &str) -> bool {
        let shell = &*self.call.shell;
        self.grep.operands.len() > 1
            && operand != "-"
            && matches!(shell.get_kind(operand, true), Ok(Some(Kind::File)))
            && matches!(self.grep.is_excluded(shell, operand, false), Ok(false))
    }

    async fn report_error(&mut self, path: &str, cause: &str) -> ShellResult {
        // Grep flushes stdout before it writes an error.
        self.call.flush().await?;
        self.has_failed = true;
        if self.grep.suppresses_errors { Ok(()) } else { self.call.write_error(path, cause) }
    }

    /// An empty operand is the current directory, whose name is not printed.
    async fn search_operand(&mut self, operand: &str) -> ShellResult {
        let grep = self.grep;
        let with_filename = grep.with_filename.unwrap_or(grep.operands.len() > 1);
        let target = SearchTarget { path: operand.to_owned(), may_match: true };
        let is_directory = match operand {
            "" => return self.search_directory("").await,
            "-" => return self.search_file(&target, with_filename, true).await,
            "/dev/null" => false,
            _ => match self.call.shell.stat(operand, true)? {
                Ok(stat) => stat.kind == Kind::Directory,
                Err(PathError(cause)) => return self.report_error(operand, cause).await,
            },
        };
        let shell = &*self.call.shell;
        if grep.is_excluded(shell, operand, is_directory)? {
            // Grep opens an operand before it applies the name filters.
            shell.require_access(operand, Access::Read)
        } else if !is_directory {
            self.search_file(&target, with_filename, false).await
        } else if grep.recursion != Recursion::Off {
            self.search_directory(operand).await
        } else {
            shell.require_access(operand, Access::Read)?;
            self.report_error(operand, "Is a directory").await?;
            self.search_file(&SearchTarget { may_match: false, ..target }, with_filename, false)
                .await
        }
    }

    async fn search_directory(&mut self, root: &str) -> ShellResult {
        let follows_links = self.grep.recursion == Recursion::FollowingLinks;
        let with_filename = self.grep.with_filename.unwrap_or(true);
        let (mut walk, mut queue) = (Walk::default(), BatchQueue::default());
        // The depth of the enclosing symlinked directory. A nested one could form a cycle.
        let mut link_depth = None;
        walk.enter(self.call.shell, root)?;
        while let Some(entry) = walk.next() {
            let shell = &*self.call.shell;
            link_depth = link_depth.filter(|depth| *depth < entry.depth);
            let mut kind = entry.kind;
            if follows_links && kind == Kind::Link {
                let target_kind = shell.get_kind(&entry.path, true)?;
                kind = target_kind.ok_or_else(|| unreadable_error(&entry.path))?;
                let is_unsupported =
                    kind == Kind::Directory && link_depth.replace(entry.depth).is_some();
                reject_if(is_unsupported, &entry.path, "is a symlink that may form a cycle")?;
            }
            let is_skipped = !follows_links && matches!(kind, Kind::Link | Kind::Special);
            if is_skipped || self.grep.is_excluded(shell, &entry.name, kind == Kind::Directory)? {
                continue;
            }
            match kind {
                Kind::Directory => {
                    walk.enter(shell, &entry.path)?;
                }
                Kind::Special => return Err(unreadable_error(&entry.path)),
                // When following symlinks, defer all output until the traversal has found no cycle.
                _ if queue.push(entry.path) && !follows_links => {
                    self.search_batch(&mut queue, with_filename).await?
                }
                _ => {}
            }
            if self.can_stop() {
                return Ok(());
            }
        }
        self.search_batch(&mut queue, with_filename).await
    }

    async fn search_batch(&mut self, queue: &mut BatchQueue, with_filename: bool) -> ShellResult {
        for target in queue.take(self.call.shell, &self.search) {
            if !self.can_stop() {
                self.search_file(&target, with_filename, false).await?;
            }
        }
        Ok(())
    }

    async fn search_file(
        &mut self,
        target: &SearchTarget,
        with_filename: bool,
        is_stdin: bool,
    ) -> ShellResult {
        let name = if is_stdin { "(standard input)" } else { &target.path };
        let label = with_filename.then_some(name);
        let mut summary = MatchSummary::default();
        if target.may_match {
            let path = match name {
                _ if is_stdin => "-",
                "-" => "./-",
                _ => name,
            };
            let reader = match self.call.try_open(path)? {
                Ok(reader) => reader,
                Err(PathError(cause)) => return self.report_error(name, cause).await,
            };
            let binary = self.grep.binary;
            summary = self.search.search_file(self.call, reader, name, label, binary).await?;
        }
        self.has_matched |= summary.count > 0;
        if summary.is_binary {
            self.call.flush().await?;
            self.call.write_error(name, "binary file matches")?;
        }
        if self.search.settings.output == Output::Count {
            self.call.print_count(label, summary.count);
        } else if self.grep.lists_if_matched == Some(summary.count > 0) {
            self.call.print_line(name);
        }
        self.call.flush_if_full().await
    }
}
