import { Panel } from "@xyflow/react";
import { CircleAlert } from "lucide-react";
import { memo } from "react";
import { nodeAt } from "../model/graph";
import { titleOf } from "../model/words";
import type { Problem } from "../server/types";
import { get, useStore } from "../state/store";
import { reveal } from "../state/view";
import { counted } from "./format";

/** All that stands between the graph and a run, and the plugins that failed to load. */
export const Problems = memo(() => {
  const problems = useStore((state) => state.check.problems);
  const plugins = useStore((state) => state.brokenPlugins);
  const isEmpty = useStore((state) => state.graph.items.size === 0);
  const listed = isEmpty ? [] : problems;
  if (!listed.length && !plugins.length) return null;
  const summary = [
    listed.length && counted(listed.length, "problem"),
    plugins.length && counted(plugins.length, "broken plugin"),
  ];
  return (
    <Panel position="top-right" className="problems floating">
      <details>
        <summary>
          <CircleAlert /> {summary.filter(Boolean).join(", ")}
        </summary>
        <ul>
          {listed.map((problem) => (
            <li key={[problem.node, problem.input, problem.message].join()}>
              <button type="button" onClick={() => problem.node && reveal(problem.node)}>
                <strong>{placeOf(problem)}</strong> {problem.message}
              </button>
            </li>
          ))}
          {plugins.map(({ name, error }) => (
            <li key={name}>
              <p>
                <strong>Plugin {name}</strong> {error}
              </p>
            </li>
          ))}
        </ul>
      </details>
    </Panel>
  );
});

function placeOf({ node: id, input }: Problem): string {
  const node = nodeAt(get().graph.items, id ?? "");
  return [node ? titleOf(node) : "Workflow", input].filter(Boolean).join(" · ");
}
