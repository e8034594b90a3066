/**
 * One end of an ordered two-way connection, as the other end sees it. A transport delivers later, never within the
 * call, and loses only a tail. After either end closes, both ignore whatever comes, and a second close does nothing.
 */
export interface Wire<Batch> {
  /** Part of what was sent is still in this process, and leaves it only as the event loop turns. */
  readonly isBackedUp?: boolean;
  send(batch: Batch): void;
  close(reason: string): void;
}

/** Opens a connection: takes the end that receives, and returns the end to send to. Failure arrives as `close`. */
export type Connect<Out, In> = (incoming: Wire<In>) => Wire<Out>;

/** The number in an app's Hello. From 2 on, the app relies on its sidecar to send `$left` to a PerActor Spot. */
export const appProtocol = 2;
/** The lowest number that a sidecar accepts in a Hello. */
export const oldestAppProtocol = 1;

/**
 * A batch between app and sidecar goes as soon as it has this many frames. Otherwise all the calls in flight travel as
 * one, and the processes along their way take turns instead of working at the same time.
 */
export const batchFrames = 64;
