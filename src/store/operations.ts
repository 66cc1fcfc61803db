import { newId } from "../domain/ids.ts";
import { safeJsonText, storableJson, toJson } from "../domain/json.ts";
import { currentLogContext, currentRequestId, requestIdOrNew } from "../domain/log.ts";
import { maskNotice, maskRecord } from "../domain/masked.ts";
import { placeKey } from "../domain/message.ts";
import type { Post } from "../domain/post.ts";
import type { Mask } from "../domain/secrets.ts";
import type { ProposalRow, StoreWrite } from "./writes.ts";

/**
 * A document is sent beside the other fields, as its text. Among them it would be escaped twice, and
 * `jsonb` would reorder its keys and refuse an escaped NUL.
 */
export interface Document {
  json: string;
}

type Fields = Record<
  string,
  string | string[] | number | boolean | Date | Document | null | undefined
>;

/** One kind of write. `commit.ts` makes a PL/pgSQL function of them all. */
export interface Operation<Write> {
  /** Gives a new object. */
  fields(write: Write, mask: Mask): Fields;
  /** Statements that read the fields from `w`. A guard holds if its last one finds a row. */
  sql: string;
}

type Operations = { [Kind in StoreWrite["kind"]]: Operation<StoreWrite & { kind: Kind }> };

export const LEASE_EXPIRY = "clock_timestamp() + interval '8 seconds'";

const asGiven = (write: object): Fields => ({ ...write });
const list = (field: string) => `array(select jsonb_array_elements_text(w->'${field}'))`;
const document = (value: unknown): Document => ({ json: JSON.stringify(value) });
const optional = (value: unknown) =>
  value === undefined || value === null ? null : document(value);
const textOf = (field: string) => `documents[(w->>'${field}')::integer]`;
const stored = (field: string) => `${textOf(field)}::json`;

// Its own statement reads the card, and so sees a change that the claim had to wait for.
// Attachments can be megabytes long, and only a post that names a version brings them.
const claimFirstPost = (place: string) => `
  select * into first_post from outbox where place_key = ${place} and status = 'waiting'
  order by id limit 1 for no key update;
  if found then
    update outbox set tried_at = now() where id = first_post.id and tried_at is null;
    select json_build_object('kind', 'claimed', 'placeKey', ${place}, 'post', to_json(claimed))
    into answer from (
      select first_post.*, (
        select json_build_object(
          'card', card, 'file', diff_file, 'reference', reference, 'version', version,
          'isReplaced', is_replaced,
          'attachments', case when first_post.post::text like '%"version":%' then attachments end
        )
        from card_copies join cards using (proposal) where card_copies.id = first_post.copy
      ) as card_copy
    ) as claimed;
    return next;
  end if;`;

function proposalFields(row: ProposalRow): Fields {
  const { id, status, version, revision, note, blockedBy, held, editing } = row;
  const { reminded, escalated, timer, settledAt } = row;
  const waiting = { note, blockedBy, held, editing, reminded, escalated, timer };
  const documents = { glass: optional(row.glass), verification: optional(row.verification) };
  return { id, status, version, revision, settledAt, ...documents, ...waiting };
}

/** A file has been masked by whatever made it, and a card is masked as it is read. */
function maskPost(content: Post, mask: Mask): Post {
  if ("notice" in content) return { ...content, notice: maskNotice(content.notice, mask) };
  return content.kind === "reply" ? { ...content, markdown: mask(content.markdown) } : content;
}

export const OPERATIONS: Operations = {
  // KEY SHARE blocks a takeover, and lets renewals and calls through.
  "if lease held": {
    fields: asGiven,
    sql: "perform from leases where fence = (w->>'fence')::bigint for key share;",
  },
  "if project running": {
    fields: asGiven,
    sql: "perform where hold_running_project(w->>'project', w->>'policy');",
  },
  "if proposal unchanged": {
    fields: asGiven,
    sql: `perform from proposals where id = w->>'proposal' and revision = w->>'revision'
      for no key update;`,
  },
  // A trigger checks it as the transaction commits, once the audit chain is locked. So the log can
  // never show a change of role before a decision that overlooked it.
  "if roles unchanged": {
    fields: asGiven,
    sql: `insert into authority_guards (project, accounts, token, seen)
      values (w->>'project', ${list("accounts")}, w->>'token', w->>'digest');`,
  },
  "if message new": {
    fields: asGiven,
    sql: `perform pg_advisory_xact_lock(hashtextextended('message:' || (w->>'dedupeKey'), 0));
      perform where not exists (select from inbox where dedupe_key = w->>'dedupeKey');`,
  },
  "if turn not stopped": {
    fields: asGiven,
    sql: `perform from inbox where id = (w->>'id')::bigint and stopped_by is null
      for no key update;`,
  },
  "if post waiting": {
    fields: asGiven,
    sql: `perform from outbox where id = (w->>'id')::bigint and status = 'waiting'
      for no key update;`,
  },
  "if incident unresolved": {
    fields: asGiven,
    sql: "perform from incidents where id = w->>'id' and status <> 'resolved' for share;",
  },
  "if resources free": {
    fields: asGiven,
    sql: `with locked as (
        insert into resource_locks (resource, proposal)
        select jsonb_array_elements_text(w->'resources'), w->>'proposal'
        on conflict (resource) do update set proposal = resource_locks.proposal
        returning proposal
      )
      select proposal into holder from locked where proposal <> w->>'proposal' limit 1;
      if found then delete from resource_locks where proposal = w->>'proposal'; end if;
      perform where holder is null;`,
  },
  "if resources held": {
    fields: asGiven,
    sql: "perform from resource_locks where proposal = w->>'proposal' limit 1 for key share;",
  },

  audit: {
    fields: ({ project, type, actor, intent, proposal, payload }, mask) => ({
      ...{ project, type, actor, intent, proposal, requestId: currentRequestId() },
      payload: { json: storableJson(JSON.stringify(maskRecord(toJson(payload), mask))) },
    }),
    sql: `insert into audit_pending (project, type, actor, intent, proposal, request_id, payload)
      values (
        w->>'project', w->>'type', w->>'actor', w->>'intent', w->>'proposal', w->>'requestId',
        ${textOf("payload")}
      );`,
  },

  "add proposal": {
    fields: ({ project, place, replaces, undoes, requestId, createdAt, expiresAt, ...row }) => ({
      ...proposalFields(row),
      ...{ project, replaces, undoes, requestId, createdAt, expiresAt },
      place: optional(place),
      placeKey: place && placeKey(place),
    }),
    sql: `insert into proposals (
        id, project, place, place_key, status, version, revision, replaces, undoes, timer,
        request_id, created_at, expires_at
      ) values (
        w->>'id', w->>'project', ${stored("place")}, w->>'placeKey', w->>'status',
        (w->>'version')::integer, w->>'revision', w->>'replaces', w->>'undoes', (w->>'timer')::uuid,
        w->>'requestId', (w->>'createdAt')::timestamptz, (w->>'expiresAt')::timestamptz
      );`,
  },
  "update proposal": {
    fields: proposalFields,
    sql: `update proposals set
        status = w->>'status', version = (w->>'version')::integer, revision = w->>'revision',
        note = w->>'note', blocked_by = w->>'blockedBy', held = (w->>'held')::boolean,
        editing = w->>'editing', reminded = (w->>'reminded')::boolean,
        escalated = (w->>'escalated')::boolean, timer = (w->>'timer')::uuid,
        settled_at = (w->>'settledAt')::timestamptz, glass = ${stored("glass")},
        verification = ${stored("verification")}
      where id = w->>'id';`,
  },
  "add version": {
    fields: ({ editors, requirements, allowance, since, ...plain }) => ({
      ...plain,
      editors: editors.map(({ account }) => account),
      requirements: document(requirements),
      allowance: optional(allowance),
      since: optional(since),
    }),
    sql: `insert into proposal_versions (
        proposal, version, authors, editors, reason, requirements, excerpt, attached, outlined,
        allowance, since, headline
      ) values (
        w->>'proposal', (w->>'version')::integer, ${list("authors")}, ${list("editors")},
        w->>'reason', ${stored("requirements")}, w->>'excerpt', (w->>'attached')::boolean,
        (w->>'outlined')::boolean, ${stored("allowance")}, ${stored("since")}, w->>'headline'
      );`,
  },
  "add intent": {
    fields: ({ input, origin, waiter, decision, facts, preview, output, verify, ...plain }) => ({
      ...plain,
      requestId: requestIdOrNew(),
      input: document(input),
      origin: document(origin),
      waiter: optional(waiter),
      decision: optional(decision),
      facts: optional(facts),
      preview: optional(preview),
      verify: optional(verify),
      output: optional(output),
    }),
    sql: `insert into intents (
        id, project, proposal, version, position, action, input, requester, origin, waiter, status,
        risk, cost, decision, facts, undoable, summary, preview, output, error, request_id,
        created_at, settled_at, verify
      ) values (
        w->>'id', w->>'project', w->>'proposal', (w->>'version')::integer, (w->>'position')::integer,
        w->>'action', ${stored("input")}, w->>'requester', ${stored("origin")},
        ${stored("waiter")}, w->>'status', w->>'risk', (w->>'cost')::float8, ${stored("decision")},
        ${stored("facts")}, (w->>'undoable')::boolean, w->>'summary', ${stored("preview")},
        ${stored("output")}, w->>'error', w->>'requestId', (w->>'createdAt')::timestamptz,
        (w->>'settledAt')::timestamptz, ${stored("verify")}
      );`,
  },
  "add preview page": {
    fields: ({ intent, number, page }) => ({ intent, number, page: document(page) }),
    sql: `insert into preview_pages (intent, number, page)
      values (w->>'intent', (w->>'number')::integer, ${stored("page")});`,
  },
  // Each attempt begins without a checkpoint.
  "update step": {
    fields: ({ id, status, attempts, output, error, settledAt }) => ({
      ...{ id, status, attempts, error, settledAt },
      output: optional(output),
    }),
    sql: `update intents set
        status = w->>'status', output = ${stored("output")}, error = w->>'error',
        attempts = (w->>'attempts')::integer, settled_at = (w->>'settledAt')::timestamptz,
        checkpoint = case when attempts = (w->>'attempts')::integer then checkpoint end
      where id = w->>'id';`,
  },
  "replace intent": {
    fields: asGiven,
    sql: "update intents set replaced_by = w->>'by' where id = w->>'id';",
  },
  vote: {
    fields: asGiven,
    sql: `insert into votes (proposal, version, person, account, accounts, teams, on_call, verdict, reason, created_at)
      values (
        w->>'proposal', (w->>'version')::integer, w->>'person', w->>'account', ${list("accounts")},
        ${list("teams")}, ${list("onCall")}, w->>'verdict', w->>'reason', (w->>'at')::timestamptz
      )
      on conflict (proposal, version, person) do update set
        account = excluded.account, accounts = excluded.accounts, verdict = excluded.verdict,
        teams = excluded.teams, on_call = excluded.on_call, reason = excluded.reason,
        created_at = excluded.created_at;`,
  },
  "void vote": {
    fields: asGiven,
    sql: `delete from votes
      where proposal = w->>'proposal' and version = (w->>'version')::integer and person = w->>'person';`,
  },
  // In the order in which they are taken.
  "free resources": {
    fields: asGiven,
    sql: `delete from resource_locks where resource = any(array(
        select resource from resource_locks where proposal = w->>'proposal'
        order by resource collate "C" for update
      ));
      for answer in
        select json_build_object('kind', 'unblocked', 'proposal', id) from proposals
        where blocked_by = w->>'proposal' order by created_at
      loop return next; end loop;`,
  },

  "add grant": {
    fields: asGiven,
    sql: `insert into grants (
        id, project, account, actions, condition, uses, given_by, created_at, expires_at
      ) values (
        w->>'id', w->>'project', w->>'account', ${list("actions")}, w->>'condition',
        (w->>'uses')::integer, w->>'givenBy', (w->>'createdAt')::timestamptz,
        (w->>'expiresAt')::timestamptz
      );`,
  },
  "add usage": {
    fields: asGiven,
    sql: `insert into usage (project, account, at, measure, action, amount, intent)
      values (
        w->>'project', w->>'account', (w->>'at')::timestamptz, w->>'measure', w->>'action',
        (w->>'amount')::float8, w->>'intent'
      )
      on conflict do nothing;`,
  },
  refund: {
    fields: asGiven,
    sql: `delete from usage where measure = 'cost' and intent = any(${list("intents")});`,
  },

  "put card": {
    fields: ({ card, file, attachments }) => ({
      proposal: card.proposal,
      card: document(card),
      file: optional(file),
      attachments: document(attachments),
    }),
    sql: `insert into cards (proposal, card, diff_file, attachments)
      values (w->>'proposal', ${stored("card")}, ${stored("file")}, ${stored("attachments")})
      on conflict (proposal) do update set
        card = excluded.card, diff_file = excluded.diff_file, attachments = excluded.attachments;`,
  },
  "update card": {
    fields: ({ card }) => ({ proposal: card.proposal, card: document(card) }),
    sql: `update cards set card = ${stored("card")} where proposal = w->>'proposal';`,
  },
  "add copy": {
    fields: ({ id, proposal, place }) => ({
      ...{ id, proposal },
      place: document(place),
      placeKey: placeKey(place),
    }),
    sql: `insert into card_copies (id, proposal, place_key, place)
      values (w->>'id', w->>'proposal', w->>'placeKey', ${stored("place")});`,
  },
  "replace copies": {
    fields: asGiven,
    sql: "update card_copies set is_replaced = true where proposal = w->>'proposal';",
  },
  "copy posted": {
    fields: asGiven,
    sql: `update card_copies
      set reference = w->>'reference', version = coalesce((w->>'version')::integer, version)
      where id = w->>'id';`,
  },

  "open conversation": {
    fields: ({ place, ticket, ...plain }) => ({
      ...plain,
      place: document(place),
      placeKey: placeKey(place),
      tickets: { json: safeJsonText(ticket && plain.speaker ? { [plain.speaker]: ticket } : {}) },
    }),
    sql: `insert into conversations (id, project, place_key, place, joined, tickets)
      values (
        w->>'id', w->>'project', w->>'placeKey', ${stored("place")}, (w->>'joined')::boolean,
        ${stored("tickets")}::jsonb
      )
      on conflict (id) do update set
        joined = conversations.joined or excluded.joined,
        asides = array_remove(conversations.asides, w->>'speaker'),
        tickets = conversations.tickets || excluded.tickets;`,
  },
  "add to inbox": {
    fields: ({ item, ...plain }) => ({
      ...plain,
      item: document(item),
      requestId: requestIdOrNew(),
    }),
    sql: `insert into inbox (conversation, queue, account, item, dedupe_key, stopped_by, request_id)
      values (
        w->>'conversation', w->>'queue', w->>'account', ${stored("item")}, w->>'dedupeKey',
        w->>'stoppedBy', w->>'requestId'
      );`,
  },
  "save progress": {
    fields: ({ id, progress }) => ({ id, progress: document(progress) }),
    sql: `update inbox set progress = ${stored("progress")} where id = (w->>'id')::bigint;`,
  },
  "mark handled": {
    fields: asGiven,
    sql: "update inbox set handled_at = now(), item = 'null' where id = (w->>'id')::bigint;",
  },
  "add to transcript": {
    fields: ({ conversation, entries }) => ({ conversation, entries: document(entries) }),
    sql: `insert into transcript (conversation, entry)
      select w->>'conversation', json_array_elements(${stored("entries")});`,
  },
  "assign agent": {
    fields: asGiven,
    sql: `update conversations set agent = w->>'agent'
      where id = w->>'conversation' and coalesce(agent = w->>'insteadOf', true);`,
  },
  "end unattended": {
    fields: ({ conversation, result }) => ({ conversation, result: document(result) }),
    sql: `update conversations set unattended_result = ${stored("result")}
      where id = w->>'conversation';`,
  },

  // An edit shows the card as it then stands, so it takes the place of one that has not been tried.
  post: {
    fields: ({ project, place, account, content }, mask) => ({
      ...{ project, account, tag: newId(), requestId: requestIdOrNew() },
      place: document(place),
      placeKey: placeKey(place),
      post: document(maskPost(content, mask)),
      copy: "copy" in content ? content.copy : null,
      live: "id" in content ? content.id : null,
      isEdit: content.kind === "edit",
      logContext: optional(currentLogContext()),
    }),
    sql: `if (w->>'isEdit')::boolean then
        delete from outbox where id = any(array(
          select id from outbox
          where place_key = w->>'placeKey' and status = 'waiting' and tried_at is null
            and copy = w->>'copy' and post::text = ${textOf("post")}
          for update skip locked
        ));
      end if;
      insert into outbox (
        tag, project, place_key, place, post, copy, live, account, request_id, log_context
      ) values (
        w->>'tag', w->>'project', w->>'placeKey', ${stored("place")}, ${stored("post")},
        w->>'copy', w->>'live', w->>'account', w->>'requestId', ${stored("logContext")}
      );`,
  },
  "claim post": { fields: asGiven, sql: claimFirstPost("(w->>'placeKey')") },
  "post progress": {
    fields: asGiven,
    sql: `update outbox set
        parts_sent = (w->>'partsSent')::integer,
        status = case when (w->>'isDone')::boolean then 'sent' else 'waiting' end,
        tried_at = case when not (w->>'isDone')::boolean then now() end
      where id = (w->>'id')::bigint;`,
  },
  "live message posted": {
    fields: asGiven,
    sql: "update live_messages set reference = w->>'reference' where id = w->>'id';",
  },

  // A lease's row is also the record that its work is unfinished. It is made in the commit that
  // brings the work, counts each later call for more, and goes once its holder has served them all.
  "call lease": {
    fields: asGiven,
    sql: `insert into leases (name, fence, expires_at)
      values (w->>'name', nextval('lease_fences'), ${LEASE_EXPIRY})
      on conflict (name) do update set calls = leases.calls + 1
      returning calls = 0, json_build_object(
        'kind', 'called', 'name', name, 'fence', fence, 'calls', calls, 'hasLapsed', expires_at <= now()
      ) into is_new, answer;
      return next;
      if is_new and w ? 'claims' then ${claimFirstPost("(w->>'claims')")} end if;`,
  },
  "release lease": {
    fields: asGiven,
    sql: `delete from leases
      where fence = (w->>'fence')::bigint and calls = (w->>'calls')::integer;`,
  },
};
