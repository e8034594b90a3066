import { type DescMessage, fromBinary, type MessageShape, toBinary } from "@bufbuild/protobuf";
import type { Clock } from "../../common/clock.ts";
import type { Wire } from "../../common/wire.ts";

export interface Medium<Out extends DescMessage, In extends DescMessage> {
  readonly clock: Clock;
  readonly out: Out;
  readonly in: In;
  /** How long each batch takes. None ever overtakes another. */
  readonly delayMs?: () => number;
}

/**
 * A connection within one process. Batches go through their wire format, so that the two ends share nothing. `accept`
 * is the listening side, and without one the connection is refused.
 */
export function wirePair<Out extends DescMessage, In extends DescMessage>(
  medium: Medium<Out, In>,
  accept: ((dialler: Wire<MessageShape<In>>) => Wire<MessageShape<Out>>) | undefined,
  incoming: Wire<MessageShape<In>>,
): Wire<MessageShape<Out>> {
  const dialler: End<In> = { receiver: incoming, isClosed: false };
  const listener: End<Out> = { receiver: undefined, isClosed: false };
  const back = oneWay(medium, medium.in, listener, dialler);
  if (accept === undefined) back.close("connection refused");
  else listener.receiver = accept(back);
  return oneWay(medium, medium.out, dialler, listener);
}

interface End<Schema extends DescMessage> {
  receiver: Wire<MessageShape<Schema>> | undefined;
  isClosed: boolean;
}

function oneWay<Schema extends DescMessage>(
  { clock, delayMs }: Pick<Medium<Schema, Schema>, "clock" | "delayMs">,
  schema: Schema,
  from: { isClosed: boolean },
  to: End<Schema>,
): Wire<MessageShape<Schema>> {
  const underWay: (() => void)[] = [];
  const transmit = (deliver: () => void): void => {
    underWay.push(deliver);
    // Whichever timeout comes first delivers the oldest, which keeps the order.
    clock.after(delayMs?.() ?? 0, () => to.isClosed || underWay.shift()?.());
  };
  return {
    send(batch) {
      if (from.isClosed) return;
      const bytes = toBinary(schema, batch);
      transmit(() => to.receiver?.send(fromBinary(schema, bytes)));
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
