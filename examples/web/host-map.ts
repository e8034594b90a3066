import { colourOf } from "./colours.ts";
import { element, setText } from "./dom.ts";
import type { ShownHost } from "./fleet-view.ts";

const tilesPerRow = 9;

/** A card for each host and a tile for each room. Both keep their elements, so that CSS can fly them to a new place. */
export class HostMap {
  readonly root = element("div", "hosts");
  readonly #cards = new Map<string, HTMLElement>();
  readonly #tiles = new Map<string, HTMLElement>();
  /** A host that was killed leaves its column empty. */
  readonly #replicas = new Set<string>();

  show(hosts: readonly ShownHost[], ownRoom: string | undefined): void {
    for (const { replica } of hosts) this.#replicas.add(replica);
    const replicas = [...this.#replicas].sort();
    for (const host of hosts) {
      const colour = colourOf(host.version);
      // A replacement appears beneath the host that it replaces, and moves up once that has gone.
      const row = hosts.filter(({ replica }) => replica === host.replica).indexOf(host);
      const place = { column: replicas.indexOf(host.replica), row, colour };
      const card = this.#put(this.#cards, host.id, place, () =>
        element("div", "host", element("b", "", host.id), element("span", "")),
      );
      card.dataset["state"] = host.state;
      setText(card.querySelector("span")!, host.state);
      for (const [index, room] of host.rooms.entries()) {
        const within = { across: index % tilesPerRow, down: Math.floor(index / tilesPerRow), index };
        const tile = this.#put(this.#tiles, room, { ...place, ...within }, () => element("i", "room"));
        tile.title = room;
        tile.classList.toggle("own", room === ownRoom);
      }
    }
    keepOnly(
      this.#cards,
      hosts.map(({ id }) => id),
    );
    keepOnly(
      this.#tiles,
      hosts.flatMap(({ rooms }) => rooms),
    );
  }

  #put(known: Map<string, HTMLElement>, id: string, variables: object, make: () => HTMLElement): HTMLElement {
    const node = known.get(id) ?? this.root.appendChild(make());
    known.set(id, node);
    for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, String(value));
    return node;
  }
}

function keepOnly(known: Map<string, HTMLElement>, ids: readonly string[]): void {
  for (const [id, node] of known) {
    if (ids.includes(id)) continue;
    node.remove();
    known.delete(id);
  }
}
