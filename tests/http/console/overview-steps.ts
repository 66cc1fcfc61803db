// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a workflow's expressions look like that.
import { expect } from "vitest";
import { writeInto } from "../../support/executable.ts";
import { eventually } from "../../support/team.ts";
import { cardId, wordsOf } from "./rig.ts";

const OPS = "/console/p/ops";
const MARKUP = "</text></svg><img src=x>";

const WORKFLOW = `description: Raise the retries of each service
inputs: { services: { type: list, items: string } }
steps:
  - for: service
    in: inputs.services
    steps:
      - { id: config, action: files.read, input: { path: "\${{ service }}.yaml" } }
      - if: service != "app"
        then:
          - { action: files.edit, input: { path: other.yaml, old: a, new: b } }
        else:
          - { action: files.edit, input: { path: app.yaml, old: "retries: 3", new: "retries: 5" } }
  - post: "${MARKUP}"
`;

export const OVERVIEW_POLICY = {
  rules: [{ id: "free", actions: ["workflow.save", "schedule.create"], effect: "allow" }],
  limits: { dailyBudget: 20 },
};

/** Each person gets an overview of what they may see, with a run's progress on its graph. */
export async function checkOverview(team, { ada, vic, look }) {
  const { chat, json, database } = team;
  const empty = wordsOf(await ada.get(`${OPS}/overview`));
  expect(empty).toMatch(/No intents.*No approvals.*No schedules.*No workflows.*No load errors/);
  await look(`${OPS}/overview`, "overview-empty");

  writeInto(team.folder, "actions/broken.ts", "export default {{");
  const card = await team.ask("olga");
  await chat.click("olga", card, "Approve");
  await team.becomes(card, "Done");
  const saved = JSON.stringify({ name: "raise", yaml: WORKFLOW });
  await chat.say({ from: "olga", text: `/run workflow.save ${saved}` });
  await team.sees("raise is saved");
  await chat.say({
    from: "olga",
    text: '/run schedule.create name=yearly cron=@yearly prompt="Hi"',
  });
  await team.sees("first runs");
  await team.cardAfter(() =>
    chat.say({ from: "olga", text: '/workflows run raise services=["app"]' }),
  );
  await database.query(`insert into runs
      (id, project, source, origin, account, place, task, quiet, status, note, request_id, created_at)
      select 'r1', project, id, '{"kind":"schedule"}', owner, place, '{"prompt":"\\u0000"}', false, 'failed', 'No answer', '', now()
      from schedules`);
  await eventually(async () => (await ada.get(`${OPS}/overview`)).text.includes("broken.ts:1"));

  const [usage] = await json("usage");
  const overview = wordsOf(await ada.get(`${OPS}/overview?days=7`));
  expect(overview).toContain(`${usage.intents} intents, by the day`);
  expect(overview).toContain("1 approved intent, from card to last vote");
  expect(overview).toContain(`${usage.cost} of 20 today`);
  await database.query(
    `insert into usage values ('ops', 'cost', now() - interval '40 days', 'x', '', 7)`,
  );
  expect(overview).toContain(`${usage.cost} in 7 days`);
  expect((await ada.get(`${OPS}/overview?days=90`)).text).toContain(`${usage.cost + 7} in 90 days`);
  expect(overview).toMatch(/yearly.* 1 Jan \d{4}.* Failed .*No answer/);
  const theirs = wordsOf(await vic.get(`${OPS}/overview`));
  expect(theirs).toMatch(/yearly.*raise.*Under way.*files.edit/);
  expect(theirs).not.toMatch(/dailyBudget|broken.ts|by outcome/);
  expect((await ada.get(`${OPS}/overview?days=8`)).status).toBe(400);

  const graph = `${OPS}/overview/workflows/raise`;
  const page = await vic.get(graph);
  expect(page.text).not.toContain(MARKUP);
  const states = [...page.text.matchAll(/class="state"[^>]*>. ([^<]+)/g)].map(([, one]) => one);
  expect(states).toEqual([
    "Under way",
    "Done",
    "Under way",
    "Not reached",
    "Waiting",
    "Not reached",
  ]);
  await look(`${OPS}/overview`, "overview");
  await look(graph, "workflow");

  const [run] = await database.query(`update runs set
      place = (place::jsonb || '{"direct":true}')::json where id <> 'r1' returning id`);
  expect((await vic.get(`${graph}?run=${run.id}`)).status).toBe(404);
  expect((await vic.get(graph)).text).not.toContain(run.id);
  expect((await ada.get(`${graph}?run=${run.id}`)).status).toBe(200);
  expect((await ada.get(`${OPS}/overview/workflows/none`)).status).toBe(404);
  await checkFailedRuns(team, { ada, vic, look });
}

const FIVE = `inputs: { names: { type: list, items: string } }
steps:
  - for: name
    in: inputs.names
    steps:
      - { if: name == "c", then: [{ action: files.write, input: { path: c.txt, content: c } }] }
      - { post: "\${{ name }}" }
  - fail: The disk is full.
`;

/** A loop counts all its rounds, the page follows the run, and a failure leads to a retry. */
async function checkFailedRuns(team, { ada, vic, look }) {
  const { chat, database } = team;
  const saved = JSON.stringify({ name: "five", yaml: FIVE });
  await chat.say({ from: "olga", text: `/run workflow.save ${saved}` });
  await team.sees("five is saved");
  const card = await team.cardAfter(() =>
    chat.say({ from: "olga", text: '/workflows run five names=["a","b","c","d","e"]' }),
  );
  const graph = `${OPS}/overview/workflows/five`;
  const waiting = await ada.get(graph);
  expect(wordsOf(waiting)).toMatch(
    /for.* Under way · 2 of 5.*files.write … Waiting Card.*post.* Under way · 2 of 5/,
  );
  const [, stamp] = /id="live" data-href="\S+" data-stamp="&quot;(\w+)/.exec(waiting.text);
  const news = () => ada.get(`${graph}/live`, { "If-None-Match": `"${stamp}"` });
  expect((await news()).status).toBe(304);
  await look(graph, "workflow-loop");

  await chat.click("olga", card, "Approve");
  await eventually(async () => (await news()).text.includes("/errors/"));
  const failed = await ada.get(graph);
  expect(wordsOf(failed)).toMatch(
    /The disk is full.*Put the cause right.*may repeat 1 change that.*Done · 5 of 5/,
  );
  expect(failed.text).toContain(`/proposals/${cardId(card)}"`);
  const [error] = /\/console\S+\/errors\/\w+/.exec(failed.text);
  expect(wordsOf(await ada.get(error))).toContain("The disk is full");
  expect((await vic.get(error)).status).toBe(403);
  await look(graph, "workflow-failed");
  await look(error, "error");

  await database.query("update schedules set cron = null, next_at = null");
  expect(await team.answer("olga", "schedules")).toMatch(/yearly.*has not succeeded/);
  const overview = await ada.get(`${OPS}/overview`);
  expect(wordsOf(overview)).toMatch(/yearly.* Once .* None .* Failed .*Retry/);
  await look(`${OPS}/overview`, "overview-failed");

  const [retry] = /\/console\S+\/retry/.exec(failed.text);
  expect((await vic.get(graph)).text).not.toContain(retry);
  expect((await vic.post(retry)).status).toBe(403);
  const setNames = (names) =>
    database.query(
      `update runs set task = jsonb_set(task::jsonb, '{inputs,names}', $1::text::jsonb)::json
      where source = 'workflow:five'`,
      [JSON.stringify(names)],
    );
  await setNames(["x".repeat(2000), "unseen"]);
  expect(wordsOf(await ada.post(retry))).toContain("too long to show");
  await setNames([..."abcde"]);
  team.model.script({ text: "Hello." });
  const clicks = [retry, retry, `${OPS}/overview/runs/r1/retry`].map((path) => ada.post(path));
  expect((await Promise.all(clicks)).map(({ status }) => status)).toEqual([303, 303, 303]);
  const runs = () =>
    database.query(`select status from runs
      where source <> 'workflow:raise' order by workflow_of(task), created_at`);
  await expect
    .poll(async () => (await runs()).map(({ status }) => status))
    .toEqual(["failed", "failed", "failed", "succeeded"]);
  expect(wordsOf(await ada.get(`${OPS}/overview`))).toContain("No schedules");
}
