export interface AgentTables {
  agent_overrides: {
    project: string;
    agent: string;
    subject: string;
    allows: boolean;
    reason: string | null;
    set_by: string;
    expires_at: Date;
  };
}
