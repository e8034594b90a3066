import { type FieldBuilder, schema, t } from "@colyseus/schema";
import { arenaSize } from "../../load/shooter-rules.ts";
import { given } from "../../rig/worker.ts";

/** "compact" has the smallest types that hold positions to 0.1 and angles to 0.01. */
const isCompact = given<{ numbers: "floats" | "compact" }>().numbers === "compact";
const place = (): FieldBuilder<number> => (isCompact ? t.quantized({ min: 0, max: arenaSize, bits: 16 }) : t.float32());
const angle = isCompact ? t.angle({ bits: 16 }) : t.float32();

export const Ship = schema({ x: place(), y: place(), angle, health: t.uint8() }, "Ship");
export const Shot = schema({ x: place(), y: place() }, "Shot");
export const State = schema({ ships: t.map(Ship).view(), shots: t.map(Shot).view() }, "State");
