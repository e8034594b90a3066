import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { availableParallelism, cpus, loadavg, release, totalmem, type } from "node:os";
import { join } from "node:path";
import { checkout } from "./rig/rig.ts";
import type { Peer } from "./rig/systems.ts";

const packages: Readonly<Record<Peer, string>> = {
  colyseus: "@colyseus/core",
  effect: "effect",
  moleculer: "moleculer",
  workerd: "workerd",
};

function versionOfProgram(program: string, purpose: string): string {
  try {
    return /\d+(\.\d+)+/.exec(execFileSync(program, ["--version"], { encoding: "utf8" }))![0];
  } catch (cause) {
    throw new Error(`${purpose} needs ${program} on PATH`, { cause });
  }
}

function versionOfPackage(folder: string): string {
  return (JSON.parse(readFileSync(join(checkout, folder, "package.json"), "utf8")) as { version: string }).version;
}

/** Hardware and versions. Throws, before anything has run, for what is missing. */
export function describeEnvironment(peers: readonly Peer[]): Record<string, string> {
  if (!existsSync(join(checkout, "dist"))) throw new Error("there is no build: run `npm run build`");
  const environment: Record<string, string> = {
    Processor: `${cpus()[0]?.model.trim()}, ${availableParallelism()} cores`,
    Memory: `${Math.round(totalmem() / 2 ** 30)} GiB`,
    System: `${type()} ${release().split("-")[0]}`,
    "Load average at the start": loadavg()[0]!.toFixed(2),
    Node: process.versions.node,
    handover: versionOfPackage("."),
    Redis: versionOfProgram("redis-server", "the benchmark"),
  };
  for (const peer of peers) {
    const folder = `bench/peers/node_modules/${packages[peer]}`;
    if (!existsSync(join(checkout, folder)))
      throw new Error(`${peer} is not installed: run \`npm ci --prefix bench/peers\``);
    environment[packages[peer]] = versionOfPackage(folder);
  }
  if (peers.includes("effect")) environment["PostgreSQL"] = versionOfProgram("postgres", "Effect Cluster");
  return environment;
}
