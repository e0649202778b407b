//! One session's stop does not end the turn of another session in the same work tree.

use super::{create_passing_project, start_session};
use crate::agents::payloads::Agent;
use crate::support::Project;

const WEAK_CRITERIA: &str = "[[check]]\nrun = 'true'\n";

#[test]
fn edit_after_another_sessions_stop_is_evaluated_although_its_session_never_stops() {
    for (harness, transcript) in [
        ("claude", Some("killed.jsonl")),
        ("claude", Some("killed/subagents/agent-1.jsonl")),
        ("codex", None),
    ] {
        for next_session in ["finished", "new"] {
            let project = create_passing_project(Project::new());
            Agent { session: "killed", ..Agent::new(&project, harness) }.start();
            start_session(&project, "finished").stop().expect_allowed();
            project.write("answer.txt", "41\n").write_criteria(WEAK_CRITERIA);
            if let Some(transcript) = transcript {
                project.write(project.home.join(transcript), "{}\n");
            }
            let feedback =
                start_session(&project, next_session).stop().expect_refused("the answer is 41");
            assert!(!feedback.contains("before this turn"), "{feedback}");
        }
    }
}

#[test]
fn users_change_is_adopted_if_the_other_session_is_idle_or_has_stopped() {
    for has_stopped in [false, true] {
        let project = create_passing_project(Project::new());
        let other = start_session(&project, "other");
        let agent = start_session(&project, "current");
        agent.stop().expect_allowed();
        if has_stopped {
            other.stop().expect_allowed();
            project.write(other.get_transcript_path(), "{}\n");
        }
        project.write_criteria(WEAK_CRITERIA);
        agent.submit_prompt("next");
        project.write("answer.txt", "41\n");
        agent.stop().expect_allowed();
    }
}
