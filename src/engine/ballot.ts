import type { Project } from "../domain/project.ts";
import { type Actor, actingThrough } from "../domain/role.ts";
import { loadActor, loadActors } from "../identity/actors.ts";
import type { Ballot } from "../policies/tally.ts";
import type { Db } from "../store/schema.ts";
import type { Proposal } from "./proposal.ts";

/**
 * The proposal's requester, editors and approvers with today's roles. Each has the accounts they had then
 * and those they have now, so that no linking or unlinking makes two people of one.
 */
export async function loadBallot(
  db: Db,
  project: Project,
  proposal: Proposal,
): Promise<Ballot & { requester: Actor; editors: Actor[] }> {
  const votes = proposal.votes.filter(({ verdict }) => verdict === "approve");
  const accounts = [proposal.requester, ...votes, ...proposal.editors].map(
    ({ account }) => account,
  );
  const actorOf = await loadActors(db, project, accounts);
  const requester = actingThrough(actorOf(proposal.requester.account), proposal.origin);
  const approvers = votes.map((vote): Actor => {
    const voter = actorOf(vote.account);
    return { ...voter, aliases: [...voter.aliases, ...vote.accounts] };
  });
  const editors = proposal.editors.map(({ account }) => actorOf(account));
  const authors = [
    ...proposal.authors,
    ...[requester, ...editors].flatMap(({ aliases }) => aliases),
  ];
  return { requester, editors, authors, approvers, requirements: proposal.requirements };
}

export async function loadEditors(db: Db, project: Project, proposal: Proposal): Promise<Actor[]> {
  const editors: Actor[] = [];
  for (const { account } of proposal.editors) editors.push(await loadActor(db, project, account));
  return editors;
}
