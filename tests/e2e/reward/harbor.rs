//! The reward files, as Harbor's own code reads them.

use serde_json::json;

use crate::support::{Project, RunExt, find_installed};

const SCRIPT: &str = r#"
import json, sys
from pathlib import Path
from types import SimpleNamespace
from harbor.models.trial.paths import TrialPaths
from harbor.models.trial.result import AgentInfo, TrialResult
from harbor.models.verifier.result import VerifierResult
from harbor.utils.pass_at_k import compute_pass_at_k_by_evals
from harbor.verifier.verifier import Verifier

trials = []
for directory in sys.argv[1:]:
    verifier = SimpleNamespace(trial_paths=TrialPaths(Path(directory)))
    rewards = Verifier._parse_reward_json(verifier)
    assert rewards == Verifier._parse_reward_text(verifier), rewards
    trials.append(TrialResult.model_construct(
        task_name="task",
        agent_info=AgentInfo(name="agent", version="1"),
        verifier_result=VerifierResult(rewards=rewards),
    ))
print(json.dumps(list(compute_pass_at_k_by_evals(trials).values())))
"#;

#[test]
fn harbor_computes_pass_at_k_from_the_reward_files() {
    let Some(python) = find_installed("harbor/bin/python") else { return };
    let project = Project::new();
    project.write("answer", "42");
    let trials = ["../0", "../1", "../2", "../3"];
    for (trial, expected) in trials.into_iter().zip(["42", "a", "b", "c"]) {
        let (run, reward) = (format!("grep -q {expected} answer"), format!("{trial}/verifier"));
        project.check(&["--run", "test -s answer", "--run", &run, "--reward", &reward]);
    }
    let run = project.command(python).args(["-c", SCRIPT]).args(trials).run().expect_code(0);
    assert_eq!(run.json(), json!([{"2": 0.5, "4": 1.0}]));
}
