import { colourOf } from "./colours.ts";
import { element, setText } from "./dom.ts";
import type { FleetView } from "./fleet-view.ts";
import { GapPlot } from "./gap-plot.ts";
import { HostMap } from "./host-map.ts";

const pollMs = 150;

/** The part beside each game: where its room runs, the fleet with its buttons, and the tick gaps. */
export class SidePanel {
  readonly #host = element("strong", "room-host", "no host yet");
  readonly #version = element("span", "room-version");
  readonly #moves = element("b", "moves", "0");
  readonly #gap = element("b", "", "–");
  readonly #sockets = element("b", "sockets", "0");
  readonly #roll = element("button", "primary", "Roll the fleet");
  readonly #kill = element("button", "danger", "Kill my host");
  readonly #news = element("p", "news");
  readonly #map = new HostMap();
  readonly #plot: GapPlot;
  /** Each host's version, by host id. Hosts that have gone are kept, for the plot. */
  readonly #versions = new Map<string, string>();
  #room: { id: string; host: string } | undefined;

  constructor(root: HTMLElement, tickMs: number) {
    this.#plot = new GapPlot(tickMs, (host) => colourOf(this.#versions.get(host)));
    const figure = (value: HTMLElement, label: string): HTMLElement => element("div", "figure", value, label);
    const card = (title: string, aside: Node, ...body: Node[]): HTMLElement =>
      element("section", "card", element("header", "", element("h2", "", title), aside), ...body);
    const figures = [
      figure(this.#moves, "moves so far"),
      figure(this.#gap, "gap at the move"),
      figure(this.#sockets, "sockets opened"),
    ];
    root.append(
      card("Your room runs on", this.#version, element("div", "figures", this.#host, ...figures)),
      card("The fleet", element("div", "actions", this.#kill, this.#roll), this.#map.root, this.#news),
      card(
        "Tick gaps",
        element("small", "", `as this page sees them; a tick is due every ${Math.round(tickMs)} ms`),
        element("div", "plot", this.#plot.canvas),
      ),
    );
    this.#roll.addEventListener("click", () => void fetch("/roll", { method: "POST" }));
    this.#kill.addEventListener("click", () => {
      void fetch(`/kill?host=${encodeURIComponent(this.#room?.host ?? "")}`, { method: "POST" });
    });
    void this.#poll();
  }

  /** Call it for each tick that arrives. */
  onTick(id: string, host: string, sockets: number): void {
    const previous = this.#room;
    this.#room = { id, host };
    if (previous?.id !== id) this.#plot.restart();
    const gapMs = this.#plot.add(host);
    if (previous?.id === id && previous.host !== host) {
      setText(this.#moves, String(Number(this.#moves.textContent) + 1));
      setText(this.#gap, `${Math.round(gapMs)} ms`);
      this.#host.animate({ textShadow: ["0 0 24px currentColor", "0 0 0 transparent"] }, 1_500);
    }
    const version = this.#versions.get(host);
    setText(this.#host, host);
    setText(this.#version, version === undefined ? "" : `version ${version}`);
    setText(this.#sockets, String(sockets));
    for (const node of [this.#host, this.#version]) node.style.color = colourOf(version);
  }

  async #poll(): Promise<void> {
    try {
      const { hosts, version, activity, news } = (await (await fetch("/fleet")).json()) as FleetView;
      for (const host of hosts) this.#versions.set(host.id, host.version);
      this.#map.show(hosts, this.#room?.id);
      this.#roll.disabled = activity !== "none";
      this.#kill.disabled = activity !== "none" || this.#room === undefined;
      setText(this.#roll, activity === "roll" ? `Rolling to ${version}…` : "Roll the fleet");
      setText(this.#news, news);
    } catch {
      this.#roll.disabled = this.#kill.disabled = true;
      setText(this.#news, "The demo does not answer.");
    }
    setTimeout(() => void this.#poll(), pollMs);
  }
}
