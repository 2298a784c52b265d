/**
 * A seed that is not fixed moves on just before a run, if it has been run already. So a workflow
 * first runs as it was saved, and the seed on show is the seed of the picture on show.
 */

import type { Catalogue, InputPort } from "../server/types";
import { setInput } from "./edits";
import { type Items, linkTo, nodesOf, type SeedMode } from "./graph";
import { bounded, isNumeric, type Numeric, stepped } from "./numbers";

/** The value that each seed last ran with, by "node.input". */
export type SpentSeeds = ReadonlyMap<string, Numeric>;

export function withFreshSeeds(items: Items, catalogue: Catalogue, spent: SpentSeeds): Items {
  let next = items;
  for (const { at, port, value, mode } of seedsOf(items, catalogue)) {
    if (mode === "fixed" || spent.get(linkTo(at).from) !== value) continue;
    next = setInput(at, nextSeed(value, mode, port))(next);
  }
  return next;
}

export const spend = (items: Items, catalogue: Catalogue): SpentSeeds =>
  new Map(seedsOf(items, catalogue).map(({ at, value }) => [linkTo(at).from, value]));

export function nextSeed(value: Numeric, mode: SeedMode, port: InputPort): Numeric {
  if (mode !== "randomize") return stepped(value, mode === "increment" ? 1 : -1, port);
  const limit = Math.min(Number(port.range?.high ?? Infinity) + 1, 2 ** 32);
  return bounded(Math.floor(Math.random() * limit), port);
}

function seedsOf(items: Items, catalogue: Catalogue) {
  return nodesOf(items).flatMap(([id, node]) =>
    (catalogue.get(node.type)?.inputs ?? []).flatMap((port) => {
      const value = node.inputs[port.name] ?? port.default;
      if (port.widget !== "seed" || node.mode || !isNumeric(value)) return [];
      const mode = node.seeds?.[port.name] ?? "fixed";
      return [{ at: { node: id, name: port.name }, port, value, mode }];
    }),
  );
}
