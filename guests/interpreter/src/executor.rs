//! Executes lists, chains and compound commands.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use donegate_plan::{Command, Condition, List, Plan, Redirect, Stage, Stream};

use crate::call::Call;
use crate::locale::Locale;
use crate::state::ShellState;
use crate::stop::{
    PathError, ShellResult, StatusFuture, Stop, catch_exit, unreadable_error, unsupported,
};
use crate::streams::{Input, Sink, Source, Streams};
use crate::system::System;
use crate::tools;
use crate::variables::affects_tool_behavior;

/// Runs `plan` in `cwd`. Returns its exit status, or the reason that it is unsupported.
pub fn run(
    plan: &Plan,
    system: &dyn System,
    cwd: &str,
    env: &[(String, String)],
) -> Result<u8, String> {
    let future = pin!(async {
        if let Some((name, _)) = env.iter().find(|(name, _)| affects_tool_behavior(name)) {
            return Err(unsupported(name, "is set, and changes what bash or a tool does"));
        }
        let mut shell = ShellState {
            system,
            env,
            locale: Locale::from_env(env)?,
            variables: Vec::new(),
            cwd: cwd.to_owned(),
            status: 0,
            errexit: false,
            nounset: false,
            pipefail: false,
            in_condition: false,
            child_statuses: Vec::new(),
        };
        let streams = Streams {
            input: Input::new(if plan.has_stdin { Source::Inherited } else { Source::Empty }),
            out: Sink::Real(Stream::Out),
            err: Sink::Real(Stream::Err),
        };
        shell.run_list(&plan.list, &streams).await
    });
    match block_on(future) {
        Ok(status) | Err(Stop::Exit(status)) => Ok(status),
        Err(Stop::Unsupported(reason)) => Err(reason),
        Err(Stop::BrokenPipe) => unreachable!("a stage ends at its broken pipe"),
    }
}

/// A future waits only for another stage of its pipeline, so each poll makes progress.
fn block_on<T>(mut future: Pin<&mut impl Future<Output = T>>) -> T {
    loop {
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
    }
}

impl ShellState<'_> {
    pub fn run_list<'b>(&'b mut self, list: &'b List, streams: &'b Streams) -> StatusFuture<'b> {
        Box::pin(async move {
            for chain in list {
                for (index, (condition, pipeline)) in chain.iter().enumerate() {
                    let should_run = match condition {
                        Condition::Always => true,
                        Condition::AfterSuccess => self.status == 0,
                        Condition::AfterFailure => self.status != 0,
                    };
                    if should_run {
                        let in_condition = index + 1 < chain.len();
                        self.status = self.run_pipeline(pipeline, in_condition, streams).await?;
                    }
                }
            }
            Ok(if list.is_empty() { 0 } else { self.status })
        })
    }

    pub fn run_stage<'b>(&'b mut self, stage: &'b Stage, streams: &'b Streams) -> StatusFuture<'b> {
        Box::pin(async move {
            let result = self.run_command(stage, streams).await;
            let mut child_statuses = std::mem::take(&mut self.child_statuses).into_iter();
            if let Some(watch) = &stage.watch
                && let Some(status) = child_statuses.find(|&it| watch.contains_search_status(it))
            {
                self.system.report_status(&format!("{} {status}", watch.index));
            }
            if let Ok(status) | Err(Stop::Exit(status)) = result
                && let Some(watch) = stage.watch.as_ref().filter(|watch| watch.contains(status))
            {
                self.system.report_status(&format!("{} {status}", watch.index));
            }
            result
        })
    }

    async fn run_command(&mut self, stage: &Stage, streams: &Streams) -> ShellResult<u8> {
        // A simple command's words are expanded before its redirections.
        let args = match &stage.command {
            Command::Call { args, .. } => self.expand_words(args, streams).await?,
            _ => Vec::new(),
        };
        let Some(streams) = &self.apply_redirects(stage, streams).await? else {
            return Ok(1);
        };
        match &stage.command {
            Command::Call { tool, .. } => self.run_tool(tool, &args, streams).await,
            Command::Assign(assignments) => {
                let mut status = 0;
                for (name, word) in assignments {
                    let value = self.expand_assignment(word, streams, &mut status).await?;
                    self.assign(name, value);
                }
                Ok(status)
            }
            Command::Group(list) => self.run_list(list, streams).await,
            Command::Subshell(list) => catch_exit(self.clone().run_list(list, streams).await),
            Command::For { name, values, body } => {
                let mut status = 0;
                for value in self.expand_words(values, streams).await? {
                    self.assign(name, value);
                    status = self.run_list(body, streams).await?;
                }
                Ok(status)
            }
            Command::If(branches, else_body) => {
                for (condition, body) in branches {
                    let was_in_condition = std::mem::replace(&mut self.in_condition, true);
                    let status = self.run_list(condition, streams).await?;
                    self.in_condition = was_in_condition;
                    if status == 0 {
                        return self.run_list(body, streams).await;
                    }
                }
                self.run_list(else_body, streams).await
            }
        }
    }

    /// Returns `outer` with the redirections of `stage` applied, or `None` if one fails.
    async fn apply_redirects(
        &mut self,
        stage: &Stage,
        outer: &Streams,
    ) -> ShellResult<Option<Streams>> {
        let mut streams = outer.clone();
        for redirect in &stage.redirects {
            match redirect {
                Redirect::Discard(stream) => *streams.get_sink_mut(*stream) = Sink::Null,
                Redirect::Join { stream, into } => {
                    *streams.get_sink_mut(*stream) = streams.get_sink_mut(*into).clone()
                }
                Redirect::Read(word) => {
                    let fields = self.expand_words(std::slice::from_ref(word), &streams).await?;
                    let [path] = &fields[..] else {
                        return Err(unsupported("<", "is not followed by exactly one word"));
                    };
                    streams.input = match self.open(path)? {
                        Ok(reader) => Input::new(reader.source.clone()),
                        Err(PathError(cause)) if matches!(stage.command, Command::Call { .. }) => {
                            self.write_error(&streams, &format!("bash: {path}: {cause}"))?;
                            if let Some(watch) =
                                stage.watch.as_ref().filter(|watch| watch.tests_files)
                            {
                                self.system.report_status(&format!("{} <{path}", watch.index));
                            }
                            return Ok(None);
                        }
                        Err(_) => return Err(unreadable_error(path)),
                    };
                }
            }
        }
        Ok(Some(streams))
    }

    async fn run_tool(
        &mut self,
        tool: &str,
        args: &[String],
        streams: &Streams,
    ) -> ShellResult<u8> {
        let mut call = Call::new(self, tool, streams);
        let status = tools::get_parser(tool)?(args)?.run_boxed(&mut call).await?;
        call.flush().await?;
        Ok(status)
    }
}
