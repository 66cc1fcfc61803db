create index audit_events_by_actor on audit_events (project, actor, seq);
create index audit_events_by_time on audit_events (project, at);

-- Postgres reads no field of a document that holds a NUL, and that must not fail an insert.
create function workflow_of(task json) returns text language plpgsql immutable as $$
begin
  return replace(task::text, '\u0000', '\u0020')::json ->> 'workflow';
exception when data_exception then
  return null;
end
$$;
create index runs_by_workflow on runs (project, workflow_of(task), created_at);

-- What the log says of each intent, in rows narrow enough to scan whole. What an event changes is
-- not indexed, and pages keep room, so nearly every update touches no index.
create table audit_intents (
  -- Of the events that name the intent, or name only its card.
  first_seq bigint not null,
  last_seq bigint not null,
  asked_at timestamptz not null,
  -- The last vote that was cast while it waited.
  voted_at timestamptz,
  project text not null,
  outcome text not null,
  origin text,
  -- In lower case.
  action text,
  actors text[] not null,
  intent text not null,
  proposal text,
  is_long boolean generated always as (last_seq - first_seq > 500) stored,
  primary key (intent, project)
) with (fillfactor = 90);
-- With `origin`, a filter on it passes over the other intents without reading their rows.
create index audit_intents_in_order on audit_intents (project, first_seq, origin);
create index audit_intents_long on audit_intents (project, first_seq) where is_long;
create index audit_intents_by_time on audit_intents (project, asked_at);
create index audit_intents_by_proposal on audit_intents (proposal) where proposal is not null;

-- Where an intent stands after an event of this type. Null if that does not move it.
create function audit_outcome(type text) returns text language sql immutable as $$
  select case
    when type in ('intent.decided', 'intent.retried') then 'waiting'
    when type = 'intent.started' then 'running'
    when type in (
      'intent.succeeded', 'intent.failed', 'intent.denied', 'intent.rejected', 'intent.expired',
      'intent.cancelled', 'intent.stale', 'intent.skipped', 'intent.unknown'
    ) then substr(type, 8)
  end
$$;

create function audit_index(event audit_events) returns void language plpgsql as $$
begin
  if event.type = 'project.purged' then
    update audit_intents set action = null, origin = null
    where project = event.project and action is not null;
  elsif event.intent is not null then
    insert into audit_intents as known values (
      event.seq, event.seq, event.at, null, event.project,
      coalesce(audit_outcome(event.type), 'waiting'),
      case when event.type = 'intent.decided'
        then audit_field(audit_field(event.payload, 'origin'), 'kind') end,
      case when event.type = 'intent.decided' then lower(audit_field(event.payload, 'action')) end,
      array[event.actor], event.intent, event.proposal
    ) on conflict (intent, project) do update set
      last_seq = event.seq,
      outcome = coalesce(audit_outcome(event.type), known.outcome),
      actors = array_remove(known.actors, event.actor) || event.actor;
  else
    update audit_intents set
      last_seq = event.seq,
      voted_at = case when event.type = 'vote.cast' and outcome = 'waiting'
        then event.at else voted_at end,
      actors = array_remove(actors, event.actor) || event.actor
    where proposal = event.proposal and project = event.project;
  end if;
end
$$;

-- A plan that was cached while the table was small must not scan it once it is big.
alter function audit_index set enable_seqscan = off;

create function audit_index_new() returns trigger language plpgsql as $$
begin
  perform audit_index(new);
  return null;
end
$$;

create trigger index_intent after insert on audit_events for each row
  when (new.intent is not null or new.proposal is not null or new.type = 'project.purged')
  execute function audit_index_new();

do $$
declare
  event audit_events;
begin
  for event in select * from audit_events order by project, seq loop
    perform audit_index(event);
  end loop;
end
$$;

-- The latest verification of each project's whole chain.
create table audit_checks (
  project text primary key,
  at timestamptz not null,
  actor text not null,
  -- The last event that was checked: the head, or the first bad one.
  seq bigint not null,
  fault text
);
