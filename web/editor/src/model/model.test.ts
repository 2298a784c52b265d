import { describe, expect, test } from "vitest";
import { parse, stringify } from "../server/json";
import type { Catalogue, InputPort, NodeEntry, Workflow } from "../server/types";
import { fromWorkflow, toWorkflow } from "./document";
import { copiesOf, remove } from "./edits";
import { reweighted } from "./emphasis";
import { overlap } from "./geometry";
import { type Box, type Items, nodeAt, wiresOf } from "./graph";
import { stepped, typed } from "./numbers";
import { search } from "./search";
import { boxesOf } from "./shape";
import { spaced } from "./words";

function port(name: string, type: string, more: Partial<InputPort> = {}): InputPort {
  const blank = { default: null, help: "", range: null, choices: null, folder: null, widget: null };
  return { ...blank, name, type, required: true, takes_literal: type !== "IMAGE", ...more };
}

const blend = {
  description: "",
  category: "",
  is_output: false,
  inputs: [port("a", "IMAGE"), port("b", "IMAGE")],
  outputs: [{ name: "image", type: "IMAGE", help: "" }],
};
const catalogue: Catalogue = new Map([["Blend", blend]]);

/** Each node reads up to two earlier ones, or any two if cycles are allowed. */
function randomWorkflow(seed: number, size: number, hasCycles = false): Workflow {
  let state = seed;
  const below = (limit: number) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
  const entry = (index: number): NodeEntry => {
    const names = index ? ["a", "b"].slice(below(3)) : [];
    const link = () => ({ from: `n.${below(hasCycles ? size : index)}.image` });
    const type = below(8) ? "Blend" : "Unknown";
    return { type, inputs: Object.fromEntries(names.map((name) => [name, link()])) };
  };
  const entries = Array.from({ length: size }, (_, index) => [`n.${index}`, entry(index)]);
  return { sfumato: 1, nodes: Object.fromEntries(entries) };
}

function overlaps(items: Items) {
  const boxes = [...boxesOf(items, catalogue).values()];
  return boxes.flatMap((a, index) => boxes.slice(index + 1).filter((b) => overlap(a, b)));
}

describe.each([1, 2, 3, 4, 5, 6, 7, 8])("random workflow %i", (seed) => {
  const workflow = randomWorkflow(seed, 10 * seed);
  const graph = fromWorkflow(workflow, catalogue);

  test("is laid out from left to right, with no overlap", () => {
    const box = (id: string) => graph.items.get(id) as Box;
    expect(overlaps(graph.items)).toEqual([]);
    for (const { from, to } of wiresOf(graph.items)) {
      expect(box(from.node).x + box(from.node).width).toBeLessThan(box(to.node).x);
    }
  });

  test("is laid out even with cycles", () => {
    expect(overlaps(fromWorkflow(randomWorkflow(seed, 30, true), catalogue).items)).toEqual([]);
  });

  test("is spread out if another editor drew it", () => {
    const ids = Object.keys(workflow.nodes);
    const heap = ids.map((id, index) => [id, { x: (index * 97) % 600, y: (index * 53) % 400 }]);
    const { items } = fromWorkflow({ ...workflow, layout: Object.fromEntries(heap) }, catalogue);
    expect(overlaps(items)).toEqual([]);
  });

  test("survives saving and opening", () => {
    const saved = parse<Workflow>(stringify(toWorkflow(graph)));
    expect(saved.nodes).toEqual(workflow.nodes);
    expect(fromWorkflow(saved, catalogue).items).toEqual(graph.items);
  });

  test("is copied with its wires, and the copy leaves no trace", () => {
    const copies = copiesOf(graph.items, graph.items, { x: 0, y: 0 }, false);
    expect(wiresOf(copies)).toHaveLength(wiresOf(graph.items).length);
    const both = new Map([...graph.items, ...copies]);
    expect(remove(new Set(copies.keys()))(both)).toEqual(graph.items);
  });
});

test("a drawing full of nonsense still opens", () => {
  const nodes = parse<Workflow["nodes"]>('{"__proto__": {"type": "Blend"}, "a": {"type": "x"}}');
  const drawing = { layout: { a: { x: "left", seeds: 4 } }, notes: [null, 7], groups: [{ x: [] }] };
  const graph = fromWorkflow({ sfumato: 1, nodes, ...drawing }, catalogue);
  expect(nodeAt(graph.items, "__proto__")?.type).toBe("Blend");
  expect(Object.keys(toWorkflow(graph).nodes)).toEqual(["__proto__", "a"]);
  for (const { x, y } of graph.items.values()) expect(x + y).not.toBeNaN();
});

test("numbers are exact and within bounds", () => {
  const seed = port("seed", "INT", { range: { low: 0, high: 2n ** 64n - 1n, step: null } });
  expect(typed("18446744073709551614", seed)).toBe(2n ** 64n - 2n);
  expect(typed("99999999999999999999999", seed)).toBe(2n ** 64n - 1n);
  expect(["-4", " 7.6 ", "", "seven"].map((text) => typed(text, seed))).toEqual([
    0,
    8,
    undefined,
    undefined,
  ]);
  expect(stepped(2 ** 53 - 1, 2, seed)).toBe(2n ** 53n + 1n);
  expect(stepped(0.2, 1, port("amount", "FLOAT"))).toBe(0.3);
});

test("a prompt's word gains weight and loses it", () => {
  expect(reweighted("a café door", 4, 4, 0.05)).toEqual({ from: 2, to: 6, text: "(café:1.05)" });
  expect(reweighted("a (red door:1.05)", 4, 4, -0.05)?.text).toBe("red door");
  expect(reweighted("a red door", 2, 10, -0.05)?.text).toBe("(red door:0.95)");
});

test("search prefers the shortest name, and a name to a description", () => {
  const entries = ["KSamplerAdvanced", "VAEDecode", "KSampler"].map((name) => {
    return { label: spaced(name), detail: "Follows a sampler." };
  });
  const labels = (query: string) => search(entries, query).map(({ label }) => label);
  expect(labels("sampler")).toEqual(["KSampler", "KSampler Advanced", "VAE Decode"]);
  expect(labels("KSampler (Advanced)")).toEqual(["KSampler Advanced"]);
  expect(labels("vae decoding")).toEqual(["VAE Decode"]);
  expect(labels("decode vae")).toEqual(["VAE Decode"]);
});

test("search prefers what is common, and shows what is rare only on request", () => {
  const entries = [
    { label: "Preview", detail: "", use: "rare" as const },
    { label: "Preview Any", detail: "" },
    { label: "Preview Image", detail: "", use: "common" as const },
  ];
  expect(search(entries, "preview")).toEqual(entries.toReversed());
  expect(search(entries, " ")).toEqual(entries.slice(1));
});
