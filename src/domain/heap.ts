import { AsyncLocalStorage } from "node:async_hooks";
import { getHeapStatistics } from "node:v8";

export const MEGABYTE = 1024 * 1024;
/** For Sayso's code, and all ordinary work. */
const SET_ASIDE = 64 * MEGABYTE;
/** What all big work in this process may take together. */
export const HEAP_ROOM = Math.max(16 * MEGABYTE, oldSpaceLimit() - SET_ASIDE);
/** Work that needs no more than this is ordinary, and never gives way to other work. */
export const SMALL_NEED = 8 * MEGABYTE;

/** How many bytes one piece of work expects to need. */
interface Share {
  bytes: number;
  isOver: boolean;
}

const current = new AsyncLocalStorage<Share>();
let claimed = 0;

/**
 * Node reports only the sum of this and the space for young objects, where no big work can stay. By
 * default that is under a tenth of the sum, but the flag leaves it as it is: up to 192 MB on Node 24.
 */
function oldSpaceLimit(): number {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(" ");
  const given = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=([1-9]\d*)/g)].at(-1);
  return given ? Number(given[1]) * MEGABYTE : 0.9 * getHeapStatistics().heap_size_limit;
}

function resize(share: Share, bytes: number): void {
  if (share.isOver) return;
  claimed += bytes - share.bytes;
  share.bytes = bytes;
}

/** Whatever `work` claims of the heap is free again when it ends. */
export async function withHeapShare<T>(work: () => Promise<T>): Promise<T> {
  const share = { bytes: 0, isOver: false };
  try {
    return await current.run(share, work);
  } finally {
    resize(share, 0);
    share.isOver = true;
  }
}

/** Gives what frees all that the current work has claimed, for when it no longer holds any of it. */
export function heapReleaser(): () => void {
  const share = current.getStore();
  return () => share && resize(share, 0);
}

/** Who leaves no room: the same work, with what it holds already, or other work. */
type Shortage = "own" | "others";

export interface Claim {
  /** Says that this many bytes are needed in all. If there is no room, it claims nothing more. */
  growTo(bytes: number): Shortage | undefined;
  release(): void;
}

/** Room for one big thing of the current work. Its first claim may be of any size, if it is alone. */
export function claimHeap(): Claim {
  const share = current.getStore() ?? { bytes: 0, isOver: true };
  let held = 0;
  return {
    growTo(bytes) {
      const more = bytes - held;
      if (more <= 0) return undefined;
      const own = share.bytes + more;
      if (own > HEAP_ROOM && share.bytes > held) return "own";
      if (own > SMALL_NEED && claimed + more > HEAP_ROOM && claimed > share.bytes) return "others";
      resize(share, own);
      held = bytes;
      return undefined;
    },
    release() {
      resize(share, Math.max(0, share.bytes - held));
      held = 0;
    },
  };
}
