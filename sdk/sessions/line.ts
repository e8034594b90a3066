import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  createPush,
  createReport,
  createToGateway,
  ToGatewayFormat,
} from "../../proto/gen/handover/session/v1/session_format.ts";
import type { Push, Report, ReportSchema } from "../../proto/gen/handover/session/v1/session_pb.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { sendNotice } from "./notices.ts";
import type { Outlet } from "./outlet.ts";

const noticeBytes = 2 ** 20;

/** This host's dealings with one gateway. What gathers during a turn of the event loop goes as one notice. */
export class Line {
  readonly gateway: string;
  readonly outlets = new Map<number, Outlet>();
  readonly #runtime: Runtime;
  #reports: Report[] = [];
  #bytes = 0;
  /** The last report, if it is a Push. The next streams that get the same text join it. */
  #push: Push | undefined;
  #text = "";

  constructor(runtime: Runtime, gateway: string) {
    this.#runtime = runtime;
    this.gateway = gateway;
  }

  push(text: string, route: number, number: number): void {
    if (this.#push !== undefined && this.#text === text) return void this.#push.targets.push(route, number);
    const value = createPush({ text: Buffer.from(text), targets: [route, number] });
    this.report({ case: "push", value }, text.length);
    this.#push = value;
    this.#text = text;
  }

  report(body: NonNullable<MessageInitShape<typeof ReportSchema>["body"]>, bytes: number = 0): void {
    if (this.#bytes >= noticeBytes) this.flush();
    if (this.#reports.length === 0) this.#runtime.switchboard.flushSoon(this);
    this.#reports.push(createReport({ body }));
    this.#bytes += bytes + 32;
    this.#push = undefined;
  }

  flush(): void {
    const reports = this.#reports;
    if (reports.length === 0) return;
    this.discard();
    sendNotice(this.#runtime, this.gateway, ToGatewayFormat, createToGateway({ reports }));
  }

  discard(): void {
    this.#reports = [];
    this.#bytes = 0;
    this.#push = undefined;
  }
}
