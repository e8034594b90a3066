import { fileURLToPath } from "node:url";

/** A cluster with three nodes for pods. */
export interface Driver {
  /** The chart values that name this cluster's images. */
  readonly values: { readonly image: Image; readonly redis: { readonly image: Partial<Image> } };
  /** Fails, and changes nothing, if the cluster is already up. */
  up(): Promise<void>;
  /** Builds the Dockerfile in `folder`, and gives the image to the nodes. By default, the checkout as `productImage`. */
  loadImage(name?: string, folder?: string): Promise<void>;
  /** Gives the nodes `productImage` under a second name. */
  tagImage(name: string): Promise<void>;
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
