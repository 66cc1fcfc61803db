-- Who answers the next message. Without one, it is the channel's agent, or Sayso's own.
alter table conversations add column agent text;

-- The agent that created it, to whose actions each run keeps.
alter table schedules add column agent text;

-- Names and globs of the agents that it may ask.
alter table tokens add column agents text[] not null default '{}';

-- An admin's timed word on who may use an agent.
create table agent_overrides (
  project text not null,
  agent text not null,
  -- An account, which stands for its whole person, or 'everyone'.
  subject text not null,
  allows boolean not null,
  reason text,
  set_by text not null,
  expires_at timestamptz not null,
  primary key (project, agent, subject)
);
