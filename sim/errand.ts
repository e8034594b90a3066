import type { Address, Directory, Ref } from "../sdk/index.ts";
import type { Stamp } from "./oracle.ts";

/** An object that errands go to. */
export interface Target extends Address {
  readonly isSpot?: boolean;
}

/** A message that any traced object takes, and what its turn is to do. */
export interface Errand {
  readonly stamp: Stamp;
  /** Whether the object also makes a move of its own game. */
  readonly acts?: boolean;
  readonly workMs?: number;
  readonly tell?: Target;
  readonly ask?: Target;
  /** Whether the turn waits for `tell` to be accepted. */
  readonly waits?: boolean;
  readonly saves?: boolean;
  readonly timer?: "beat" | "alarm";
}

export const keyOf = ({ type, id }: Address): string => `${type}/${id}`;

/** Actors of a type, with the ids 0 and up. */
export function actors(type: string, count: number): Target[] {
  return Array.from({ length: count }, (_, index) => ({ type, id: String(index) }));
}

export function spots(type: string, count: number): Target[] {
  return actors(type, count).map((address) => ({ ...address, isSpot: true }));
}

export function refTo(directory: Pick<Directory, "actor" | "spot">, { type, id, isSpot }: Target): Ref {
  return isSpot === true ? directory.spot(type, id) : directory.actor(type, id);
}
