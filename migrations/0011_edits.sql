-- Whose edit has been accepted and is not yet previewed. No approval counts meanwhile.
alter table proposals add column editing text references accounts;

-- The account of each person who has edited it, on this card or on one that it replaces.
alter table proposal_versions add column editors text[] not null default '{}';
-- Why the model said that it made these calls, masked. An edited version has none.
alter table proposal_versions add column reason text;

-- The latest version whose whole diff has reached this copy's place.
alter table card_copies add column version integer;
