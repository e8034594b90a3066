export { MemoryStore, type MemoryCopy } from "./memory/memory-store.ts";
export * from "./store.ts";
