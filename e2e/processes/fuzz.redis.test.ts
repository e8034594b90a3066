import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { once } from "node:events";
import * as http2 from "node:http2";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { parseAddress } from "../../common/address.ts";
import { withSidecar } from "../../common/conversations.ts";
import { recorder } from "../../common/fixtures/recorder.ts";
import { dialFramed } from "../../common/framed-socket.ts";
import { arbitraryMessage } from "../../proto/format/fixtures/arbitrary-message.ts";
import { AdminService } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { AppBatchSchema, AppFrameSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { FrameSchema, LinkRequestSchema } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { Mesh } from "../../sidecar/edge/mesh.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { expectClean, goesOn, Scene } from "./fixtures/scene.ts";

const seed = 20_270_101;
const words = ["probe/x", "probe/y", "probe/", "probe", "echo", "report", "$joined", "m", ""];
const hello = create(AppBatchSchema, { frames: [{ body: { case: "hello", value: { protocol: 1 } } }] });
const noise = fc.uint8Array({ minLength: 1, maxLength: 200 });

/** Runs `fuzz` against a host under the ledger, which has to come through untouched. */
async function underTheLedger(fuzz) {
  const scene = await Scene.start();
  const a = await scene.host("a");
  const load = await scene.load();
  const { incarnation } = (await a.admin.status({})).host;
  await fuzz(a, incarnation);
  await goesOn(load);
  expect((await a.admin.status({})).host.incarnation).toBe(incarnation);
  expectClean(await load.stop());
}

function prefixed(body, headerBytes, length = body.length) {
  const header = Buffer.alloc(headerBytes);
  header.writeUInt32BE(length, headerBytes - 4);
  return Buffer.concat([header, body]);
}

function isMalformed(schema, bytes) {
  try {
    return !fromBinary(schema, bytes);
  } catch {
    return true;
  }
}

/** With `hangUp` false, it is the sidecar that has to close the connection. */
async function pour(where, bytes, hangUp) {
  const socket = connect(where)
    .on("error", () => {})
    .resume();
  socket[hangUp ? "end" : "write"](bytes);
  await new Promise((resolve) => socket.on("close", resolve));
}

async function plainCaller(path) {
  const got = recorder();
  const wire = dialFramed(path, withSidecar, got);
  wire.send(hello);
  const find = (kind) => got.batches.flatMap(({ frames }) => frames).find(({ body }) => body.case === kind)?.body.value;
  return { wire, got, find, ...(await until("the caller is welcome", () => find("welcome"))) };
}

test("malformed bytes on any listener close that connection only", () =>
  underTheLedger(async ({ socket: path, address, httpAddress }) => {
    const greeting = prefixed(toBinary(AppBatchSchema, hello), 4);
    const preface = Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    const statusOf = async (session, { parent, name }, bytes) => {
      const headers = { ":method": "POST", ":path": `/${parent.typeName}/${name}`, "content-type": "application/grpc" };
      const stream = session.request(headers).resume();
      stream.write(bytes);
      const [answer] = await once(stream, "response");
      stream.destroy();
      return answer["grpc-status"];
    };

    for (const bytes of fc.sample(noise, { seed, numRuns: 60 })) {
      await pour({ path }, bytes, true);
      await pour({ path }, prefixed(bytes, 4, 2 ** 32 - 1), false);
      if (isMalformed(AppBatchSchema, bytes))
        await pour({ path }, Buffer.concat([greeting, prefixed(bytes, 4)]), false);
      await pour(parseAddress(address), bytes, true);
      await pour(parseAddress(address), prefixed(bytes, 4, 2 ** 32 - 1), false);
      await pour(parseAddress(address), prefixed(bytes, 4), true);
      await pour(parseAddress(address), Buffer.concat([preface, bytes]), true);
      await pour(
        parseAddress(httpAddress),
        Buffer.concat([Buffer.from("GET /"), bytes, Buffer.from("\r\n\r\n")]),
        true,
      );
      // HTTP/2 ends a session that resets a thousand streams in a hurry.
      const session = http2.connect(`http://${address}`);
      for (const method of AdminService.methods) {
        if (isMalformed(method.input, bytes)) expect(await statusOf(session, method, prefixed(bytes, 5))).toBe("13");
      }
      expect(await statusOf(session, AdminService.method.status, prefixed(bytes, 5, 2 ** 32 - 1))).toBe("8");
      session.destroy();
    }
  }));

test("senseless frames from an app harm nobody else", () =>
  underTheLedger(async ({ socket }) => {
    // A Control frame may rightly stop the host.
    const frame = arbitraryMessage(AppFrameSchema, words).filter(({ body }) => body.case !== "control");
    const status = { body: { case: "control", value: { id: 1, request: { case: "status", value: {} } } } };
    for (const frames of fc.sample(fc.array(frame, { minLength: 5, maxLength: 20 }), { seed, numRuns: 100 })) {
      const { wire, got, find } = await plainCaller(socket);
      wire.send(create(AppBatchSchema, { frames: [...frames, status] }));
      await until("the frames have been handled", () => got.reasons.length > 0 || find("controlResult"));
      wire.close("done");
    }
  }));

test("senseless frames from a peer harm nobody else", () =>
  underTheLedger(async ({ socket, address }, to) => {
    const mesh = new Mesh(undefined);
    onTestFinished(() => mesh.close());
    const frame = arbitraryMessage(FrameSchema, words);
    for (const frames of fc.sample(fc.array(frame, { minLength: 5, maxLength: 20 }), { seed, numRuns: 100 })) {
      const { wire: registered, incarnation: from } = await plainCaller(socket);
      const got = recorder();
      const wire = mesh.dial(address, got);
      wire.send(create(LinkRequestSchema, { greeting: { protocol: 1, fleet: "default", from, to } }));
      await until("the greeting is answered", () => got.batches.length + got.reasons.length);
      expect([got.reasons, got.batches]).toMatchObject([[], [{ diallerIsDead: false }]]);
      wire.send(create(LinkRequestSchema, { first: 1, frames }));
      // A gap in the numbers ends the stream, and shows that the frames before it have been handled.
      wire.send(create(LinkRequestSchema, { first: 1_000, frames }));
      await got.closed;
      registered.close("done");
    }
  }));

test("senseless admin requests are answered or refused", () =>
  underTheLedger(async ({ admin }) => {
    for (const name of ["listObjects", "inspect", "destroy", "reportEnded", "advise"]) {
      const request = arbitraryMessage(AdminService.method[name].input, words);
      for (const each of fc.sample(request, { seed, numRuns: 100 })) {
        const code = await admin[name](each).then(
          () => "answered",
          (error) => error.code,
        );
        expect(["answered", "InvalidArgument", "NotFound", "UnknownType"], JSON.stringify(each)).toContain(code);
      }
    }
  }));
