import { encode } from "../../proto/format/index.ts";
import { VerdictsFormat } from "../../proto/gen/handover/fleet/v1/fleet_format.ts";
import type { Verdicts } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { HostTable } from "../store/store.ts";
import { noVerdicts } from "./verdicts.ts";

interface VerdictBookNeeds {
  readonly session: StoreSession;
  /** Reads the host table, which the verdicts come with. */
  refresh(): Promise<void>;
}

/** This host's copy of the fleet's verdicts. */
export class VerdictBook {
  verdicts: Verdicts = noVerdicts;
  private version = 0;
  /** The store has lost changes that this copy has. */
  private isAhead = false;
  private readonly needs: VerdictBookNeeds;

  constructor(needs: VerdictBookNeeds) {
    this.needs = needs;
  }

  onRead({ version, bytes }: HostTable["verdicts"]): void {
    this.version = version;
    const stored = bytes === undefined ? (version === 0 ? noVerdicts : undefined) : VerdictsFormat.decode(bytes);
    if (stored === undefined) return;
    const wasAhead = this.isAhead;
    this.isAhead = stored.serial < this.verdicts.serial;
    if (!this.isAhead) this.verdicts = stored;
    else if (!wasAhead) void this.change((verdicts) => verdicts);
  }

  /** Resolves once the store has the change. `edit` runs again whenever another host has come first. */
  async change(edit: (verdicts: Verdicts) => Verdicts): Promise<void> {
    for (;;) {
      const { verdicts, version } = this;
      const edited = edit(verdicts);
      if (edited === verdicts && !this.isAhead) return;
      const bytes = encode(VerdictsFormat, { ...edited, serial: verdicts.serial + 1 });
      const isWritten = await this.needs.session.run((store, caller) => store.writeVerdicts(caller, version, bytes));
      await this.needs.refresh();
      if (isWritten) return;
    }
  }
}
