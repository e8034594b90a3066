import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import * as adminFormats from "../gen/handover/admin/v1/admin_format.ts";
import { file_handover_admin_v1_admin as admin } from "../gen/handover/admin/v1/admin_pb.ts";
import * as appFormats from "../gen/handover/app/v1/app_format.ts";
import { file_handover_app_v1_app as app } from "../gen/handover/app/v1/app_pb.ts";
import * as fleetFormats from "../gen/handover/fleet/v1/fleet_format.ts";
import { file_handover_fleet_v1_fleet as fleet } from "../gen/handover/fleet/v1/fleet_pb.ts";
import * as meshFormats from "../gen/handover/mesh/v1/mesh_format.ts";
import { file_handover_mesh_v1_mesh as mesh } from "../gen/handover/mesh/v1/mesh_pb.ts";
import * as modelFormats from "../gen/handover/model/v1/model_format.ts";
import { CallSchema, file_handover_model_v1_model as model } from "../gen/handover/model/v1/model_pb.ts";
import * as sessionFormats from "../gen/handover/session/v1/session_format.ts";
import { file_handover_session_v1_session as session } from "../gen/handover/session/v1/session_pb.ts";
import { arbitraryInit } from "./fixtures/arbitrary-message.ts";
import { encode, encodeFramed, encodePieces } from "./index.ts";

const generated = {
  ...adminFormats,
  ...appFormats,
  ...fleetFormats,
  ...meshFormats,
  ...modelFormats,
  ...sessionFormats,
};
const schemas = [admin, app, fleet, mesh, model, session].flatMap(({ messages }) => messages);
const words = ["", "방", "\ud800", "x".repeat(49), "é".repeat(100), "y".repeat(9_000)];
const { CallFormat, createCall } = modelFormats;
const { CargoFormat, createCargo, OfferFormat, createOffer } = meshFormats;

function orUndefined(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

describe.each(schemas.map((schema) => [schema.name, schema]))("%s", (name, schema) => {
  const format = generated[`${name}Format`];

  test("is made, written and read as the library does it", () => {
    const property = fc.property(arbitraryInit(schema, words), (init) => {
      const bytes = toBinary(schema, create(schema, init));
      const ours = encode(format, generated[`create${name}`](init));
      expect(fromBinary(schema, new Uint8Array(ours))).toEqual(fromBinary(schema, bytes));
      expect(ours.length).toBe(bytes.length);
      expect(format.decode(bytes)).toEqual(fromBinary(schema, bytes));
    });
    fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test("is refused when it is cut off within a field", () => {
    const property = fc.property(arbitraryInit(schema, ["a"]), fc.nat(), (init, cut) => {
      const whole = toBinary(schema, create(schema, init));
      const bytes = whole.subarray(0, cut % (whole.length + 1));
      expect(orUndefined(() => format.decode(bytes))).toEqual(orUndefined(() => fromBinary(schema, bytes)));
    });
    fc.assert(property, { seed: 1, numRuns: 20 });
  });
});

test("a field from a later release is passed over", () => {
  const call = createCall({ key: "a/b", origin: 2 ** 32 - 1 });
  const later = Uint8Array.of(0xfa, 0x07, 2, 1, 2, 0xf8, 0x07, 5);
  expect(CallFormat.decode(Buffer.concat([later, encode(CallFormat, call)]))).toEqual(call);
});

test("a map keeps the key __proto__", () => {
  const objects = Object.fromEntries([["__proto__", 3]]);
  const decoded = OfferFormat.decode(encode(OfferFormat, createOffer({ objects })));
  expect(Object.entries(decoded.objects)).toEqual([["__proto__", 3]]);
});

test("large fields are not copied, and earlier output stays as it was", () => {
  const images = [100, 8_191, 8_192, 2 ** 20, ...Array(100).fill(5_000)].map((size, i) => new Uint8Array(size).fill(i));
  const cargo = createCargo({ units: images.map((image) => ({ objects: [{ image }] })) });
  const pieces = encodeFramed(CargoFormat, cargo);
  encodeFramed(CargoFormat, createCargo({ units: cargo.units.toReversed() }));
  expect(images.filter((image) => pieces.includes(image)).map(({ length }) => length)).toEqual([8_192, 2 ** 20]);
  const { units } = CargoFormat.decode(Buffer.concat(pieces).subarray(4));
  expect(units.map(({ objects }, i) => Buffer.compare(objects[0].image, images[i]))).toEqual(images.map(() => 0));
});

test("a cargo is cut the same way whatever was encoded before, so that a seed always plays the same", () => {
  const cargo = createCargo({ units: Array(40).fill({ objects: [{ image: new Uint8Array(1_000) }] }) });
  const cuts = Array.from({ length: 3 }, () => encodePieces(CargoFormat, cargo).map(({ length }) => length));
  expect(cuts).toEqual([cuts[0], cuts[0], cuts[0]]);
});

test.for([-1, 0.5, 2 ** 32, NaN])("%d is refused as a uint32, and leaves nothing behind", (timeoutMs) => {
  expect(() => encode(CallFormat, createCall({ origin: 1, timeoutMs }))).toThrow("is not a uint32");
  const call = createCall({ key: "a/b" });
  expect([...encode(CallFormat, call)]).toEqual([...toBinary(CallSchema, call)]);
});
