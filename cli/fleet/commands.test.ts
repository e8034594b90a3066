import { Command } from "commander";
import { expect, test } from "vitest";
import { addConnectionOptions } from "./commands.ts";

function flagsOf(...args) {
  const command = new Command().exitOverride().configureOutput({ writeErr() {} });
  addConnectionOptions(command);
  return command
    .action(() => {})
    .parse(args, { from: "user" })
    .opts();
}

test("--dev stands for the address of handover dev, and goes with no other fleet's", () => {
  expect([flagsOf("--dev").address, flagsOf().address]).toEqual(["127.0.0.1:7790", undefined]);
  expect(() => flagsOf("--dev", "--address", "127.0.0.1:1")).toThrow("cannot be used with");
  expect(() => flagsOf("--dev", "-n", "games")).toThrow("cannot be used with");
});
