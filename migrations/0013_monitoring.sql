-- Recent failures, for `errors`. The audit log is the lasting record.
create table failures (
  id bigint generated always as identity primary key,
  project text not null,
  request_id text not null,
  at timestamptz not null,
  kind text not null,
  summary text not null,
  -- The error's own words, which may quote a message and so stay out of the log.
  detail text,
  stage text,
  conversation text,
  agent text,
  intent text,
  replica text not null
);
create index failures_by_project on failures (project, id);

-- What the admins have been told of. Whichever replica adds a row posts the alert with it.
create table incidents (
  project text not null,
  key text not null,
  -- Null for one that lasts until its cause is gone.
  ends_at timestamptz,
  primary key (project, key)
);

-- Where in the work a post was made, for the log lines of its delivery.
alter table outbox add column log_context json;
