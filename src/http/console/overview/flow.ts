import { isWork, type Step, titleOf } from "../../../automation/workflows/format.ts";

export interface FlowNode {
  id: string;
  title: string;
  detail: string;
  /** Undefined for the start, the end, and the foot of a loop. */
  step?: Step;
  /** How many conditions and loops it is inside. */
  depth: number;
  /** It begins a condition's `else`. */
  isElse?: boolean;
}

export interface FlowEdge {
  from: string;
  to: string;
  label?: string;
  /** It leads back to its loop. */
  returns?: boolean;
}

/** A workflow as a flow chart. The nodes are in the order of its file. */
export interface Flow {
  nodes: FlowNode[];
  edges: FlowEdge[];
}

/** An edge that waits to learn what comes next. */
type Exit = Omit<FlowEdge, "to">;

export function flowOf(steps: Step[]): Flow {
  const flow: Flow = { nodes: [], edges: [] };

  function add(node: Omit<FlowNode, "id">, entries: Exit[]): string {
    const id = `node-${flow.nodes.length}`;
    flow.nodes.push({ ...node, id });
    flow.edges.push(...entries.map((entry) => ({ ...entry, to: id })));
    return id;
  }

  function chain(list: Step[], entries: Exit[], depth: number, isElse = false): Exit[] {
    let exits = entries;
    for (const step of list) {
      const node = { title: titleOf(step), detail: detailOf(step), step, depth };
      const id = add({ ...node, isElse: isElse && step === list[0] }, exits);
      exits = exitsOf(step, id, depth + 1);
    }
    return exits;
  }

  function exitsOf(step: Step, from: string, depth: number): Exit[] {
    if (isWork(step)) return [{ from }];
    if (step.kind === "if") {
      const taken = chain(step.steps, [{ from, label: "yes" }], depth);
      return [...taken, ...chain(step.else, [{ from, label: "no" }], depth, true)];
    }
    const ends = chain(step.steps, [{ from }], depth);
    const next = add({ title: "Next", detail: "", depth }, ends);
    flow.edges.push({ from: next, to: from, returns: true });
    return [{ from: next, label: "done" }];
  }

  const start = add({ title: "Start", detail: "", depth: 0 }, []);
  add({ title: "End", detail: "", depth: 0 }, chain(steps, [{ from: start }], 0));
  return flow;
}

function detailOf(step: Step): string {
  switch (step.kind) {
    case "action":
      return Object.entries(step.input)
        .map(
          ([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
        )
        .join(", ");
    case "prompt":
      return step.prompt;
    case "post":
      return step.post;
    case "if":
      return step.if;
    case "for":
      return `${step.for} in ${step.in}${step.parallel ? ", side by side" : ""}`;
    case "repeat":
      return step.until
        ? `until ${step.until}, at most ${step.repeat} times`
        : `${step.repeat} times`;
  }
}
