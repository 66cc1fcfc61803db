-- When Sayso first connected to a platform. Nothing older is ever answered.
create table first_connections (
  platform text primary key,
  connected_at timestamptz not null
);

-- The latest message of a channel, thread or DM up to which every one has been dealt with.
create table bookmarks (
  platform text not null,
  channel text not null,
  message numeric not null,
  direct boolean not null,
  moved_at timestamptz not null default now(),
  primary key (platform, channel)
);
