import { limits } from "../../common/limits.ts";
import type { Focus } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { Inspected } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { AppWatch } from "../app-watch.ts";
import type { Scheduler } from "../scheduler.ts";

type Answer = { readonly insides: Uint8Array } | { readonly whyNoInsides: string };

interface InspectionsNeeds {
  readonly scheduler: Scheduler;
  readonly app: AppChannel;
  readonly appWatch: AppWatch;
  /** The app's SDK knows the frame. */
  readonly isUnderstood: boolean;
}

/** An app answers without waiting for a turn, so one that takes this long is not running its event loop. */
const answerMs = 2_000;

/** Asks the app what is inside its objects, and passes the answers on unread. */
export class Inspections {
  /** A question stays here after its asker has given up, which bounds the frames that wait for a blocked app. */
  private readonly unanswered = new Map<number, (answer: Answer) => void>();
  private lastId = 0;
  private readonly needs: InspectionsNeeds;

  constructor(needs: InspectionsNeeds) {
    this.needs = needs;
  }

  async ask(slot: number, focus: Focus): Promise<Answer> {
    const { scheduler, app, appWatch, isUnderstood } = this.needs;
    if (!isUnderstood) return { whyNoInsides: "its app has the 0.1.0 SDK, which cannot be asked" };
    if (this.unanswered.size >= limits.inspectionsAtOnce)
      return { whyNoInsides: `its app has yet to answer ${this.unanswered.size} earlier inspections` };
    const id = ++this.lastId;
    app.send({ case: "inspect", value: { id, slot, focus } });
    return new Promise((resolve) => {
      const cancel = scheduler.after(answerMs, () => {
        const seconds = Math.round(Math.max(answerMs, appWatch.silentMs) / 1_000);
        const cause = "its event loop is blocked, or it stands at a breakpoint";
        resolve({ whyNoInsides: `its app has not answered for ${seconds} s: ${cause}` });
      });
      this.unanswered.set(id, (answer) => {
        cancel();
        resolve(answer);
      });
    });
  }

  onInspected({ id, insides, failure }: Inspected): void {
    this.unanswered.get(id)?.(failure === undefined ? { insides } : { whyNoInsides: failure.message });
    this.unanswered.delete(id);
  }
}
