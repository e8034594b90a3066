import { defineActor, defineSpot, type HandoverError, type Undelivered } from "../../sdk/index.ts";
import { actors, type Errand } from "../errand.ts";
import { Traced, type TracedSelf } from "../parts/traced.ts";
import type { GameKind } from "./game.ts";

type Trader = TracedSelf<{ gold: number }>;

const firstGold = 1_000;

/** Promise 7: traders pass gold with `gold -= n; send(other, n)`, and take back what cannot be delivered. */
export const bank: GameKind = {
  share: 0.15,
  reaches: ["trades", "refunds", "totals checked after a crash"],
  setUp({ dice, oracle, profile }) {
    const traders = actors("trader", dice.integer(2, 4));
    const trade = (self: Trader): void => {
      const amount = dice.integer(1, 50);
      // Nobody ever creates the vault.
      const payee = dice.chance(0.15) ? self.spot("vault", "0") : self.actor("trader", dice.pick(traders)!.id);
      self.state.gold -= amount;
      // Only the send of a periodic object is given up at its deadline.
      void payee.send("deposit", amount, { timeoutMs: profile.periodic || dice.chance(0.5) ? 90_000 : 20 });
      oracle.count("trades");
    };
    const refund = (self: Trader, { to, payload }: Undelivered): void => {
      oracle.count("refunds");
      self.state.gold += payload as number;
      if (to.type !== "vault" && !profile.periodic && !oracle.isLossy)
        oracle.fail(2, `a deposit with trader/${to.id} was given up`);
    };

    return {
      objects: traders,
      serve(program) {
        const traced = new Traced(program, "trader", () => ({ gold: firstGold }));
        const trader = defineActor({
          ...traced.options,
          type: "trader",
          handlers: {
            run: (self, errand: Errand) => traced.run(self, errand, () => trade(self)),
            audit: (self) => traced.audit(self),
            balance: (self) => self.state.gold,
            deposit(self, amount: number) {
              traced.turn(self);
              self.state.gold += amount;
            },
          },
          onUndelivered(self, undelivered) {
            traced.options.onUndelivered(self, undelivered);
            if (undelivered.handler === "deposit") refund(self, undelivered);
          },
        });
        return { actors: [trader], spots: [defineSpot({ type: "vault", state: () => 0, handlers: { deposit() {} } })] };
      },
      async audit(fleet) {
        if (!oracle.isDurable) return undefined;
        const asked = Promise.all(traders.map(({ id }) => fleet.actor("trader", id).request("balance")));
        const balances = await asked.catch((error: HandoverError) => error);
        if (!Array.isArray(balances)) return balances.message;
        const total = (balances as number[]).reduce((sum, gold) => sum + gold);
        if (total !== firstGold * traders.length) return `${firstGold * traders.length} gold has become ${total}`;
        if (oracle.mayHaveCrashed) oracle.count("totals checked after a crash");
        return undefined;
      },
    };
  },
};
