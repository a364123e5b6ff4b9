-- Each index is a file to create and sync, and so is the TOAST table that any text column
-- brings. Tables that hold only short words therefore give them a bound.

-- One row: the id that keeps this deployment's subjects, staging tables and
-- connections apart from those of any other.
CREATE TABLE wr.deployment (
    id varchar(8) NOT NULL
);
INSERT INTO wr.deployment VALUES (left(gen_random_uuid()::text, 8));

-- A job and its identifying parameters.
CREATE TABLE wr.instance (
    id       bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT windrow_instance_pkey PRIMARY KEY,
    job      text NOT NULL,
    key      text NOT NULL,                -- the parameters, files taken by content
    locator  text NOT NULL,                -- the parameters, files taken by location
    revision text NOT NULL,                -- what in its definition must not change
    outline  text[] NOT NULL,              -- the names of the job's steps
    flow     json NOT NULL,                -- the tree that they are in, for display
    targets  text[] NOT NULL,              -- what it publishes
    once     boolean NOT NULL,             -- its job is not repeatable, so pruning keeps a record of it
    appended boolean NOT NULL DEFAULT false, -- it completed, or has left rows in users' tables
    open     boolean NOT NULL DEFAULT true -- neither completed nor abandoned
);
CREATE INDEX windrow_instance_key ON wr.instance (job, key, id);
CREATE INDEX windrow_instance_locator ON wr.instance (job, locator, id);
CREATE INDEX windrow_instance_open ON wr.instance (id) WHERE open;

-- One attempt at an instance.
CREATE TABLE wr.execution (
    id          bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT windrow_execution_pkey PRIMARY KEY,
    instance_id bigint NOT NULL CONSTRAINT windrow_execution_instance REFERENCES wr.instance ON DELETE CASCADE,
    status      text NOT NULL CONSTRAINT windrow_execution_status
                CHECK (status IN ('STARTING', 'STARTED', 'STOPPING', 'STOPPED', 'FAILED', 'COMPLETED', 'ABANDONED')),
    params      json NOT NULL,
    definition  text NOT NULL,             -- of a job that is not compiled in
    inputs      bytea NOT NULL,            -- JSON, compressed with S2
    stamp       text NOT NULL DEFAULT '',  -- changes with params and inputs, if those are large enough to be cached
    settings    json NOT NULL,
    token       text,                      -- the manager's
    waiting     text NOT NULL DEFAULT '',  -- what holds the run up, for people
    error       text NOT NULL DEFAULT '',
    hint        text NOT NULL DEFAULT '',
    pruned      boolean NOT NULL DEFAULT false, -- only this row is left of it
    started_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    ended_at    timestamptz                -- NULL while it is live
);
ALTER TABLE wr.execution ALTER inputs SET STORAGE EXTERNAL, ALTER params SET STORAGE EXTERNAL; -- long lists are slow to compress
CREATE INDEX windrow_execution_by_instance ON wr.execution (instance_id, id);
CREATE UNIQUE INDEX windrow_execution_live ON wr.execution (instance_id) WHERE ended_at IS NULL;

-- A step of an instance, from when its plan is stored. It outlives executions.
CREATE TABLE wr.step (
    id           bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT windrow_step_pkey PRIMARY KEY,
    instance_id  bigint NOT NULL CONSTRAINT windrow_step_instance REFERENCES wr.instance ON DELETE CASCADE,
    name         varchar(255) NOT NULL,
    execution_id bigint NOT NULL,           -- the last to take it up
    staged       boolean NOT NULL,          -- what it writes is staged, or has been taken back
    halted       boolean NOT NULL DEFAULT false, -- a partition failed in that execution
    rejected     bigint NOT NULL DEFAULT 0, -- the counter behind the reject limit
    booked_until timestamptz,               -- the clock behind the rate limit
    CONSTRAINT windrow_step_name UNIQUE (instance_id, name)
);

-- A step's part in one execution.
CREATE TABLE wr.step_execution (
    execution_id bigint NOT NULL CONSTRAINT windrow_step_execution_execution REFERENCES wr.execution ON DELETE CASCADE,
    name         text NOT NULL,
    status       text NOT NULL CONSTRAINT windrow_step_execution_status
                 CHECK (status IN ('STARTED', 'STOPPED', 'FAILED', 'COMPLETED')),
    error        text NOT NULL DEFAULT '',
    hint         text NOT NULL DEFAULT '',
    totals       json,                      -- the sums over its partitions when it ended
    started_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    ended_at     timestamptz,
    CONSTRAINT windrow_step_execution_pkey PRIMARY KEY (execution_id, name)
);

-- No index covers a column that a chunk updates, and the pages have room to spare,
-- so that checkpoints are heap-only updates.
CREATE TABLE wr.partition (
    id          bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT windrow_partition_pkey PRIMARY KEY,
    step_id     bigint NOT NULL CONSTRAINT windrow_partition_step REFERENCES wr.step ON DELETE CASCADE,
    number      integer NOT NULL,
    arg         json,                       -- NULL: the execution's parameters
    size        bigint NOT NULL,
    status      text NOT NULL DEFAULT 'PENDING' CONSTRAINT windrow_partition_status
                CHECK (status IN ('PENDING', 'STARTED', 'FAILED', 'COMPLETED')),
    token       text,                       -- the owner's, while it is STARTED
    worker      text NOT NULL DEFAULT '',   -- the last owner
    attempts    integer NOT NULL DEFAULT 0,
    losses      integer NOT NULL DEFAULT 0, -- owners lost since the last commit
    takeovers   integer NOT NULL DEFAULT 0, -- owners lost in all
    sequence    bigint NOT NULL DEFAULT 0,  -- of the checkpoint
    checkpoint  json,
    results     json,
    done        bigint NOT NULL DEFAULT 0,  -- of size
    read        bigint NOT NULL DEFAULT 0,
    written     bigint NOT NULL DEFAULT 0,
    filtered    bigint NOT NULL DEFAULT 0,
    rejected    bigint NOT NULL DEFAULT 0,
    commits     bigint NOT NULL DEFAULT 0,
    rollbacks   bigint NOT NULL DEFAULT 0,
    read_ns     bigint NOT NULL DEFAULT 0,
    process_ns  bigint NOT NULL DEFAULT 0,
    write_ns    bigint NOT NULL DEFAULT 0,
    error       text NOT NULL DEFAULT '',   -- its failure, or else the last outage since it committed
    hint        text NOT NULL DEFAULT '',
    started_at  timestamptz,                -- its first claim
    ended_at    timestamptz,                -- when it completed or failed
    CONSTRAINT windrow_partition_number UNIQUE (step_id, number),
    CONSTRAINT windrow_partition_counts CHECK (read = written + filtered + rejected)
) WITH (fillfactor = 70);

CREATE TABLE wr.reject (
    id       bigint GENERATED ALWAYS AS IDENTITY CONSTRAINT windrow_reject_pkey PRIMARY KEY,
    step_id  bigint NOT NULL CONSTRAINT windrow_reject_step REFERENCES wr.step ON DELETE CASCADE,
    input    text NOT NULL,
    unit     text NOT NULL,
    position bigint NOT NULL,
    phase    text NOT NULL,
    reason   text NOT NULL,
    raw      bytea NOT NULL
);
CREATE INDEX windrow_reject_by_step ON wr.reject (step_id);

-- How far a step had come at some moments of an execution. There are none while it makes no progress.
CREATE TABLE wr.sample (
    execution_id bigint NOT NULL CONSTRAINT windrow_sample_execution REFERENCES wr.execution ON DELETE CASCADE,
    step         varchar(255) NOT NULL,
    at           timestamptz NOT NULL DEFAULT clock_timestamp(),
    read         bigint NOT NULL,
    CONSTRAINT windrow_sample_pkey PRIMARY KEY (execution_id, at, step)
);

-- Small facts that an instance must remember: branches taken, tables written to.
CREATE TABLE wr.note (
    instance_id bigint NOT NULL CONSTRAINT windrow_note_instance REFERENCES wr.instance ON DELETE CASCADE,
    key         text NOT NULL,
    value       text NOT NULL,
    CONSTRAINT windrow_note_pkey PRIMARY KEY (instance_id, key)
);

-- A row from each transaction and subtransaction that wrote rows which may have to be taken
-- back, and which have the same xmin. There can be one for every reject, so it has no keys to check.
CREATE TABLE wr.witness (
    step_id bigint NOT NULL
);
ALTER TABLE wr.witness REPLICA IDENTITY FULL; -- or a publication of all tables would forbid pruning it

-- The staging tables and private folders of one staged flow, until they are removed.
CREATE TABLE wr.staging (
    instance_id bigint NOT NULL CONSTRAINT windrow_staging_instance REFERENCES wr.instance ON DELETE CASCADE,
    flow        text NOT NULL,
    stages      json NOT NULL,
    spent       boolean NOT NULL DEFAULT false, -- published or given up: all that is left can go
    CONSTRAINT windrow_staging_pkey PRIMARY KEY (instance_id, flow)
);

-- Leases have rows of their own, so that a heartbeat never waits for a chunk.
CREATE TABLE wr.lease (
    token        varchar(64) CONSTRAINT windrow_lease_pkey PRIMARY KEY,
    execution_id bigint NOT NULL,
    partition_id bigint,                    -- NULL for a manager's
    expires_at   timestamptz NOT NULL
) WITH (fillfactor = 70);

-- Processes that are waiting for work.
CREATE TABLE wr.worker (
    name       text CONSTRAINT windrow_worker_pkey PRIMARY KEY,
    crew       text NOT NULL,               -- empty for resident workers; embedded ones serve only their own process
    jobs       text[] NOT NULL,
    slots      integer NOT NULL,            -- 0 for a resident manager
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 70);
