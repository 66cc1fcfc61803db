import { sql } from "kysely";
import { channelPlace, placeKey } from "../domain/message.ts";
import type { Notice } from "../domain/notice.ts";
import { countOf, oneLine } from "../domain/text.ts";
import { adminPlaces } from "../engine/audience.ts";
import { alert, type Check, closeIncident, openIncident } from "./incident.ts";

const KEY = "stuck_outbox";
const STUCK_SECONDS = 300;
/** Well under `STUCK_SECONDS`, so that a backlog which drains slowly is one incident. */
const FLOWING_SECONDS = 60;

/** The alert is a post too. While it waits the incident stays open, so it never causes another. */
export async function checkOutbox(check: Check): Promise<void> {
  const { tx, project } = check;
  const places = await tx.db
    .selectFrom("outbox")
    .select([
      "place_key",
      sql<number>`count(*)::int`.as("count"),
      sql<Date>`min(created_at)`.as("since"),
      sql<number>`extract(epoch from now() - min(created_at))::float8`.as("age"),
      sql<string | null>`max(error)`.as("error"),
    ])
    .where(sql<boolean>`status = 'waiting' and place_key not like 'local:%'`)
    .where("project", "=", project.name)
    .groupBy("place_key")
    .orderBy("since")
    .execute();
  const [oldest] = places;
  if (!oldest || oldest.age < FLOWING_SECONDS) return closeIncident(check, KEY);
  if (oldest.age < STUCK_SECONDS || !(await openIncident(check, KEY))) return;

  const waiting = countOf(
    places.reduce((sum, { count }) => sum + count, 0),
    "post",
  );
  const since = { time: oldest.since.toISOString() };
  const notice: Notice = [
    [{ strong: `The outbox of ${project.name} is stuck` }, `, with ${waiting} waiting.`],
    ["The oldest is for ", { code: oldest.place_key }, ", since ", since, "."],
    [oneLine(oldest.error ?? "Check that a replica with that platform's token is running.", 300)],
    [{ code: "status" }, " shows whether that is still so."],
  ];
  const own = project.adminChannel && placeKey(channelPlace(project.adminChannel));
  const isOwnStuck = places.some(
    ({ place_key, age }) => place_key === own && age >= FLOWING_SECONDS,
  );
  const byDm = isOwnStuck ? await adminPlaces(tx.db, { ...project, adminChannel: undefined }) : [];
  await alert(check, { name: KEY, notice, alsoIn: byDm });
}
