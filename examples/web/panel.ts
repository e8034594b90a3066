import type { ClientSession } from "handover/client";
import { colourOf } from "./colours.ts";
import { element, setText } from "./dom.ts";
import type { FleetView } from "./fleet-view.ts";
import { GapPlot } from "./gap-plot.ts";
import { HostMap } from "./host-map.ts";

const pollMs = 150;

interface FollowedRoom {
  readonly id: string;
  readonly left: Promise<unknown>;
  onUpdate(listener: () => void): unknown;
}

interface Followed {
  readonly id: string;
  readonly session: Pick<ClientSession, "connections">;
  /** Undefined until the demo has said where the room runs. */
  host?: string;
  moves: number;
}

/** The part beside each game: where its room runs, the fleet with its buttons, and the gaps between its ticks. */
export class SidePanel {
  readonly #host = element("strong", "room-host");
  readonly #version = element("span", "room-version");
  readonly #moves = element("b", "moves");
  readonly #gap = element("b", "gap");
  readonly #sockets = element("b", "sockets");
  readonly #roll = element("button", "primary", "Roll the fleet");
  readonly #kill = element("button", "danger", "Kill my host");
  readonly #news = element("p", "news");
  readonly #map = new HostMap();
  readonly #plot: GapPlot | undefined;
  /** Each host's version, by host id. Hosts that have gone are kept, for the plot. */
  readonly #versions = new Map<string, string>();
  #room: Followed | undefined;

  /** A game with no `tickMs` has no plot. */
  constructor(root: HTMLElement, tickMs?: number) {
    const figure = (value: HTMLElement, label: string): HTMLElement => element("div", "figure", value, label);
    const card = (title: string, aside: Node, ...body: Node[]): HTMLElement =>
      element("section", "card", element("header", "", element("h2", "", title), aside), ...body);
    const figures = element("div", "figures", this.#host, figure(this.#moves, "moves so far"));
    root.append(
      card("Your room runs on", this.#version, figures),
      card("The fleet", element("div", "actions", this.#kill, this.#roll), this.#map.root, this.#news),
    );
    if (tickMs !== undefined) {
      this.#plot = new GapPlot(tickMs, (host) => colourOf(this.#versions.get(host)));
      const note = element("small", "", `as this page sees them; a tick is due every ${Math.round(tickMs)} ms`);
      root.append(card("Tick gaps", note, element("div", "plot", this.#plot.canvas)));
      figures.append(figure(this.#gap, "gap at the move"));
    }
    figures.append(figure(this.#sockets, "sockets opened"));
    this.#roll.addEventListener("click", () => void fetch("/roll", { method: "POST" }));
    this.#kill.addEventListener("click", () => {
      void fetch(`/kill?host=${encodeURIComponent(this.#room?.host ?? "")}`, { method: "POST" });
    });
    this.#showRoom();
    void this.#poll();
  }

  /** Shows this room until the visitor has left it. */
  follow(session: Followed["session"], room: FollowedRoom): void {
    const followed: Followed = { id: room.id, session, moves: 0 };
    const change = (next: Followed | undefined): void => {
      this.#room = next;
      this.#plot?.restart();
      this.#showRoom();
    };
    change(followed);
    room.onUpdate(() => followed.host !== undefined && this.#plot?.add(followed.host));
    void room.left.then(() => this.#room === followed && change(undefined));
  }

  /** A game cannot tell that it has moved, so the panel asks the demo. */
  async #poll(): Promise<void> {
    try {
      const { hosts, version, activity, news } = (await (await fetch("/fleet")).json()) as FleetView;
      for (const host of hosts) this.#versions.set(host.id, host.version);
      const room = this.#room;
      const host = room && hosts.find(({ rooms }) => rooms.includes(room.id))?.id;
      if (room && host !== undefined && host !== room.host) {
        if (room.host !== undefined) room.moves++;
        room.host = host;
        this.#host.animate({ textShadow: ["0 0 24px currentColor", "0 0 0 transparent"] }, 1_500);
      }
      this.#map.show(hosts, room?.id);
      this.#roll.disabled = activity !== "none";
      setText(this.#roll, activity === "roll" ? `Rolling to ${version}…` : "Roll the fleet");
      setText(this.#news, news);
    } catch {
      this.#roll.disabled = true;
      setText(this.#news, "The demo does not answer.");
    }
    this.#showRoom();
    setTimeout(() => void this.#poll(), pollMs);
  }

  #showRoom(): void {
    const room = this.#room;
    const version = this.#versions.get(room?.host ?? "");
    const gapMs = this.#plot?.gapAtMoveMs;
    this.#kill.disabled = this.#roll.disabled || room?.host === undefined;
    setText(this.#host, room?.host ?? "no room");
    setText(this.#version, version === undefined ? "" : `version ${version}`);
    setText(this.#moves, String(room?.moves ?? "–"));
    setText(this.#gap, gapMs === undefined ? "–" : `${Math.round(gapMs)} ms`);
    setText(this.#sockets, String(room?.session.connections ?? "–"));
    for (const node of [this.#host, this.#version]) node.style.color = colourOf(version);
  }
}
