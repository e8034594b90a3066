import { expect, test } from "vitest";
import { HandoverError, toFailure } from "./error.ts";

test("a failure's message is cut short, since no link could carry one of any length", () => {
  const { code, message } = toFailure(new HandoverError("Refused", `no such item: ${"x".repeat(40_000_000)}`));
  expect([code, message.slice(0, 15), message.length]).toEqual(["Refused", "no such item: x", 16_384]);
});
