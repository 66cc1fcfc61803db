-- A browser that is signed in to the console. It holds no roles: each request reads those anew.
create table console_sessions (
  token_hash text primary key,
  -- Whoever asked for the link, or the login that signed in at the provider.
  account text not null references accounts,
  expires_at timestamptz not null
);
create index console_sessions_by_account on console_sessions (account);
create index console_sessions_by_expiry on console_sessions (expires_at);

-- An unused link from `console`. An account has at most one.
create table console_links (
  account text primary key references accounts,
  token_hash text not null unique,
  expires_at timestamptz not null
);

-- For the message that led to a proposal.
create index audit_messages_by_request on audit_events (request_id) where type = 'message.received';

-- For a person's own requests.
create index intents_by_requester on intents (project, requester, created_at) where proposal is not null;
