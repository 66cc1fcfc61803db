import type { Project } from "../domain/project.ts";
import type { Store } from "../store/store.ts";

/** How far Sayso has read, on a platform that does not deliver what was sent while it was down. */
export type Bookmarks = Record<string, never>;

export function createBookmarks(_store: Store, _projects: () => Project[]): Bookmarks {
  return {};
}
