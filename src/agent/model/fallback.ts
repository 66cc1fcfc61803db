import type { Failure } from "./failure.ts";
import { isPassing, type Model } from "./model.ts";

/** Asks `fallback` whenever `first` fails. An overflow is the caller's to compact. */
export function withFallback(
  first: Model,
  fallback: Model,
  onFallback: (failure: Failure) => void,
): Model {
  return {
    historyTokens: first.historyTokens,
    async respond(request) {
      const result = await first.respond(request);
      if (result.kind !== "failed" || result.fault === "too_long") return result;

      onFallback(result);
      // It was written for the first model, and another may refuse it.
      const second = await fallback.respond({ ...request, tuning: undefined });
      if (second.kind !== "failed" || second.fault === "too_long") return second;
      return {
        kind: "failed",
        // A later try is worth it if either of the two may be back by then.
        fault: isPassing(second.fault) ? second.fault : result.fault,
        message: `${result.message} The fallback failed too: ${second.message}`,
        fix:
          second.fix === result.fix ? result.fix : `${result.fix} For the fallback: ${second.fix}`,
      };
    },
  };
}
