//! Gating an agent from a tokio program: `cargo run --example tokio_goal`.
//!
//! donegate's calls block, so each runs on tokio's blocking pool. Events come back over a channel,
//! and dropping the future cancels the checks.

use std::error::Error;
use std::path::{Path, PathBuf};

use donegate::goal::{Completion, Decision, NewGoal};
use donegate::grants::Grants;
use donegate::{Cancel, Draft, Event, Goals, Request, Workspace};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::spawn_blocking;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result<()> {
    // A real program uses `donegate::state_dir()`, so that `donegate goal show` sees its goals.
    let state = tempfile::tempdir()?;
    let project = tempfile::tempdir()?;
    let id = create_goal(state.path().into(), Workspace::at(project.path())?).await?;

    let (progress, mut lines) = unbounded_channel();
    let printer = tokio::spawn(async move {
        while let Some(line) = lines.recv().await {
            println!("{line}");
        }
    });

    let mut decisions = Vec::new();
    for content in ["41", "42"] {
        // Here an agent would take its turn.
        tokio::fs::write(project.path().join("answer.txt"), content).await?;
        let Completion { decision, goal, report, .. } =
            request_completion(state.path(), &id, progress.clone()).await?;
        progress
            .send(format!("{decision:?}: status {}, violations {:?}", goal.status, report.owed))?;
        decisions.push(decision);
    }
    drop(progress);
    printer.await?;
    assert_eq!(decisions, [Decision::Refused, Decision::Granted]);
    Ok(())
}

async fn create_goal(state: PathBuf, workspace: Workspace) -> Result<String> {
    let created = spawn_blocking(move || {
        let criteria =
            serde_json::json!({"check": [{"id": "answer", "run": "grep -x 42 answer.txt"}]});
        let gate = Draft::from_value("the criteria", criteria)?.freeze_measurable()?;
        let mut goals = Goals::open(&state)?;
        let terms = goals.freeze(&workspace, gate, &Grants::default())?;
        let new = NewGoal {
            objective: "Find the answer".into(),
            workspace: workspace.root,
            ..NewGoal::default()
        };
        goals.create(new, &terms)
    });
    Ok(created.await??.id)
}

async fn request_completion(
    state: &Path,
    id: &str,
    progress: UnboundedSender<String>,
) -> Result<Completion> {
    let state = state.to_owned();
    let id = id.to_owned();
    let guard = CancelOnDrop(Cancel::default());
    let cancel = guard.0.clone();
    let completion = spawn_blocking(move || {
        let mut goals = Goals::open(&state)?;
        let case = goals.case(&id)?;
        let request = Request { cancel, ..case.request(&Grants::default(), &case.goal.workspace)? };
        goals.complete(&case, request, &mut |event| {
            if let Event::CheckFinished(check) = event {
                let _ = progress.send(format!("check {}: {}", check.id, check.status));
            }
        })
    });
    Ok(completion.await??)
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

#[test]
fn is_refused_and_then_granted() {
    main().unwrap();
}
