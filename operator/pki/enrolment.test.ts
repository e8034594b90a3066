import { expect, test, vi } from "vitest";
import { limits } from "../../common/limits.ts";
import { silentLog } from "../../common/log.ts";
import { enrolmentService } from "./enrolment.ts";

test("a flood of enrolments is turned away before it reaches the API server, and only while it lasts", async () => {
  const review = Promise.withResolvers();
  const create = vi.fn(() => review.promise);
  const service = enrolmentService({ api: { create }, log: silentLog, onResult() {} });
  const enrol = () => service.enrol({ token: "forged" }).catch(({ code }) => code);
  const flood = Array.from({ length: limits.enrolmentsAtOnce }, enrol);
  expect(await enrol()).toBe("Overloaded");
  expect(create).toHaveBeenCalledTimes(limits.enrolmentsAtOnce);
  review.resolve({});
  await Promise.all(flood);
  expect(await enrol()).toBe("Refused");
});
