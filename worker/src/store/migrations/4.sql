create table weir_counters (
    namespace {text} not null,
    name {text} not null,
    -- The last number that was given out.
    number bigint not null,
    primary key (namespace, name)
);

-- What a step did for a message, so that a retry does not do it again.
create table weir_numbers (
    -- Of the step's idempotency key.
    digest {bytes} primary key,
    -- A counter's number, or the random mark of the write that added the message to a batch.
    number bigint not null,
    expires bigint not null
);
create index weir_numbers_by_expiry on weir_numbers (expires);

-- The batches that are not yet put together.
create table weir_batches (
    batch {text} primary key,
    namespace {text} not null,
    flow {text} not null,
    -- A digest of the flow and the group whose messages it takes. Null once it is complete.
    open_for {bytes} unique,
    members bigint not null,
    size bigint not null,
    due bigint not null
);
create index weir_batches_by_due on weir_batches (namespace, flow, due);

alter table weir_entries add column batch {text};
create index weir_entries_by_batch on weir_entries (batch, number) where batch is not null;

-- The version of the flow for which timer.once has ticked.
alter table weir_timers add column generation {text};
