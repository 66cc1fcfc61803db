-- The servers that share this database. Each renews its row, and counts as dead once it expires.
create table replicas (
  id text primary key,
  name text not null,
  side text not null check (side in ('whole', 'gateway', 'executor')),
  workspaces json not null,
  joined_at timestamptz not null default clock_timestamp(),
  expires_at timestamptz not null
);

-- What a gateway or an executor tells the other side. It outlasts its replica, so that a gateway
-- knows the actions while no executor runs.
create table offers (
  replica text primary key,
  side text not null check (side in ('gateway', 'executor')),
  digest text not null,
  body json not null,
  offered_at timestamptz not null default clock_timestamp()
);

-- A gateway's question to an executor, for as long as it waits. None has an effect, so none needs
-- to survive a crash.
create unlogged table executor_calls (
  id text primary key,
  request text not null,
  taken_by text,
  reply text,
  created_at timestamptz not null default clock_timestamp(),
  expires_at timestamptz not null
);
