//! Pipelines, with `!`, `set -e` and `pipefail`.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use donegate_plan::{Command, Pipeline, Stage};

use crate::state::ShellState;
use crate::stop::{ShellResult, StatusFuture, Stop, catch_exit, reject_if, unsupported};
use crate::streams::{Input, Pipe, Sink, Source, Streams};

impl ShellState<'_> {
    pub async fn run_pipeline(
        &mut self,
        pipeline: &Pipeline,
        in_condition: bool,
        streams: &Streams,
    ) -> ShellResult<u8> {
        let is_simple = |stage: &Stage| matches!(stage.command, Command::Call { .. });
        let negates_compound = pipeline.negated && !pipeline.stages.iter().all(is_simple);
        reject_if(negates_compound && self.errexit, "!", "may not disable `set -e` in a compound")?;
        let was_in_condition = self.in_condition;
        self.in_condition |= in_condition || pipeline.negated;
        let (status, triggers_errexit) = match &pipeline.stages[..] {
            [stage] => {
                // `set -e` applies inside a compound command, not to its overall status.
                let is_compound = matches!(
                    stage.command,
                    Command::Group(_) | Command::For { .. } | Command::If(..)
                );
                (self.run_stage(stage, streams).await?, !is_compound)
            }
            stages => (self.run_stages(stages, streams).await?, true),
        };
        if status != 0 && triggers_errexit && self.errexit && !self.in_condition {
            return Err(Stop::Exit(status));
        }
        self.in_condition = was_in_condition;
        Ok(if pipeline.negated { u8::from(status == 0) } else { status })
    }

    async fn run_stages(&self, stages: &[Stage], outer: &Streams) -> ShellResult<u8> {
        let pipes: Vec<Rc<Pipe>> = stages.iter().skip(1).map(|_| Rc::default()).collect();
        let start_stage = |(index, stage): (usize, _)| -> Option<StatusFuture> {
            let input_pipe = index.checked_sub(1).map(|index| &pipes[index]);
            let shell = self.clone();
            Some(Box::pin(shell.run_piped_stage(
                stage,
                input_pipe,
                pipes.get(index),
                outer.clone(),
            )))
        };
        let mut futures: Vec<_> = stages.iter().enumerate().map(start_stage).collect();
        let mut statuses = vec![0; stages.len()];
        poll_fn(|context| {
            for (slot, status) in futures.iter_mut().zip(&mut statuses) {
                if let Some(future) = slot
                    && let Poll::Ready(result) = future.as_mut().poll(context)
                {
                    *status = result?;
                    *slot = None;
                }
            }
            let is_complete = futures.iter().all(Option::is_none);
            if is_complete { Poll::Ready(ShellResult::Ok(())) } else { Poll::Pending }
        })
        .await?;
        let may_fail_xargs =
            pipes.iter().any(|pipe| pipe.has_xargs_writer.get() && pipe.may_raise_sigpipe());
        reject_if(may_fail_xargs, "xargs", "fails if its command receives SIGPIPE")?;
        for (index, status) in statuses.into_iter().enumerate().rev() {
            let is_unsupported = pipes.get(index).is_some_and(|pipe| pipe.may_raise_sigpipe());
            reject_if(is_unsupported, "pipefail", "depends on whether a writer receives SIGPIPE")?;
            if status != 0 || !self.pipefail {
                return Ok(status);
            }
        }
        Ok(0)
    }

    async fn run_piped_stage(
        mut self,
        stage: &Stage,
        input_pipe: Option<&Rc<Pipe>>,
        output_pipe: Option<&Rc<Pipe>>,
        mut streams: Streams,
    ) -> ShellResult<u8> {
        if let Some(pipe) = input_pipe {
            streams.input = Input::new(Source::Pipe(pipe.clone()));
        }
        if let Some(pipe) = output_pipe {
            streams.out = Sink::Pipe(pipe.clone());
        }
        let result = catch_exit(self.run_stage(stage, &streams).await);
        if let Some(pipe) = input_pipe {
            pipe.reader_ended.set(true);
        }
        let Some(pipe) = output_pipe else { return result };
        pipe.writer_ended.set(true);
        let is_simple = matches!(stage.command, Command::Call { .. });
        match result {
            _ if !pipe.may_raise_sigpipe() => result,
            Ok(_) | Err(Stop::BrokenPipe) if streams.err.is_observable() && !is_simple => {
                Err(unsupported("|", "may terminate a command whose stderr is captured"))
            }
            Err(Stop::BrokenPipe) => Ok(141),
            _ => result,
        }
    }
}
