import { randomUUID } from "node:crypto";
import { closeSync, createReadStream, createWriteStream, existsSync, fstatSync, fsyncSync, openSync } from "node:fs";
import { realpathSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { HandoverError } from "../../../common/error.ts";
import { readAt } from "./file.ts";

/** Players' state is for its owner's eyes. */
const privately = 0o600;

/** A file with no name, which is gone with the process however that ends. */
export class Spool {
  readonly descriptor: number;
  #size = 0;

  constructor(folder: string) {
    const path = join(folder, `.handover-${randomUUID()}`);
    this.descriptor = openSync(path, "wx+", privately);
    rmSync(path);
  }

  /** Returns a function that reads the bytes again. */
  keep(bytes: Uint8Array): () => Buffer {
    const [at, length] = [this.#size, bytes.length];
    writeFileSync(this.descriptor, bytes);
    this.#size += length;
    return () => readAt(this.descriptor, at, length);
  }
}

export interface Destination {
  /** Where there should be room for a spool. */
  readonly folder: string;
  write(chunks: Iterable<Buffer>): Promise<void>;
}

/** A file gets its name only once it is complete and on the disk, so a failed export leaves an earlier one as it was. */
export function destinationAt(path: string): Destination {
  if (path === "-") {
    if (process.stdout.isTTY)
      throw new HandoverError("InvalidArgument", "an export is binary, so redirect it or name a file");
    return { folder: tmpdir(), write: (chunks) => pipeline(chunks, process.stdout, { end: false }) };
  }
  const found = statSync(path, { throwIfNoEntry: false });
  if (found?.isDirectory() === true || path === "")
    throw new HandoverError("InvalidArgument", `${JSON.stringify(path)} is not the name of a file`);
  if (found?.isFile() === false)
    return { folder: tmpdir(), write: (chunks) => pipeline(chunks, createWriteStream(path)) };
  const target = existsSync(path) ? realpathSync(path) : path;
  const write = async (chunks: Iterable<Buffer>): Promise<void> => {
    const partial = `${target}.${process.pid}.partial`;
    const descriptor = openSync(partial, "wx", privately);
    try {
      for (const chunk of chunks) writeFileSync(descriptor, chunk);
      fsyncSync(descriptor);
      renameSync(partial, target);
    } finally {
      closeSync(descriptor);
      rmSync(partial, { force: true });
    }
  };
  return { folder: dirname(target), write };
}

/** Opens an export to be read twice. What comes through a pipe is spooled first. */
export async function openSource(path: string): Promise<number> {
  if (path === "-" && process.stdin.isTTY)
    throw new HandoverError("InvalidArgument", "pipe an export in, or name a file");
  const descriptor = path === "-" ? undefined : openSync(path, "r");
  if (descriptor !== undefined && fstatSync(descriptor).isFile()) return descriptor;
  const spool = new Spool(tmpdir());
  const stream = descriptor === undefined ? process.stdin : createReadStream(path, { fd: descriptor });
  for await (const chunk of stream) spool.keep(chunk as Buffer);
  return spool.descriptor;
}

/** Turns a failure of the file system into a message. */
export async function onDisk<Result>(doing: string, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (cause) {
    if (!(cause instanceof Error && "syscall" in cause)) throw cause;
    throw new HandoverError("InvalidArgument", `cannot ${doing}: ${cause.message.split(",")[0]}`, { cause });
  }
}
