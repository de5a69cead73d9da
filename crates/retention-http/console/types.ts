// The parts of the API's replies that the console reads.

export type Periods = Record<string, number>;
export type Policy = Periods & { version: number; isDefault: boolean; floors: Periods };
export type Page<T> = { items: T[]; next: string | null };
export type Recorded = { confirmed: boolean };
export type Act = { actor: { id: string }; at: string; reason?: string };
export type Failure = { code: string; message: string; table: string | null };
export type DayCount = { scope: string; day: string; rows: number; held: number };
export type Schedule = { enabled: boolean; lastSuccess: string | null; nextRun: string | null; overdue: boolean };

export interface Session {
  subject: string;
  tenant: string;
  operateAs: string | null;
  staff: boolean;
  rights: string[];
}

export interface ScopePreview {
  scope: string;
  retentionDays: number;
  cutoff: string | null;
  expired: number;
  held: number;
  referenced: number;
  oldest: string | null;
  newest: string | null;
  tables: string[];
  estimatedBytes: number;
  communication?: { capConsumerRetentionDays: number; backgroundJobRetentionDays: number };
}

export interface Preview {
  snapshotAt: string;
  expired: number;
  scopes: ScopePreview[];
  failures: Failure[];
}

export interface Hold {
  id: string;
  tenant: string | null;
  scopes: string[] | null;
  from: string | null;
  until: string | null;
  party: "platform" | "tenant";
  placed: Act;
  released: Act | null;
}

export interface Ticket {
  ticket: string;
  status: string;
  tenant: string;
  scopes: string[];
  cutoff: string;
  purpose: string;
  incident: string | null;
  backup: string | null;
  preview: Preview;
  checks: { scope: string; retentionDays: number; undercut: boolean; floorDays: number }[];
  holds: string[];
  platformHolds?: string[];
  allowance: number;
  requested: Act;
  approved: Act | null;
  validUntil: string | null;
  rejected: Act | null;
  verified: Act | null;
  runs: string[];
  deleted: number;
}

export interface RunSummary {
  id: string;
  status: string;
  deleted: number;
  exact: boolean;
  actor: { id: string };
  startedAt: string;
  prune: { ticket: string } | null;
  error: Failure | null;
  verification: {
    leftDeletable: number;
    leftHeld: number;
    leftReferenced: number;
    leftInOtherScopes: number;
    oldestRemaining: string | null;
  } | null;
}

export interface Run extends RunSummary {
  results: { scope: string; table: string; deleted: number; cutoff: string }[];
  failures: Failure[];
  backlog: { table: string; rows: number }[];
}

export interface Problem {
  status: number;
  errorCode: string;
  detail: string;
  errors: { field: string; message: string }[];
  preview?: Preview;
}

/** What a page is drawn for. */
export interface Context {
  session: Session;
  /** Where the routes for the tenant at hand are. */
  base: string;
  prunePath: string;
  /** The ticket or run that the address names. */
  id: string | undefined;
  can(right: string): boolean;
  /** The address of another page for the same tenant. */
  link(path: string): string;
  /** Draws the page again, with a notice on top. */
  refresh(notice?: Node): Promise<void>;
}

export type Child = Node | string | false | null | undefined | Child[];
