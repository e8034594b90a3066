import type { Clock } from "../../common/clock.ts";
import type { Conversation } from "../../common/frames.ts";
import type { Wire } from "../../common/wire.ts";
import { encode, type Format } from "../../proto/format/index.ts";

export interface Medium<Out, In> extends Conversation<Out, In> {
  readonly clock: Clock;
  /** How long each batch takes. None ever overtakes another. */
  readonly delayMs?: () => number;
}

/**
 * A connection within one process. Batches go through their wire format, so that the two ends share nothing. `accept`
 * is the listening side, and without one the connection is refused.
 */
export function wirePair<Out, In>(
  medium: Medium<Out, In>,
  accept: ((dialler: Wire<In>) => Wire<Out>) | undefined,
  incoming: Wire<In>,
): Wire<Out> {
  const dialler: End<In> = { receiver: incoming, isClosed: false };
  const listener: End<Out> = { receiver: undefined, isClosed: false };
  const back = oneWay(medium, medium.in, listener, dialler);
  if (accept === undefined) back.close("connection refused");
  else listener.receiver = accept(back);
  return oneWay(medium, medium.out, dialler, listener);
}

interface End<Batch> {
  receiver: Wire<Batch> | undefined;
  isClosed: boolean;
}

function oneWay<Batch>(
  { clock, delayMs }: Pick<Medium<Batch, Batch>, "clock" | "delayMs">,
  format: Format<Batch>,
  from: { isClosed: boolean },
  to: End<Batch>,
): Wire<Batch> {
  const underWay: (() => void)[] = [];
  const transmit = (deliver: () => void): void => {
    underWay.push(deliver);
    // Whichever timeout comes first delivers the oldest, which keeps the order.
    clock.after(delayMs?.() ?? 0, () => to.isClosed || underWay.shift()?.());
  };
  return {
    send(batch) {
      if (from.isClosed) return;
      const bytes = encode(format, batch);
      transmit(() => to.receiver?.send(format.decode(bytes)));
    },
    close(reason) {
      if (from.isClosed) return;
      from.isClosed = true;
      transmit(() => {
        to.isClosed = true;
        to.receiver?.close(reason);
      });
    },
  };
}
