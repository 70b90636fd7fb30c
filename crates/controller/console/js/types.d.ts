// What the API gives, as far as the console reads it. docs/api.md describes each field.

type Child = import("./dom.js").Tag | string | number | false | null | undefined | Child[];

/** Starts loading what a page shows, and gives the function that draws it. */
type Page = (scope: import("./scope.js").Scope, id: string) => (query: URLSearchParams) => Child;

interface Me {
  name: string;
  role: string;
  projects: string[];
}

interface Usage {
  input_tokens: number;
  cached_tokens: number;
  output_tokens: number;
  usd: number | null;
}

interface Run {
  id: string;
  pack: string | null;
  revision: string | null;
  status: string;
  reason: string | null;
  output: unknown;
  usage: Usage;
  owner: string | null;
  standing: string | null;
  created_at: string;
  ended_at: string | null;
  tasks: Record<string, Task>;
  agents: Agent[];
  notify_failure: string | null;
  pending: Pending[];
}

interface Task {
  status: string;
  output: unknown;
  reason: string | null;
  started_at: string | null;
  ended_at: string | null;
  usage: Usage;
}

interface PlannedTask {
  after: string[];
  role: string | null;
  each: boolean;
}

interface Agent {
  address: string;
  parent: string | null;
  role: string;
  status: string;
  reason: string | null;
  model: string | null;
  turns: number;
  checkpoints: number;
  usage: Usage;
  mission: { state: string; reason: string | null; continuations: number } | null;
  artifact: { path: string; bytes: number } | null;
  attempts: { id: string; node: string; status: string }[];
}

interface Pending {
  id: string;
  kind: "approval" | "question" | "uncertain" | "drift" | "exhausted" | "halted";
  run: string;
  agent: string;
  tool: string | null;
  arguments: Record<string, unknown> | null;
  reason: string;
  since: string;
  holds_up: Firing[];
}

interface Line {
  at: string;
  address: string;
  number: number;
  type: string;
  text: string;
  // biome-ignore lint/suspicious/noExplicitAny: its shape depends on `type`.
  data: Record<string, any>;
}

interface LiveText {
  agent: string;
  attempt: string;
  turn: number;
  offset: number;
  text: string;
}

interface Firing {
  number: number;
  slot: string;
  trigger: string;
  key: string | null;
  decision: string;
  run: string | null;
  outcome: string | null;
  reason: string | null;
  by: string | null;
}

interface StandingBrief {
  name: string;
  pack: string;
  revision: string;
  enabled: boolean;
  reason: string | null;
  next_slot: string | null;
  failures: number;
  last_firing: Firing | null;
}

interface Standing extends Omit<StandingBrief, "last_firing"> {
  params: Record<string, unknown>;
  owner: string;
  triggers: { source: string; trouble: string | null }[];
  coming: string[];
  last_failure: string | null;
  budget: {
    limit: { usd: number | null; tokens: number | null; per: string };
    spent_usd: number;
    spent_tokens: number;
    renews_at: string;
  } | null;
  cursor: unknown;
  cursors: Record<string, unknown>;
  pending: Pending[];
  firings: Firing[];
}

interface ClusterNode {
  id: string;
  ready: boolean;
  started_at: string;
  name: string;
  roles: string[];
  version: string;
  slots: number;
  slots_busy: number;
  claims: number;
  queue_depth: number | null;
  projection_lag: number | null;
  lease_age_ms: number | null;
  labels: string[];
}
