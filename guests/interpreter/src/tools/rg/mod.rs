//! ripgrep, where versions 13 to 15 agree, as it prints to a pipe.

mod flags;
mod ignores;
mod rules;

use donegate_abi::files::Kind;

use self::flags::Rg;
use self::ignores::Ignores;
use crate::call::{Call, ParseResult, Tool};
use crate::locale::Locale;
use crate::pattern::Matcher;
use crate::search::{BatchQueue, Binary, Output, Searcher};
use crate::stop::{PathError, ShellResult, reject_if, unsupported};
use crate::streams::Source;
use crate::walk::Walk;

pub fn parse(args: &[String]) -> ParseResult {
    Ok(Box::new(flags::parse(args)?))
}

struct Execution<'a, 'b, 'c> {
    rg: &'a Rg,
    call: &'a mut Call<'b, 'c>,
    search: Searcher<'a>,
    with_filename: bool,
    has_searched: bool,
    has_matched: bool,
    has_failed: bool,
}

impl Tool for Rg {
    async fn run(&self, call: &mut Call<'_, '_>) -> ShellResult<u8> {
        // Ripgrep reads UTF-8 whatever the locale.
        let search =
            Searcher::new(Matcher::new(&self.pattern, Locale::Utf8)?, self.settings.clone());
        let with_filename = self.with_filename.unwrap_or(self.operands.len() > 1);
        let mut run = Execution {
            rg: self,
            call,
            search,
            with_filename,
            has_searched: false,
            has_matched: false,
            has_failed: false,
        };
        if self.operands.is_empty() {
            run.search_default_input().await?;
        }
        for operand in &self.operands {
            match run.call.shell.stat(operand, true)? {
                Ok(_) if run.can_stop() => {}
                Ok(stat) if stat.kind == Kind::Directory => run.search_directory(operand).await?,
                Ok(_) => run.search_file(operand, operand, Binary::Unsupported).await?,
                Err(PathError(cause)) => run.report_error(operand, cause)?,
            }
        }
        Ok(if run.has_failed && !run.can_stop() { 2 } else { u8::from(!run.has_matched) })
    }
}

impl Execution<'_, '_, '_> {
    fn can_stop(&self) -> bool {
        self.rg.is_quiet && self.has_matched
    }

    fn report_error(&mut self, path: &str, cause: &str) -> ShellResult {
        self.has_failed = true;
        self.call.write_error(path, cause)
    }

    /// With no operand, ripgrep reads standard input if that is a file or a pipe.
    async fn search_default_input(&mut self) -> ShellResult {
        match self.call.streams.input.source {
            Source::Inherited => return Err(unsupported("rg", "depends on the type of stdin")),
            Source::Empty => self.search_directory("").await?,
            Source::Pipe(_) | Source::File(..) => {
                self.search_file("-", "<stdin>", Binary::Unsupported).await?
            }
        }
        Ok(reject_if(
            !self.has_searched,
            "rg",
            "finds no file, which its versions report differently",
        )?)
    }

    async fn search_directory(&mut self, root: &str) -> ShellResult {
        let rg = self.rg;
        self.with_filename = rg.with_filename.unwrap_or(true);
        let (mut walk, mut queue) = (Walk::default(), BatchQueue::default());
        let mut ignores =
            Ignores::load_ancestors(self.call.shell, root, rg.reads_ignore_files, &rg.globs)
                .await?;
        ignores.enter(self.call.shell, root, 0, walk.enter(self.call.shell, root)?).await?;
        while let Some(entry) = walk.next() {
            let shell = &*self.call.shell;
            if !matches!(entry.kind, Kind::File | Kind::Directory) {
                continue;
            }
            let is_hidden = entry.name.starts_with('.') && !rg.includes_hidden;
            if ignores.is_ignored(&entry)?.unwrap_or(is_hidden) {
                continue;
            }
            if entry.kind == Kind::Directory {
                let children = walk.enter(shell, &entry.path)?;
                ignores.enter(shell, &entry.path, entry.depth, children).await?;
            } else if queue.push(entry.path) {
                self.search_batch(&mut queue).await?;
            }
            if self.can_stop() {
                return Ok(());
            }
        }
        self.search_batch(&mut queue).await
    }

    async fn search_batch(&mut self, queue: &mut BatchQueue) -> ShellResult {
        for target in queue.take(self.call.shell, &self.search) {
            self.has_searched = true;
            if target.may_match && !self.can_stop() {
                let path = if target.path == "-" { "./-" } else { &target.path };
                self.search_file(path, &target.path, Binary::Skipped).await?;
            }
        }
        Ok(())
    }

    async fn search_file(&mut self, path: &str, name: &str, binary: Binary) -> ShellResult {
        let reader = match self.call.try_open(path)? {
            Ok(reader) => reader,
            Err(PathError(cause)) => return self.report_error(name, cause),
        };
        let label = self.with_filename.then_some(name);
        let count = self.search.search_file(self.call, reader, name, label, binary).await?.count;
        self.has_searched = true;
        self.has_matched |= count > 0;
        if count > 0 && self.search.settings.output == Output::Count {
            self.call.print_count(label, count);
        } else if count > 0 && self.rg.lists_files {
            self.call.print_line(name);
        }
        self.call.flush().await
    }
}
