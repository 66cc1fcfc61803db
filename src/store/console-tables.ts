interface Credential {
  token_hash: string;
  account: string;
  expires_at: Date;
}

export interface ConsoleTables {
  console_sessions: Credential;
  console_links: Credential;
}
