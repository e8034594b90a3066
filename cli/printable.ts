/** Control characters, which a terminal obeys, and the invisible ones that hide or reorder text. */
const unprintable = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Escapes `text` into one line that hides nothing. The escapes are JSON's, so JSON stays JSON. */
export function printable(text: string): string {
  return text.replace(unprintable, (character) =>
    character
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
}
