// One end of a bare recovery: one process stores states in Redis, and a new one reads and decodes them.
import { Redis } from "ioredis";
import { paddingFor } from "../../ledger/padding.ts";
import { plainCodec } from "../../sdk/codec/index.ts";
import { expose, given } from "../rig/worker.ts";

export interface LoaderApi {
  store(prefix: string, count: number, stateBytes: number): Promise<void>;
  /** Resolves with how long it took to decode all that has been stored. */
  load(): Promise<number>;
}

const perCall = 250;
const redis = new Redis(given<{ url: string }>().url);

expose<LoaderApi>({
  async store(prefix, count, stateBytes) {
    const keys = Array.from({ length: count }, (_, i) => `${prefix}-${i}`);
    const encoded = (key: string): Buffer => Buffer.from(plainCodec.encode(paddingFor(key, stateBytes), "state"));
    await redis.mset(new Map(keys.map((key) => [key, encoded(key)])));
  },
  async load() {
    const keys = await redis.keys("*");
    const startedMs = performance.now();
    await Promise.all(
      Array.from({ length: Math.ceil(keys.length / perCall) }, async (_, call) => {
        const images = await redis.mgetBuffer(keys.slice(call * perCall, (call + 1) * perCall));
        return images.map((bytes) => plainCodec.decode(bytes!));
      }),
    );
    return performance.now() - startedMs;
  },
});
