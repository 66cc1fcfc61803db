alter table transcript add column created_at timestamptz not null default now();

-- For retention.
create index transcript_by_time on transcript (created_at);
create index inbox_handled on inbox (handled_at) where handled_at is not null;
create index inbox_by_conversation on inbox (conversation);
create index outbox_done on outbox (status, created_at) where status <> 'waiting';
create index runs_finished on runs (finished_at) where finished_at is not null;
create index conversations_of_errands on conversations (created_at) where errand is not null;

-- Each key with which something stored may be sealed. An id reveals nothing of its key.
create table sealing_keys (
  id text primary key
);

-- The processes that share this Postgres, and the ids of their keys.
create table key_holders (
  id text primary key,
  -- Its host and process id.
  name text not null,
  seals text not null,
  opens text[] not null,
  seen_at timestamptz not null
);
