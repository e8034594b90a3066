import { setFlagsFromString } from "node:v8";

/**
 * The heap of a sidecar or a gateway is small, and many short-lived buffers pass through it. V8 would answer with a full
 * collection every few megabytes, several times a second, and each can stall a wave or a room for a tick.
 */
export function tuneCollector(): void {
  setFlagsFromString("--incremental-marking-soft-trigger=95 --heap-growing-percent=200");
}
