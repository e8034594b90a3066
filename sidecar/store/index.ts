export { storeContract } from "./contract/index.ts";
export type { ContractCase, StoreUnderTest } from "./contract/scene.ts";
export { MemoryStore, type MemoryCopy } from "./memory/memory-store.ts";
export { applyPatches } from "./patch.ts";
export { fleetAclRules } from "./redis/keys.ts";
export { openRedisStore, type RedisStoreOptions } from "./redis/redis-store.ts";
export * from "./store.ts";
