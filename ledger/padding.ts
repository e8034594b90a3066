interface Item {
  id: number;
  kind: string;
  count: number;
}

interface Character {
  name: string;
  position: { x: number; y: number; z: number };
  health: number;
  alive: boolean;
  items: Item[];
}

/** State such as a game has, to give a move its real cost. */
export interface Padding {
  characters: Map<string, Character>;
  terrain?: Uint8Array;
}

const jsonBytesPerCharacter = 190;
// In a real game, state beyond this size is a map or a replay, and not more small objects.
const graphBytes = 2 ** 20;
const kinds = ["sword", "potion", "arrow", "shield", "scroll"];

/** The same arguments give the same padding. Its size is that of its objects as JSON, plus its terrain. */
export function paddingFor(key: string, bytes: number): Padding {
  let state = hash(key);
  const next = (below: number): number => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    return Math.floor(((state >>> 0) / 2 ** 32) * below);
  };
  const item = (): Item => ({ id: next(100_000), kind: kinds[next(kinds.length)]!, count: 1 + next(20) });
  const padding: Padding = { characters: new Map() };
  for (let i = 0; i < Math.ceil(Math.min(bytes, graphBytes) / jsonBytesPerCharacter); i++) {
    padding.characters.set(`c${i}`, {
      name: `player${next(10_000)}`,
      position: { x: next(4e6) / 1000, y: next(4e6) / 1000, z: next(1e4) / 100 },
      health: next(101),
      alive: next(10) > 0,
      items: [item(), item()],
    });
  }
  if (bytes > graphBytes) {
    const terrain = (padding.terrain = new Uint8Array(bytes - graphBytes));
    for (let i = 0; i < terrain.length; i++) terrain[i] = next(256);
  }
  return padding;
}

function hash(text: string): number {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = (Math.imul(sum, 31) + text.charCodeAt(i)) | 0;
  return sum;
}
