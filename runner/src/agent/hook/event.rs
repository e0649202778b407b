//! The events of an agent's session, independent of its harness.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    SessionStart,
    /// A prompt is submitted. An automatic one continues the agent's work: it is a resubmitted
    /// refusal, or a background task's report.
    Prompt {
        is_automatic: bool,
    },
    Stop,
    /// A stop at which the agent could not act on a refusal.
    DeferredStop(Deferral),
    /// The agent marks the harness's own goal complete.
    GoalComplete,
    /// The agent marks the harness's own goal blocked.
    GoalBlocked,
    /// The agent marks one of Claude's tasks complete.
    TaskComplete,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deferral {
    PlanMode,
    /// The agent waits for a background subagent, which may still be editing.
    Subagent,
}
