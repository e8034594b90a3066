import { encode } from "../../proto/format/index.ts";
import type { Letters } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { CallFormat } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import { batchItems } from "../batcher.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Letter } from "../store/store.ts";

interface LetterWriterNeeds {
  readonly incarnationId: string;
  readonly app: AppChannel;
  readonly session: StoreSession;
}

/** One sender's ids sort in the order of its sends. */
function idOf({ sender, sequence }: Call): string {
  return `${sender}#${String(sequence).padStart(16, "0")}`;
}

export function letterOf(call: Call): Letter {
  return { id: idOf(call), bytes: encode(CallFormat, call) };
}

/** Writes the app's letters, one store call at a time, so that no drop passes the write of its letter. */
export class LetterWriter {
  private last: Promise<void> = Promise.resolve();
  private readonly needs: LetterWriterNeeds;

  constructor(needs: LetterWriterNeeds) {
    this.needs = needs;
  }

  onLetters({ id, kept, dropped }: Letters): void {
    const { incarnationId, app, session } = this.needs;
    void this.inTurn(async () => {
      while (kept.length + dropped.length > 0) {
        const [letters, ids] = [kept.splice(0, batchItems).map(letterOf), dropped.splice(0, batchItems).map(idOf)];
        await session.run((store, caller) => store.writeLetters(caller, incarnationId, letters, ids));
      }
      app.send({ case: "saved", value: { id } });
    });
  }

  /** Runs `write` after the earlier writes of letters, and before the later ones. */
  inTurn(write: () => Promise<void>): Promise<void> {
    return (this.last = this.last.then(write));
  }
}
