import type { Failure } from "../../common/error.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { takenBack } from "../move/wave.ts";

export interface OfferedWave {
  readonly size: number;
  readonly offeredAtMs: number;
}

/**
 * The least time for which a target is shunned. A target that took longer to fail is shunned for as long as that took.
 */
const shunMs = 250;
/** The most of a wave's time that counts against its target, if the rest may have been an outage of the store. */
const takenBackMs = 3_000;

/** What one drain has learnt from the targets that turned its waves down. Targets are incarnations. */
export class Rebuffs {
  /** By target, or by target and types. */
  private readonly shuns = new Map<string, { untilMs: number; cause: Failure }>();
  private readonly largestWaves = new Map<string, number>();

  /**
   * A target takes a wave whole or not at all. A target that is short of room may still have room for fewer units, or
   * other types.
   */
  note(
    target: string,
    cause: Failure,
    types: readonly TypeInfo[],
    { size, offeredAtMs }: OfferedWave,
    nowMs: number,
  ): void {
    const isFull = cause.code === "FleetFull";
    const tookMs = Math.min(nowMs - offeredAtMs, cause === takenBack ? takenBackMs : Infinity);
    const untilMs = nowMs + Math.max(shunMs, tookMs);
    if (isFull && size > 1) this.largestWaves.set(target, Math.floor(size / 2));
    else this.shuns.set(isFull ? withTypes(target, types) : target, { untilMs, cause });
  }

  noteTaken(target: string, { size }: OfferedWave): void {
    if (this.largestWave(target) <= size) this.largestWaves.set(target, 2 * size);
  }

  largestWave(target: string): number {
    return this.largestWaves.get(target) ?? Infinity;
  }

  /** Why the target is not to be offered a unit of these types for now, if it is not. */
  causeOfShun(target: string, types: readonly TypeInfo[], nowMs: number): Failure | undefined {
    const shuns = [this.shuns.get(target), this.shuns.get(withTypes(target, types))];
    return shuns.find((shun) => shun !== undefined && nowMs < shun.untilMs)?.cause;
  }
}

function withTypes(target: string, types: readonly TypeInfo[]): string {
  return `${target} ${types.map(({ name }) => name).join()}`;
}
