-- Version 1 of the ledger. Times are milliseconds since the Unix epoch.

-- The only rows that change. `state` is the goal as JSON; the other columns are for finding it.
CREATE TABLE goals (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    status TEXT NOT NULL,
    standing INTEGER NOT NULL,
    proof INTEGER REFERENCES evaluations,
    state TEXT NOT NULL,
    CHECK ((status = 'complete') = (proof IS NOT NULL))
);
CREATE INDEX goals_by_workspace ON goals (workspace);
CREATE INDEX goals_by_status ON goals (workspace, status, standing);

-- What a goal was frozen with: a row when it is made, and one for each amendment.
CREATE TABLE terms (id INTEGER PRIMARY KEY, frozen TEXT NOT NULL);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    goal TEXT NOT NULL,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX events_by_goal ON events (goal);

-- These two share their ids with the events that record them.
CREATE TABLE evaluations (
    id INTEGER PRIMARY KEY,
    terms INTEGER NOT NULL,
    submission INTEGER,
    tree TEXT,
    report TEXT NOT NULL
);
CREATE INDEX evaluations_by_tree ON evaluations (tree);
CREATE TABLE submissions (id INTEGER PRIMARY KEY, cid TEXT NOT NULL, output TEXT NOT NULL);

-- What the checks printed. It is stored separately from the report so that it can be pruned.
CREATE TABLE outputs (evaluation INTEGER PRIMARY KEY, streams TEXT NOT NULL);

-- The position of each goal that a loop drives. Its spawn records and moves are events.
CREATE TABLE tickets (
    goal TEXT PRIMARY KEY REFERENCES goals,
    name TEXT,
    plan TEXT,
    flow TEXT,
    position TEXT NOT NULL
);
CREATE UNIQUE INDEX tickets_by_name ON tickets (name, plan);

-- Small values that are no part of a goal's history.
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'append-only'); END;
CREATE TRIGGER events_last BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'append-only'); END;
CREATE TRIGGER evaluations_stay BEFORE UPDATE ON evaluations BEGIN SELECT RAISE(ABORT, 'append-only'); END;
CREATE TRIGGER evaluations_last BEFORE DELETE ON evaluations BEGIN SELECT RAISE(ABORT, 'append-only'); END;
