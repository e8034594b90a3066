import { hash } from "node:crypto";
import { firstInLine } from "../../common/standing.ts";
import { type HostInfo, HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { HostDirectory } from "./directory.ts";

export interface SharedService {
  readonly name: string;
  readonly providers: string[];
  readonly leader: string;
}

/** Every sidecar that has the same host table picks the same leaders, and a host that comes or goes changes few of them. */
export function sharedServices(hosts: readonly HostInfo[]): SharedService[] {
  const live = hosts.filter(({ state }) => state !== HostState.PREPARING && state !== HostState.STOPPED);
  const names = new Set(live.flatMap(({ offering }) => offering?.sharedServices ?? []));
  return Array.from(names, (name) => {
    const able = live.filter(({ offering }) => offering?.sharedServices.includes(name));
    const first = firstInLine(able, (info) => info);
    const { incarnation: leader } = (first.length > 0 ? first : able)
      .map(({ incarnation }) => ({ incarnation, lot: hash("sha1", `${name} ${incarnation}`) }))
      .reduce((best, each) => (each.lot < best.lot ? each : best));
    return { name, providers: able.map(({ incarnation }) => incarnation), leader };
  });
}

/** Tells the app who provides each shared service, whenever that changes. */
export class ProviderNews {
  private told: string | undefined;
  private readonly app: AppChannel;
  private readonly directory: HostDirectory;

  constructor(app: AppChannel, directory: HostDirectory) {
    this.app = app;
    this.directory = directory;
  }

  /** Call it once the app has been welcomed. */
  start(): void {
    this.told = "[]";
    this.review();
  }

  review(): void {
    if (this.told === undefined) return;
    const services = sharedServices(Array.from(this.directory.hosts.values(), ({ info }) => info));
    const news = JSON.stringify(services);
    if (news !== this.told) this.app.send({ case: "providers", value: { services } });
    this.told = news;
  }
}
