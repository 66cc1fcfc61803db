export interface GatewayTables {
  gateway_leases: { platform: string; holder: string; backend: number; renewed_at: Date };
}
