import { byId } from "./dom.ts";

/** The field for the visitor's name. Enter takes the focus to `game`. Returns how to read the name. */
export function nameField(game: HTMLElement, onRename: (name: string) => void): () => string {
  const input = byId<HTMLInputElement>("name");
  input.placeholder = remembered("guest") ?? `Guest ${Math.floor(10 + Math.random() * 90)}`;
  input.value = remembered("name") ?? "";
  remember("guest", input.placeholder);
  const name = (): string => input.value.trim() || input.placeholder;
  input.addEventListener("input", () => {
    remember("name", input.value);
    onRename(name());
  });
  input.addEventListener("keyup", ({ key }) => key === "Enter" && game.focus());
  return name;
}

// What the tab keeps through a reload. A browser can block its storage, and the page then only forgets.

function remembered(name: string): string | undefined {
  try {
    return sessionStorage.getItem(name) ?? undefined;
  } catch {
    return undefined;
  }
}

function remember(name: string, text: string): void {
  try {
    sessionStorage.setItem(name, text);
  } catch {
    // The name is then lost at a reload.
  }
}
