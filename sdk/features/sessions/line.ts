import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  createPush,
  createReport,
  createToGateway,
  ToGatewayFormat,
} from "../../../proto/gen/handover/session/v1/session_format.ts";
import type { Push, Report, ReportSchema } from "../../../proto/gen/handover/session/v1/session_pb.ts";
import { sendNotice } from "../../link/notices.ts";
import type { Uplink } from "../../link/uplink.ts";

export type ReportBody = NonNullable<MessageInitShape<typeof ReportSchema>["body"]>;

const noticeBytes = 2 ** 20;

/** This host's dealings with one gateway. What gathers during a turn of the event loop goes as one notice. */
export class GatewayLine<Stream> {
  readonly gateway: string;
  /** By route. */
  readonly outlets: Map<number, Stream> = new Map();
  readonly #uplink: Uplink;
  readonly #flushSoon: () => void;
  #reports: Report[] = [];
  #bytes = 0;
  /** The last report, if it is a Push. The next streams that get the same text join it. */
  #push: Push | undefined;
  #text = "";

  constructor(uplink: Uplink, gateway: string, flushSoon: () => void) {
    this.#uplink = uplink;
    this.#flushSoon = flushSoon;
    this.gateway = gateway;
  }

  push(text: string, route: number, number: number, ordinary: boolean): void {
    if (this.#push !== undefined && this.#text === text) return void this.#push.targets.push(route, number);
    const value = createPush({ text: Buffer.from(text), targets: [route, number], ordinary });
    this.report({ case: "push", value }, text.length);
    this.#push = value;
    this.#text = text;
  }

  report(body: ReportBody, bytes: number = 0): void {
    if (this.#bytes >= noticeBytes) this.flush();
    if (this.#reports.length === 0) this.#flushSoon();
    this.#reports.push(createReport({ body }));
    this.#bytes += bytes + 32;
    this.#push = undefined;
  }

  flush(): void {
    const reports = this.#reports;
    if (reports.length === 0) return;
    this.discard();
    sendNotice(this.#uplink, this.gateway, ToGatewayFormat, createToGateway({ reports }));
  }

  discard(): void {
    this.#reports = [];
    this.#bytes = 0;
    this.#push = undefined;
  }
}

/** An app's lines to the gateways. */
export class GatewayLines<Stream> {
  readonly #uplink: Uplink;
  readonly #lines = new Map<string, GatewayLine<Stream>>();
  #due: GatewayLine<Stream>[] = [];

  constructor(uplink: Uplink) {
    this.#uplink = uplink;
  }

  to(gateway: string): GatewayLine<Stream> {
    const known = this.#lines.get(gateway);
    if (known !== undefined) return known;
    const line: GatewayLine<Stream> = new GatewayLine(this.#uplink, gateway, () => {
      if (this.#due.push(line) === 1) this.#uplink.clock.defer(this.#flush);
    });
    this.#lines.set(gateway, line);
    return line;
  }

  /** Returns the streams that were on the line. */
  remove(gateway: string): Stream[] {
    const streams = [...(this.#lines.get(gateway)?.outlets.values() ?? [])];
    this.#lines.delete(gateway);
    return streams;
  }

  discardAll(): void {
    for (const line of this.#due) line.discard();
    this.#lines.clear();
  }

  readonly #flush = (): void => {
    const due = this.#due;
    this.#due = [];
    for (const line of due) line.flush();
    this.#uplink.link.flush();
  };
}
