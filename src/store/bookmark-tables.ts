import type { Generated } from "kysely";
import type { ChatPlatform } from "../domain/message.ts";

export interface BookmarkTables {
  first_connections: { platform: ChatPlatform; connected_at: Date };
  bookmarks: {
    platform: ChatPlatform;
    channel: string;
    message: string;
    direct: boolean;
    moved_at: Generated<Date>;
  };
}
