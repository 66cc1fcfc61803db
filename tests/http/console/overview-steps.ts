// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a workflow's expressions look like that.
import { expect } from "vitest";
import { writeInto } from "../../support/executable.ts";
import { eventually } from "../../support/team.ts";
import { wordsOf } from "./rig.ts";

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
  await eventually(async () => (await json("schedules"))[0].length > 0);
  await team.cardAfter(() =>
    chat.say({ from: "olga", text: '/workflows run raise services=["app"]' }),
  );
  await database.query(`insert into runs
      (id, project, source, origin, account, place, task, quiet, status, note, request_id, created_at)
      select 'r1', project, id, '{}', owner, place, '{"prompt":"\\u0000"}', false, 'failed', 'No answer', '', now()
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
}
