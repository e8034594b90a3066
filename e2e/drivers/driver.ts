import { fileURLToPath } from "node:url";

/** A cluster with two nodes for pods. */
export interface Driver {
  /** The chart values that name this cluster's images. */
  readonly values: { readonly image: Image; readonly redis: { readonly image: Partial<Image> } };
  /** Fails, and changes nothing, if the cluster is already up. */
  up(): Promise<void>;
  /** Builds the checkout into the image `productImage`, and gives it to the nodes. */
  loadImage(): Promise<void>;
  /** Runs kubectl or helm against the cluster. They can read only files that every user can. */
  run(argv: readonly string[], input?: string, signal?: AbortSignal): Promise<string>;
  down(): Promise<void>;
}

interface Image {
  readonly repository: string;
  readonly tag: string;
  readonly pullPolicy: string;
}

export const checkout = fileURLToPath(new URL("../..", import.meta.url));
export const image: Image = { repository: "handover", tag: "e2e", pullPolicy: "Never" };
export const productImage = `${image.repository}:${image.tag}`;
