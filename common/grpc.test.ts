import { expect, onTestFinished, test, vi } from "vitest";
import { AdminService } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import { HandoverError } from "./error.ts";
import { dialGrpc, GrpcServer } from "./grpc.ts";

async function pair(service, handlers, admit) {
  const server = new GrpcServer().add(service, handlers, admit);
  const address = `127.0.0.1:${await server.listen("127.0.0.1:0")}`;
  const client = dialGrpc(service, address);
  onTestFinished(async () => {
    client.close();
    await server.close();
  });
  return { server, client, address };
}

const never = () => new Promise(() => {});
const throwing = (error) => () => {
  throw error;
};

test("a unary call goes straight to its server, whatever proxy the environment names", async () => {
  const notAProxy = await pair(AdminService, {});
  vi.stubEnv("grpc_proxy", `http://${notAProxy.address}`).stubEnv("no_grpc_proxy", "example.invalid");
  onTestFinished(() => vi.unstubAllEnvs());
  const { client } = await pair(AdminService, { inspect: ({ key }) => ({ phase: `saw ${key}` }) });
  expect(await client.inspect({ key: "a/방" })).toMatchObject({ phase: "saw a/방", queuedMessages: 0 });
});

test("an error keeps its code, its text and whether the call may have run", async () => {
  const { client } = await pair(AdminService, {
    inspect: throwing(new HandoverError("Busy", "방 100%\n", { mayHaveRun: true })),
    resume: throwing(new TypeError("x".repeat(100_000))),
  });
  await expect(client.inspect({})).rejects.toMatchObject({ code: "Busy", message: "방 100%\n", mayHaveRun: true });
  await expect(client.resume({})).rejects.toMatchObject({ code: "Internal", message: "x".repeat(1_000) });
});

test("a server stream delivers every message, and ends with its handler", async () => {
  const { client } = await pair(AdminService, {
    async relocate({ targetVersion }, emit) {
      if (targetVersion === "bad") throw new HandoverError("InvalidArgument", "no");
      for (let moved = 0; moved < 100; moved++) emit({ moved });
    },
  });
  const seen = [];
  await client.relocate({}, ({ moved }) => seen.push(moved));
  expect(seen).toEqual([...Array(100).keys()]);
  await expect(client.relocate({ targetVersion: "bad" }, () => {})).rejects.toMatchObject({ code: "InvalidArgument" });
});

test("a deadline, an abort and a missing server each have their code", async () => {
  const { client, address } = await pair(AdminService, { status: never, relocate: never });
  await expect(client.status({}, { timeoutMs: 20 })).rejects.toMatchObject({ code: "DeadlineExceeded" });
  const aborted = client.relocate({}, () => {}, { signal: AbortSignal.timeout(20) });
  await expect(aborted).rejects.toMatchObject({ code: "Aborted" });
  await expect(new GrpcServer().listen(address)).rejects.toThrow("EADDRINUSE");

  const gone = await pair(AdminService, {});
  await gone.server.close();
  await expect(gone.client.status({})).rejects.toMatchObject({ code: "SidecarUnavailable" });
});

test("a refused caller reaches no handler", async () => {
  const handler = vi.fn();
  const refuse = throwing(new HandoverError("Refused", "not you"));
  const admin = await pair(AdminService, { status: handler, relocate: handler }, refuse);
  await expect(admin.client.status({})).rejects.toMatchObject({ code: "Refused" });
  await expect(admin.client.relocate({}, handler)).rejects.toMatchObject({ code: "Refused" });
  expect(handler).not.toHaveBeenCalled();
});
