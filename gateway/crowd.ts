/** Members, grouped by the site that they come from. Finding the largest group takes no search, however many there are. */
export class Crowd<Member> {
  readonly #sites = new Map<Member, string>();
  readonly #groups = new Map<string, Set<Member>>();
  /** The groups of each size, from 1 up. The last entry is never empty. */
  readonly #bySize: Set<Set<Member>>[] = [];

  get size(): number {
    return this.#sites.size;
  }

  get largestGroupSize(): number {
    return this.#bySize.length;
  }

  /** The earliest member of the largest group. */
  get firstToGo(): Member | undefined {
    const [group = []] = this.#bySize.at(-1) ?? [];
    const [member] = group;
    return member;
  }

  has(member: Member): boolean {
    return this.#sites.has(member);
  }

  countAt(site: string): number {
    return this.#groups.get(site)?.size ?? 0;
  }

  /** A member that is here already moves to `site`. */
  add(member: Member, site: string): void {
    this.delete(member);
    const group = this.#groups.get(site) ?? new Set();
    this.#sites.set(member, site);
    this.#groups.set(site, group);
    this.#bySize[group.size - 1]?.delete(group);
    (this.#bySize[group.size] ??= new Set()).add(group.add(member));
  }

  delete(member: Member): void {
    const site = this.#sites.get(member);
    if (site === undefined) return;
    const group = this.#groups.get(site)!;
    this.#sites.delete(member);
    group.delete(member);
    this.#bySize[group.size]!.delete(group);
    if (group.size === 0) this.#groups.delete(site);
    else this.#bySize[group.size - 1]!.add(group);
    if (this.#bySize.at(-1)?.size === 0) this.#bySize.pop();
  }
}
