import type { Contender, Figure, Spread } from "../results.ts";
import { contenderNames } from "../results.ts";
import { amount } from "./tables.ts";

export interface Panel extends Figure {
  readonly bars: readonly (Spread & { readonly contender: Contender })[];
}

const width = 680;
const barsLeft = 120;
const barsWidth = 450;
const rowHeight = 24;
const colours: Partial<Record<Contender, string>> = { handover: "#1f6feb", bare: "#d0d7de" };

function text(x: number, y: number, words: string, attributes: string = ""): string {
  const escaped = words.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<text x="${x.toFixed(1)}" y="${y}" ${attributes}>${escaped}</text>`;
}

/** Bars from zero to each median, with a line from the least to the most of the repeats. */
export function plot(panels: readonly Panel[]): string {
  const marks: string[] = [];
  let y = 0;
  for (const { name, unit, bars } of panels) {
    marks.push(text(12, (y += rowHeight + 4), name, 'font-weight="bold"'));
    const longest = Math.max(...bars.map(({ most }) => most)) || 1;
    const length = (value: number): number => Math.round((barsWidth * value) / longest);
    for (const { contender, median, least, most } of bars) {
      y += rowHeight;
      marks.push(
        text(barsLeft - 8, y, contenderNames[contender], 'text-anchor="end"'),
        `<rect x="${barsLeft}" y="${y - 13}" width="${length(median)}" height="17" fill="${colours[contender] ?? "#8c959f"}"/>`,
        `<path d="M${barsLeft + length(least)} ${y - 4.5}H${barsLeft + length(most)}" stroke="#1f2328"/>`,
        text(barsLeft + length(most) + 8, y, amount(median, unit)),
      );
    }
  }
  const size = `width="${width}" height="${y + 18}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="#1f2328">`,
    `<rect ${size} fill="#fff"/>`,
    ...marks,
    "</svg>\n",
  ].join("\n");
}
