import { expect, test } from "vitest";
import { defineActor } from "../index.ts";
import { startTestFleet } from "../testing/index.ts";
import { TypeOptions } from "./blueprint.ts";
import { Attachment, imagePart, imageParts, plugIn } from "./feature.ts";
import { record, text, timeAhead } from "./schema.ts";

// A whole feature: an option, a member of `self`, and a part of the image.
const cooldownMs = new TypeOptions(
  () => ["cooldownMs"],
  (options) => options.cooldownMs,
);
const cooldowns = new Attachment();
plugIn({
  options: cooldownMs,
  self: {
    cool(spell) {
      const now = this.uplink.clock.now();
      const until = now + cooldownMs.of(this.live.blueprint);
      const cooldown = cooldowns.get(this.live) ?? cooldowns.set(this.live, { spell, until });
      return [cooldown.spell, cooldown.until - now];
    },
  },
  parts: {
    cooldown: imagePart(
      record({ spell: ["spell", text], until: ["in", timeAhead] }),
      (object) => cooldowns.get(object),
      (object, saved) => cooldowns.set(object, saved),
    ),
  },
});

const mage = defineActor({
  type: "mage",
  cooldownMs: 1_000,
  state: () => ({}),
  handlers: { cast: (self, spell) => self.cool(spell), nothing() {} },
});

test("one call plugs in a feature, and what it keeps moves with its object", async () => {
  await using fleet = await startTestFleet({ actors: [mage] });
  const ref = fleet.actor(mage, "m");
  await ref.request("cast", "fire");
  await fleet.advance(400);
  await fleet.move(ref);
  expect(await ref.request("cast", "ice")).toEqual(["fire", 600]);
});

test("an SDK that does not know a part of an image passes it on", async () => {
  await using fleet = await startTestFleet({ actors: [mage] });
  const ref = fleet.actor(mage, "m");
  await ref.request("cast", "fire");
  const part = imageParts.get("cooldown");
  // The first move is written with the part and read without it.
  const write = part.write.bind(part);
  part.write = (...all) => (imageParts.delete("cooldown"), write(...all));
  await fleet.move(ref);
  part.write = write;
  await ref.request("nothing");
  await fleet.move(ref);
  imageParts.set("cooldown", part);
  await fleet.move(ref);
  expect(await ref.request("cast", "ice")).toEqual(["fire", 1_000]);
});

test("two features cannot claim one name", () => {
  expect(() => plugIn({ handlers: { $kick() {} } })).toThrow("two features have the name $kick");
  expect(() => plugIn({ self: { save() {} } })).toThrow("two features have the member save");
});
