import type { Click, RefusedClick } from "../chat/bot.ts";
import { BUTTON_LABELS, type Press, wherePressed } from "../domain/card.ts";
import { withRequestId } from "../domain/log.ts";
import { type Actor, auditedActor } from "../domain/role.ts";
import { seeAccount } from "../identity/accounts.ts";
import { loadActor } from "../identity/actors.ts";
import type { Tx } from "../jobs/job.ts";
import { audit } from "../store/audit.ts";
import { loadBallot } from "./ballot.ts";
import { type Clicked, whyRefused } from "./eligibility.ts";
import type { Engine } from "./engine.ts";
import { expireIfDue } from "./expire.ts";
import { whyHalted } from "./halt.ts";
import { noteProposal } from "./observe.ts";
import { findProposal, loadProposal, lockProposal, type Proposal } from "./proposal.ts";
import type { Locked } from "./settle.ts";

type Act<T> = (locked: Locked, clicked: Clicked) => Promise<T>;

/** Calls `act` in a transaction on the locked proposal, or else audits why the click is refused. */
export async function ifClickCounts<T>(
  engine: Engine,
  click: Click,
  act: Act<T>,
): Promise<T | RefusedClick> {
  const found = await findProposal(engine.store.db, click.proposal);
  if (!found) return refusal("I have no record of this card, so your click changed nothing.");
  await seeAccount(engine.store.db, click.sender);
  const { account } = click.sender;
  return withRequestId(found.requestId, () =>
    engine.jobs.transact((tx) => ifPressCounts({ engine, tx }, { press: click, account }, act)),
  );
}

/** The same, in the caller's transaction, for a proposal and an account that are known to exist. */
export async function ifPressCounts<T>(
  { engine, tx }: { engine: Engine; tx: Tx },
  { press, account }: { press: Press; account: string },
  act: Act<T>,
): Promise<T | RefusedClick> {
  const locked = { engine, tx, proposal: await lockProposal(tx.db, press.proposal) };
  if (locked.proposal.status === "open" && (await expireIfDue(locked))) {
    locked.proposal = await loadProposal(tx.db, press.proposal);
  }
  const { proposal } = locked;
  noteProposal(proposal, "vote");
  const project = engine.snapshot(proposal.project)?.project;
  const actor = await loadActor(tx.db, project, account);
  if (!project) return refuse(locked, { press, actor }, "This card's project no longer exists.");

  const ballot = await loadBallot(tx.db, project, proposal);
  const halted = (await whyHalted(tx.db, project.name))?.message;
  const clicked = { press, actor, proposal, ballot, halted };
  const why = whyNotPlayed(actor, proposal) ?? whyRefused(clicked);
  return why ? refuse(locked, clicked, why) : act(locked, clicked);
}

/** `/as` is for trying things alone. It is no way to answer for somebody on a card from chat. */
function whyNotPlayed({ account, holdings, suspended }: Actor, { requester }: Proposal) {
  const isAtShell = holdings.some(({ source }) => source === "shell");
  const isPlayed = account.startsWith("local:") && !isAtShell && !suspended;
  if (!isPlayed || requester.account.startsWith("local:")) return undefined;
  return "After /as, a click counts only on a card that was asked for in a terminal.";
}

export async function refuse(
  { engine, tx, proposal }: Locked,
  { press, actor }: Pick<Clicked, "press" | "actor">,
  why: string,
): Promise<RefusedClick> {
  const { project, id } = proposal;
  const { button, version, via } = press;
  const isEdit = button === "edit";
  const did = isEdit ? "tried to edit it" : `clicked ${BUTTON_LABELS[button]}`;
  await audit(tx.db, {
    project,
    type: isEdit ? "edit.refused" : "vote.refused",
    actor: actor.account,
    proposal: id,
    payload: {
      summary: `${actor.name} ${did}${wherePressed(press)}, and was told: ${why}`,
      button,
      version,
      via,
      [isEdit ? "editor" : "voter"]: auditedActor(actor),
    },
  });
  engine.log.info({ project, proposal: id, account: actor.account, button }, "refused a click");
  return refusal(why);
}

function refusal(why: string): RefusedClick {
  return { accepted: false, notice: [[why]] };
}
