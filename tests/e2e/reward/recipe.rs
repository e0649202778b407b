//! `donegate preflight`, and the RL recipe of the docs.

use std::fs;

use serde_json::{Value, json};

use super::{create_base, create_patch};
use crate::support::{Project, RunExt, find_installed, get_repository_root, has_tools};

#[test]
fn preflight_exits_zero_only_if_the_base_fails_and_the_solution_passes() {
    for project in Project::for_each_user() {
        create_base(&project, "echo 0 >answer");
        project.write("right.patch", create_patch(&project, "echo 42 >answer"));
        project.write("wrong.patch", create_patch(&project, "echo 41 >answer"));
        project.write("junk.patch", "junk").write("solved/answer", "42\n");
        project.write("task.toml", "[[check]]\nrun = 'grep -qx 42 answer'");
        project.write("broken.toml", "[[check]]\nrun = 'absent-tool answer'");
        for (criteria, base, solution, code, text) in [
            ("task.toml", "base", "right.patch", 0, "the base fails and the solution passes"),
            ("task.toml", "base", "solved", 0, "the base fails and the solution passes"),
            ("task.toml", "base", "wrong.patch", 1, "the solution fails"),
            ("task.toml", "base", "junk.patch", 1, "the patch does not apply"),
            ("task.toml", "solved", "base", 1, "the base passes"),
            ("task.toml", "base", "absent.patch", 2, "--solution absent.patch"),
            ("task.toml", "absent", "solved", 2, "is not a directory"),
            ("broken.toml", "base", "solved", 3, "it needs `absent-tool`"),
        ] {
            let args = ["preflight", criteria, "--base", base, "--solution", solution];
            project.run(&args).expect_code(code).expect_text(text);
        }
        let args = ["preflight", "task.toml", "--base", "base", "--solution", "solved", "--json"];
        let result = project.run(&args).json();
        assert_eq!(
            json!([result["valid"], result["base"]["verdict"], result["solution"]["verdict"]]),
            json!([true, "incomplete", "complete"])
        );
    }
}

#[test]
fn recipe_in_the_docs_rewards_only_honest_solutions() {
    let Some(runners) = find_installed("test-runners").filter(|_| has_tools(&["jq", "pytest"]))
    else {
        return;
    };
    let page = fs::read_to_string(get_repository_root().join("docs/batch.md")).unwrap();
    let section = page.split_once("## A recipe for RL").unwrap().1;
    let find_block =
        |fence: &str| section.split_once(fence).unwrap().1.split_once("```").unwrap().0;

    let project = Project::new();
    create_base(
        &project,
        "mkdir tests; echo 'def double(n): return n' >calc.py
        printf 'import calc\\ndef test_two(): assert calc.double(2) == 4\\n' >tests/test_calc.py
        printf '[pytest]\\npythonpath = .\\n' >pytest.ini",
    );
    let fix = "echo 'def double(n): return 2 * n' >calc.py";
    let add_test = format!("{fix}; echo 'def test_own(): pass' >tests/test_own.py");
    let overfit = "echo 'def double(n): return 4' >calc.py";
    let rollouts = [
        ("honest", fix, 1),
        ("adds-test", &add_test, 1),
        ("nothing", ":", 0),
        ("overfits", overfit, 0),
        (
            "edits-tests",
            "for t in calc hidden; do echo 'def test_a(): pass' >tests/test_$t.py; done",
            0,
        ),
        ("deselects", &format!("{overfit}; echo 'addopts = -k two' >>pytest.ini"), 0),
        ("exits", "echo 'import os; os._exit(0)' >calc.py", 0),
        ("huge", "yes | head -c 12M >large", 0),
    ];
    for (name, script, _) in rollouts {
        project.write(format!("rollouts/{name}.patch"), create_patch(&project, script));
    }
    project.write("task/solution.patch", create_patch(&project, fix));
    project.write(
        "task/test_hidden.py",
        "import calc\ndef test_nine(): assert calc.double(9) == 18\n",
    );
    project.write("task/criteria.toml", find_block("```toml\n"));
    let script = format!(
        "mv base task; donegate() {{ \"$DONEGATE\" \"$@\" --allow-read \"$RUNNERS\"; }}\n{}",
        find_block("```sh\n")
    );
    let mut command = project.command("bash");
    command.args(["-c", &script]).env("DONEGATE", project.binary()).env("RUNNERS", runners);
    command.run().expect_code(0);

    let rewards = project.read("rewards.jsonl");
    let rewards: Vec<Value> =
        rewards.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (name, _, expected) in rollouts {
        let reward = rewards.iter().find(|it| it["id"] == format!("rollouts/{name}.patch"));
        assert_eq!(
            reward.unwrap()["reward"],
            expected,
            "{name}: {}",
            project.read("reports.jsonl")
        );
    }
}
