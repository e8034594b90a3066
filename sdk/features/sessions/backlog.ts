/** What keeping a frame costs besides its text. */
const overheadBytes = 32;
/** Within `limits.noticeBytes`, this leaves room for one more frame, other reports and three-byte characters. */
const replayBytes = 2 * 2 ** 20;

/** The frames of one stream that the client has not acknowledged. It is plain data, so that it goes into an image. */
export interface Backlog {
  /** The number of the latest frame. */
  sent: number;
  acknowledged: number;
  bytes: number;
  readonly numbers: number[];
  readonly texts: string[];
  /** The newest frame of each latest-wins event. */
  readonly newest: Map<string, [number: number, text: string]>;
}

export function newBacklog(): Backlog {
  return { sent: 0, acknowledged: 0, bytes: 0, numbers: [], texts: [], newest: new Map() };
}

/** Returns the frame's number. With `replaces`, the frame takes the place of the last one with that name. */
export function append(backlog: Backlog, text: string, replaces?: string): number {
  const number = ++backlog.sent;
  if (replaces === undefined) {
    backlog.numbers.push(number);
    backlog.texts.push(text);
    backlog.bytes += text.length + overheadBytes;
  } else {
    backlog.newest.set(replaces, [number, text]);
  }
  return number;
}

/** Gives a frame that has not been sent another text. */
export function rewrite(backlog: Backlog, number: number, text: string): void {
  for (const frame of backlog.newest.values()) if (frame[0] === number) frame[1] = text;
  const index = backlog.numbers.lastIndexOf(number);
  if (index < 0) return;
  backlog.bytes += text.length - backlog.texts[index]!.length;
  backlog.texts[index] = text;
}

export function acknowledge(backlog: Backlog, number: number): void {
  if (number <= backlog.acknowledged || number > backlog.sent) return;
  backlog.acknowledged = number;
  const count = countThrough(backlog, number);
  backlog.numbers.splice(0, count);
  for (const text of backlog.texts.splice(0, count)) backlog.bytes -= text.length + overheadBytes;
  for (const [name, frame] of backlog.newest) if (frame[0] <= number) backlog.newest.delete(name);
}

/** In the order in which they were made. They are `partial` if they are only the first of too many. */
export function framesAfter(
  backlog: Backlog,
  number: number,
  mostBytes: number = replayBytes,
): { numbers: number[]; texts: string[]; partial: boolean } {
  const skipped = countThrough(backlog, number);
  const numbers = backlog.numbers.slice(skipped);
  const texts = backlog.texts.slice(skipped);
  for (const [newest, text] of backlog.newest.values()) {
    if (newest <= number) continue;
    const index = numbers.findLastIndex((each) => each < newest) + 1;
    numbers.splice(index, 0, newest);
    texts.splice(index, 0, text);
  }
  let count = 0;
  for (let bytes = 0; count < texts.length && bytes < mostBytes; count++) bytes += texts[count]!.length + overheadBytes;
  return { numbers: numbers.slice(0, count), texts: texts.slice(0, count), partial: count < texts.length };
}

function countThrough({ numbers }: Backlog, number: number): number {
  const index = numbers.findIndex((each) => each > number);
  return index < 0 ? numbers.length : index;
}
