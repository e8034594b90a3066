import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type Push,
  type Report,
  ReportSchema,
  ToGatewaySchema,
} from "../../proto/gen/handover/session/v1/session_pb.ts";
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

  constructor(runtime: Runtime, gateway: string) {
    this.#runtime = runtime;
    this.gateway = gateway;
  }

  push(text: string, route: number, number: number): void {
    if (this.#push?.text === text) return void this.#push.targets.push(route, number);
    const value: Push = { $typeName: "handover.session.v1.Push", text, targets: [route, number] };
    this.#add({ $typeName: "handover.session.v1.Report", body: { case: "push", value } }, text.length);
    this.#push = value;
  }

  report(body: NonNullable<MessageInitShape<typeof ReportSchema>["body"]>, bytes: number = 0): void {
    this.#add(create(ReportSchema, { body }), bytes);
    this.#push = undefined;
  }

  flush(): void {
    const reports = this.#reports;
    if (reports.length === 0) return;
    this.discard();
    sendNotice(this.#runtime, this.gateway, ToGatewaySchema, { $typeName: "handover.session.v1.ToGateway", reports });
  }

  discard(): void {
    this.#reports = [];
    this.#bytes = 0;
    this.#push = undefined;
  }

  #add(report: Report, bytes: number): void {
    if (this.#bytes >= noticeBytes) this.flush();
    if (this.#reports.length === 0) this.#runtime.switchboard.flushSoon(this);
    this.#reports.push(report);
    this.#bytes += bytes + 32;
  }
}
