import { RISKS } from "../../domain/action.ts";
import { messageOf } from "../../domain/errors.ts";
import type { Finding } from "../../domain/finding.ts";
import { countOf, oneLine } from "../../domain/text.ts";
import type { Site } from "../family.ts";
import { type Declared, declaredIn, type Fleet } from "./fleet.ts";
import { type Offer, offersOf, subjectOf } from "./offer.ts";

export async function checkServers(fleet: Fleet, site: Site, taken: string[]): Promise<Finding[]> {
  const outages = await Promise.all(declaredIn(site).map((declared) => outageOf(fleet, declared)));
  return offersOf(fleet, site, taken).flatMap(
    (offer, index) => outages[index] ?? [tally(offer), ...offer.warnings],
  );
}

async function outageOf(fleet: Fleet, declared: Declared): Promise<Finding | undefined> {
  const member = fleet.find(declared);
  try {
    await member?.server.list();
    return undefined;
  } catch (error) {
    const lines = member?.lastLines ?? [];
    // A stack trace often follows the line that matters.
    const telling = lines.findLast((line) => /^\S*error\b/i.test(line)) ?? lines.at(-1);
    const said = telling ? ` It wrote: ${oneLine(telling, 300)}` : "";
    const message = `It is down: ${oneLine(declared.site.mask(messageOf(error)), 300)}.${said}`;
    const fix = declared.settings.url
      ? "Check that it runs, and its url and headers."
      : "Check its command, args and env. LOG_LEVEL=debug logs what it writes as it starts.";
    return { level: "problem", subject: subjectOf(declared), message, fix };
  }
}

function tally({ declared, actions }: Offer): Finding {
  const counts = RISKS.map(
    (risk) => `${actions.filter((one) => one.risk === risk).length} ${risk}`,
  );
  const message = `It gives ${countOf(actions.length, "action")}: ${counts.join(", ")}.`;
  return { level: "ok", subject: subjectOf(declared), message };
}
