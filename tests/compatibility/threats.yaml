# The tests of each threat in docs/internals/threat-model.md, by their file under tests/.

The target changes after approval:
  engine/approval.test.ts:
    - "does not hold once the file has changed, and a fresh card asks again"

A preview takes effect:
  actions/sql/harmless.test.ts:
    - "finds a call wherever PL/pgSQL can make one"
  actions/shell/changes.test.ts:
    - "changes nothing until approval, which applies what was shown and runs nothing"

An effect runs twice:
  engine/approval.test.ts:
    - "runs once for ten simultaneous clicks"
  jobs/jobs.test.ts:
    - "cannot pass a checkpoint, so makes no effect"
  e2e/crash.test.ts:
    - "finishes, repeats or holds each outside effect that a crash cuts off, as its action allows"
  http/mcp/repeats.test.ts:
    - "makes one proposal of twins on two replicas"

Somebody is their own second person:
  engine/versions.test.ts:
    - "whatever the order of edits and votes, what runs was approved by two who did not write it"
  identity/persons.test.ts:
    - "are one person on Slack and Discord, even after unlinking"

An approver dictates a change to the agent:
  engine/relayed.test.ts:
    - "wants the requester's click too on a card that an approver may have dictated"

Somebody asks through an alert:
  automation/incidents/incidents.test.ts:
    - "lets nobody have the alert ask for their change, and then approve it alone"

A coding agent approves its own change:
  http/mcp/tools.test.ts:
    - "takes a change from proposal to outcome (%s)"
    - "sends the card by DM, with a client's name that cannot pass for Sayso's words"

Somebody abuses break glass:
  engine/break-glass.test.ts:
    - "needs the team, a role, a reason and a running project"

A script floods or decides cards:
  http/console/proposal.test.ts:
    - "takes a vote only from a fit person, by its own form, on the version that they saw, while signed in"
  commands/tokens.test.ts:
    - "shows a token once, and keeps it to its role and its project"
  engine/limits.test.ts:
    - "run exactly ten against a budget of ten"

The record is changed:
  store/audit.test.ts:
    - "is append-only, and names the first bad event when its owner tampers with it"
  store/checkpoints.test.ts:
    - "catch whatever the database's owner does to a signed log, until that is acknowledged"
  commands/receipts.test.ts:
    - "gives a receipt that verifies with only the public key, and fails once it is changed"

Somebody sees another's card:
  commands/tokens.test.ts:
    - "shows a token once, and keeps it to its role and its project"
  engine/approval.test.ts:
    - "is listed and shown only to those it concerns, and never in public if it came by DM"
  identity/auditors.test.ts:
    - "lets an auditor read the log in chat, the console and the API, and do nothing else"
  http/mcp/tools.test.ts:
    - "masks secrets, keeps to limits, and shows nothing from a private place"

A credential is forged or stolen:
  http/api/requests.test.ts:
    - "answers a bad token, body or query with a 4xx, and changes nothing"
  bots/slack/connection.test.ts:
    - "refuses a request that is unsigned, wrongly signed, old, or not a POST"
  commands/tokens.test.ts:
    - "ends a token, and its waiting cards, with its time or its creator's standing"
  http/console/proposal.test.ts:
    - "takes a vote only from a fit person, by its own form, on the version that they saw, while signed in"
  automation/webhooks/requests.test.ts:
    - "is taken once under each scheme, and within a rate that replicas share"
  commands/connect.test.ts:
    - "keeps a token to /mcp, and to its person's role, suspension and time"
  automation/webhooks/schemes.test.ts:
    - "takes GitLab's token, and Sentry's signature once it has Sentry's secret"

Somebody acts beyond their role:
  commands/people.test.ts:
    - "refuses every admin command to anybody else, and audits that"
  engine/approval.test.ts:
    - "does not run once its requester has lost their role"

A hidden field is read or set:
  actions/files/change.test.ts:
    - "refuse an invented key"
  actions/sql/masks.test.ts:
    - "cannot be used in a query in any other way"

Requests exhaust Sayso:
  http/api/requests.test.ts:
    - "pages through the audit log, reports usage, and limits a token's rate"
    - "answers a bad token, body or query with a 4xx, and changes nothing"
  automation/webhooks/requests.test.ts:
    - "is taken once under each scheme, and within a rate that replicas share"
  http/mcp/tools.test.ts:
    - "answers a bad token, origin, method or body as the specification says"

Sayso is set up unsafely:
  engine/rules.test.ts:
    - "that is broken leaves the last good one in force, and tells the admins once"
  actions/requests/request.test.ts:
    - "doctor warns of a secret that would travel unencrypted"
  monitor/metrics.test.ts:
    - "answers %i with %j to %j"

An action reaches the host:
  actions/files/workspace.test.ts:
    - "never reaches outside, however it is put together"
  actions/shell/sandbox.test.ts:
    - "has nothing of the host but its programs, which it cannot change"
    - "cannot reach a server on the host"

An action reaches too far in a cluster:
  actions/kube/cluster.test.ts:
    - "not even an admin's login leads out of the namespaces"
    - "a Secret's values are in no read, preview or error"

Input redirects a request:
  actions/requests/request.test.ts:
    - "cannot climb the path, however it is spelled"
    - "follows a redirect only within its origin"

A target's answer is hostile:
  actions/mcp/tools.test.ts:
    - "gates every tool that the operator did not list, whatever the server hints"
  actions/requests/request.test.ts:
    - "is tried again, and its long answer is cut with a notice"
    - "is a read, whose answer keeps big numbers and hides secrets"

An MCP sign-in leaks:
  actions/mcp/sign-in.test.ts:
    - "signs in once by an admin's link, keeps the tokens to itself, and signs out"
    - "stops a sign-in that cannot be trusted or finished, and says what to do"

An MCP server points a sign-in at your network:
  actions/mcp/network.test.ts:
    - "judges a server at %s that points a sign-in to %s"

An agent puts its own token into a call:
  http/mcp/tools.test.ts:
    - "masks secrets, keeps to limits, and shows nothing from a private place"

A commit's text commands the forge:
  actions/git/pull-requests.test.ts:
    - "nobody's words mention a person or close an issue"

Code changes under a card:
  actions/mcp/team.test.ts:
    - "asks again when a tool or its server's settings change under a card"
  actions/drop-ins/loader.test.ts:
    - "binds to the code of a file and its imports, wherever and however they are saved"

Planted text steers it:
  engine/approval.test.ts:
    - "does not block its thread, and typing approve runs nothing"
  agent/turn.test.ts:
    - "takes many steps with many calls, and hands back results marked as data"
    - "says itself that a viewer's change did not run, whatever the model claims"

It does too much:
  policies/decide.test.ts:
    - "lets no viewer change anything, and lets no grant or allow rule lift another rule"

It reveals something:
  engine/output.test.ts:
    - "is masked in results, files, errors and diffs, and survives an edit beside it"
  actions/files/workspace.test.ts:
    - "%s is off limits"
  agent/agents.test.ts:
    - "an agent is reached by name or by channel, and is held to its actions"
  agent/turn.test.ts:
    - "ask in a DM which project is meant, and keep each project's history apart"

Its memory or runbooks are poisoned:
  agent/memory.test.ts:
    - "takes the person's own click, and no grant or admin stands in for it"
  automation/webhooks/authority.test.ts:
    - "has its own role, and none of its owner's grants or memory"
  actions/runbooks/guard.test.ts:
    - "needs a second person whatever rules, grants and glass say, also to undo"

Its output is executed:
  bots/contract.test.ts:
    - "is never pinged by a file or the model, and sees hidden characters spelled out"
  actions/programs/command.test.ts:
    - "is one argument, which no shell reads"
  http/console/proposal.test.ts:
    - "shows every removed and added line exactly, as text, in both layouts"
  actions/sql/query.test.ts:
    - "never writes, even as the role that can"

It says something false:
  agent/turn.test.ts:
    - "says itself that a viewer's change did not run, whatever the model claims"

It spends without end:
  agent/turn.test.ts:
    - "stops at the step limit, and can go on from there"
  engine/limits.test.ts:
    - "of tokens stops the model, and usage says when it will run out"
