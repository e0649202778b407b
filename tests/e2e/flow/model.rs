//! Random flows, workers and interruptions, against a small model of the rules.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{FlowFixture, LoopRun};
use crate::support::RunExt;

const CASES: u64 = 40;
/// More actions than a ticket of these flows can use.
const SCRIPT_LENGTH: usize = 400;

/// Executes the next line of its ticket's script.
const WORKER: &str = r#"
used=$(grep -c "^$RHEI_TASK_ID_LOCAL " "$HOME/spawns")
read -r output result action < <(sed -n "${used}p" "$HOME/script-$RHEI_TASK_ID_LOCAL")
[ $output = true ] && echo made > "$RHEI_TASK_ID_LOCAL-$RHEI_STATE"
[ $result = true ] && echo "result $used" > "$RHEI_RESULT_PATH"
case $action in
  Signal) kill -KILL $$;;
  Interrupt) kill -TERM "$LOOP"; exec sleep 60;;
  KillLoop) kill -KILL "$LOOP"; exec sleep 60;;
  *) exit "${action//[^0-9]}";;
esac"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Termination {
    Exit(u8),
    Signal,
    Timeout,
    Interrupt,
    KillLoop,
}

#[derive(Clone, Copy, Debug)]
struct Action {
    output: bool,
    result: bool,
    termination: Termination,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Worker {
    Agent,
    Program,
    /// Always times out, so that no other worker needs a timeout that load could reach.
    Hangs,
}

/// Targets past the last state are final: the first is `done`, the second `abandoned`.
#[derive(Debug)]
struct State {
    worker: Worker,
    has_output: bool,
    polls: bool,
    attempts: u32,
    visits: u32,
    on_two: Option<usize>,
    on_nonzero: Option<usize>,
    on_timeout: Option<usize>,
}

#[derive(Debug)]
struct Ticket {
    prior: Option<usize>,
    initial_outputs: Vec<bool>,
    has_initial_result: bool,
    script: Vec<Action>,
}

fn get_state_name(states: &[State], index: usize) -> String {
    match index.checked_sub(states.len()) {
        None => format!("s{index}"),
        Some(0) => "done".to_owned(),
        Some(_) => "abandoned".to_owned(),
    }
}

fn generate_states(random: &mut Rng) -> Vec<State> {
    let count = random.usize(1..=3);
    let polls: Vec<_> = (0..count).map(|_| random.u8(..5) == 0).collect();
    // Only `visits` bounds a cycle, and a poll has none.
    let target = |random: &mut Rng| {
        Some(random.usize(..count + 2))
            .filter(|&to| polls.get(to) != Some(&true) && random.u8(..3) > 0)
    };
    (0..count)
        .map(|index| State {
            worker: if random.u8(..10) == 0 {
                Worker::Hangs
            } else {
                [Worker::Agent, Worker::Program][random.usize(..2)]
            },
            has_output: random.bool(),
            polls: polls[index],
            attempts: random.u32(1..=3),
            visits: random.u32(1..=3),
            on_two: target(random),
            on_nonzero: target(random),
            on_timeout: target(random),
        })
        .collect()
}

fn generate_ticket(random: &mut Rng, index: usize, states: usize, interrupts: bool) -> Ticket {
    let terminations = [
        Termination::Exit(1),
        Termination::Exit(2),
        Termination::Signal,
        Termination::Interrupt,
        Termination::KillLoop,
    ];
    let terminations = &terminations[..if interrupts { 5 } else { 3 }];
    let action = |random: &mut Rng| Action {
        output: random.u8(..3) > 0,
        result: random.bool(),
        termination: if random.u8(..5) < 3 {
            Termination::Exit(0)
        } else {
            terminations[random.usize(..terminations.len())]
        },
    };
    Ticket {
        prior: (index > 0 && random.u8(..3) == 0).then(|| random.usize(..index)),
        initial_outputs: (0..states).map(|_| random.u8(..3) == 0).collect(),
        has_initial_result: random.u8(..3) == 0,
        script: (0..SCRIPT_LENGTH).map(|_| action(random)).collect(),
    }
}

fn build_states_file(states: &[State]) -> Value {
    let mut file = json!({"states": {"done": {"final": true}, "abandoned": {"final": true}}});
    let mut edges = vec![json!({"from": "*", "to": "abandoned"})];
    for (index, state) in states.iter().enumerate() {
        let from = get_state_name(states, index);
        let mut fields = match state.worker {
            Worker::Agent => json!({"agent": "fake"}),
            Worker::Program => json!({"program": ["./worker"]}),
            Worker::Hangs => json!({"program": ["sleep", "60"], "program_timeout": "30ms"}),
        };
        fields["initial"] = json!(index == 0);
        if state.has_output {
            fields["outputs"] = json!([{"name": "made", "path": "{task_id_local}-{state}"}]);
        }
        if state.polls {
            fields["poll"] = json!({"interval": "1ms", "max_attempts": state.attempts});
            edges.push(json!({"from": from, "to": from, "exit_code": 1}));
            edges.push(json!({"from": from, "to": "abandoned", "condition": "pollAttempts >= pollMaxAttempts"}));
        } else {
            fields["attempts"] = json!(state.attempts);
            fields["visits"] = json!(state.visits);
        }
        edges.push(json!({"from": from, "to": get_state_name(states, index + 1), "exit_code": 0}));
        for (to, field, value) in [
            (state.on_nonzero, "exit_code", json!("nonzero")),
            (state.on_two, "exit_code", json!([2])),
            (state.on_timeout, "timeout", json!("1h")),
        ] {
            edges.extend(
                to.map(|to| json!({"from": from, "to": get_state_name(states, to), field: value})),
            );
        }
        file["states"][from] = fields;
    }
    file["transitions"] = json!(edges);
    file
}

/// Returns the ticket's spawns, as `STATE ATTEMPT`, and its last state and outcome.
fn predict_run(states: &[State], ticket: &Ticket) -> (Vec<String>, String) {
    let (mut outputs, mut fresh_result) =
        (ticket.initial_outputs.clone(), ticket.has_initial_result);
    let (mut script, mut spawns) = (ticket.script.iter(), Vec::new());
    let mut entries = vec![0; states.len()];
    let mut index = 0;
    loop {
        let state = &states[index];
        entries[index] += 1;
        let is_open = |to: &usize| {
            states.get(*to).is_none_or(|target| target.polls || entries[*to] < target.visits)
        };
        let is_met = |outputs: &[bool], fresh_result| {
            (outputs[index] || !state.has_output) && (fresh_result || index + 1 < states.len())
        };
        let may_skip = state.worker == Worker::Agent
            && state.has_output
            && !state.polls
            && entries[index] == 1;
        let (mut attempt, mut used_attempts) = (0, 0);
        let (to, succeeded) = loop {
            if attempt == 0 && may_skip && is_open(&(index + 1)) && is_met(&outputs, fresh_result) {
                break (index + 1, true);
            }
            if used_attempts == state.attempts {
                if state.polls {
                    break (states.len() + 1, false);
                } else {
                    return (spawns, format!("s{index} exhausted"));
                }
            }
            let action = match state.worker {
                Worker::Hangs => {
                    Action { output: false, result: false, termination: Termination::Timeout }
                }
                _ => *script.next().unwrap(),
            };
            fresh_result = action.result || (fresh_result && attempt > 0);
            outputs[index] |= action.output;
            attempt += 1;
            spawns.push(format!("s{index} {attempt}"));
            used_attempts += u32::from(!matches!(
                action.termination,
                Termination::Interrupt | Termination::KillLoop
            ));
            let at_poll_cap = state.polls && used_attempts == state.attempts;
            let failure = match (action.termination, state.on_two.filter(is_open)) {
                (Termination::Exit(0), _) if is_open(&(index + 1)) => {
                    if is_met(&outputs, fresh_result) { break (index + 1, true) } else { None }
                }
                (Termination::Exit(0), _) if !state.polls => {
                    return (spawns, format!("s{index} stuck"));
                }
                (Termination::Exit(1), _) if state.polls && !at_poll_cap => None,
                (Termination::Exit(2), Some(to)) => {
                    Some(to).filter(|&to| to < states.len() || fresh_result)
                }
                (Termination::Exit(1..), _) => state.on_nonzero.filter(is_open),
                (Termination::Timeout, _) => state.on_timeout.filter(is_open),
                _ => None,
            };
            if let Some(to) = failure {
                break (to, false);
            }
        };
        if to >= states.len() {
            return (
                spawns,
                format!(
                    "{} {}",
                    get_state_name(states, to),
                    if succeeded { "complete" } else { "failed" }
                ),
            );
        }
        fresh_result &= attempt == 0;
        index = to;
    }
}

fn run_case(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let states = generate_states(&mut random);
    // An interruption would stop another ticket's worker at a nondeterministic point.
    let jobs = if random.u8(..3) == 0 { 3 } else { 1 };
    let interrupts = jobs == 1;
    let tickets: Vec<_> =
        (0..3).map(|index| generate_ticket(&mut random, index, states.len(), interrupts)).collect();

    let fixture = FlowFixture::with_flow(&build_states_file(&states).to_string(), WORKER);
    let mut plan = "## Tasks\n".to_owned();
    let mut expected: Vec<(Vec<String>, String)> = Vec::new();
    for (id, ticket) in tickets.iter().enumerate() {
        plan += &format!("### Task {id}: Work\n");
        plan.extend(ticket.prior.map(|prior| format!("**Prior:** Task {prior}\n")));
        let script: Vec<_> = ticket
            .script
            .iter()
            .map(|action| format!("{} {} {:?}\n", action.output, action.result, action.termination))
            .collect();
        fixture.write(fixture.home.join(format!("script-{id}")), script.concat());
        for state in (0..states.len()).filter(|&state| ticket.initial_outputs[state]) {
            fixture.write(format!("{id}-s{state}"), "initial");
        }
        if ticket.has_initial_result {
            fixture.write(format!("runtime/results/shop.{id}.md"), "initial");
        }
        let is_blocked = ticket.prior.is_some_and(|prior| expected[prior].1.starts_with('s'));
        expected.push(if is_blocked {
            (Vec::new(), "s0 waiting".to_owned())
        } else {
            predict_run(&states, ticket)
        });
    }
    fixture.write("shop.rhei.md", plan);

    println!("seed {seed}: {}", fixture.read("states.yaml"));
    let command =
        format!("LOOP=$$ exec \"$DONEGATE\" loop --flow states.yaml --json --jobs {jobs}");
    let is_finished = |run: &crate::support::Run| run.code < 128 && run.json()["spawns"] == 0;
    let last = (0..SCRIPT_LENGTH).map(|_| fixture.sh(&command)).find(is_finished).unwrap();
    let all_complete = expected.iter().all(|(_, outcome)| outcome.ends_with("complete"));
    last.expect_tickets(&expected.iter().map(|(_, outcome)| outcome.as_str()).collect::<Vec<_>>())
        .expect_code(i32::from(!all_complete));
    for (id, (spawns, _)) in expected.iter().enumerate() {
        let line =
            |spawn: &Value| format!("{} {}", spawn["state"].as_str().unwrap(), spawn["attempt"]);
        assert_eq!(
            fixture
                .list_events(&format!("shop.{id}"), "spawn")
                .iter()
                .map(line)
                .collect::<Vec<_>>(),
            *spawns,
            "ticket {id}"
        );
    }
}

#[test]
fn random_flows_match_the_model() {
    (0..CASES).for_each(run_case);
}

#[test]
fn randomly_killed_loop_moves_once_and_respects_the_budget() {
    let states = "states: {a: {initial: true, program: ./worker}, b: {program: ./worker}, done: {final: true}}
transitions: [{from: a, to: b}, {from: b, to: done}]";
    let fixture = FlowFixture::with_flow(
        states,
        r#"(( RHEI_TASK_ID_LOCAL % 2 )) || echo done > "$RHEI_RESULT_PATH""#,
    );
    fixture.write(
        "shop.rhei.md",
        (0..8).fold("## Tasks\n".to_owned(), |plan, id| plan + &format!("### Task {id}: Work\n")),
    );
    let mut random = Rng::with_seed(4);
    for _ in 0..30 {
        fixture.sh(&format!(
            "\"$DONEGATE\" loop --flow states.yaml --jobs 2 & sleep 0.{:03}; kill -KILL $!; wait",
            random.u32(10..120)
        ));
    }
    fixture
        .build_flow_command(&[])
        .run()
        .expect_tickets(&["done complete", "b exhausted"].repeat(4));
    for id in 0..8 {
        let charged = fixture
            .list_events(&format!("shop.{id}"), "spawn")
            .into_iter()
            .filter(|spawn| spawn["ending"] != "killed");
        assert_eq!(charged.count(), 2 + id % 2, "ticket {id}");
        assert_eq!(
            fixture.list_events(&format!("shop.{id}"), "move").len(),
            2 - id % 2,
            "ticket {id}"
        );
    }
}
