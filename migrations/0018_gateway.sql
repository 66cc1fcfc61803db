-- Which process listens to a platform that would otherwise send every event to every replica.
create table gateway_leases (
  platform text primary key,
  holder text not null,
  -- The Postgres backend that last renewed it, which ends when its process is killed.
  backend integer not null,
  renewed_at timestamptz not null
);
