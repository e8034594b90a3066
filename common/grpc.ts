import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { DescMessage, DescMethod, DescService, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import type { Socket } from "node:net";
import type { PeerCertificate } from "node:tls";
import { HandoverError } from "./error.ts";
import { fromStatus, toStatus } from "./grpc-status.ts";
import { limits } from "./limits.ts";

type Request<Method extends DescMethod> = MessageShape<Method["input"]>;
type Response<Method extends DescMethod> = MessageShape<Method["output"]>;
type RequestInit<Method extends DescMethod> = MessageInitShape<Method["input"]>;
type ResponseInit<Method extends DescMethod> = MessageInitShape<Method["output"]>;
type Methods<Service extends DescService> = Service["method"];

export interface CallContext {
  /** The caller's certificate, if it showed one and it was verified. */
  readonly peer: PeerCertificate | undefined;
}

type Handler<Method extends DescMethod> = Method["methodKind"] extends "unary"
  ? (request: Request<Method>, context: CallContext) => ResponseInit<Method> | Promise<ResponseInit<Method>>
  : (request: Request<Method>, emit: (response: ResponseInit<Method>) => void, context: CallContext) => Promise<void>;

/** One function for each RPC. What it throws reaches the caller as a `HandoverError`. */
export type GrpcHandlers<Service extends DescService> = {
  [Name in keyof Methods<Service>]: Handler<Methods<Service>[Name]>;
};

interface CallOptions {
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
}

type Caller<Method extends DescMethod> = Method["methodKind"] extends "unary"
  ? (request: RequestInit<Method>, options?: CallOptions) => Promise<Response<Method>>
  : (request: RequestInit<Method>, each: (response: Response<Method>) => void, options?: CallOptions) => Promise<void>;

/** One function for each RPC. Calls reject with a `HandoverError`: SidecarUnavailable when nothing answers. */
export type GrpcClient<Service extends DescService> = {
  [Name in keyof Methods<Service>]: Caller<Methods<Service>[Name]>;
} & {
  close(): void;
};

const commonOptions: grpc.ChannelOptions = {
  "grpc.enable_http_proxy": 0,
  "grpc.enable_channelz": 0,
  "grpc.enable_retries": 0,
  "grpc.service_config_disable_resolution": 1,
  // A shared connection would also share its reconnect backoff.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1_000,
  // Finds a half-open connection within 20 s.
  "grpc.keepalive_time_ms": 5_000,
  "grpc.keepalive_timeout_ms": 15_000,
};

/** For the admin service, whose exports and imports carry each unit in one message. */
export const unitSizedMessages: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": limits.appBatchBytes,
  // With HTTP/2's default, a tunnel to a cluster would carry 64 KiB for each round trip.
  "grpc-node.flow_control_window": limits.claimBytes,
};

/** How long a closing server waits for the other side. */
const lingerMs = 2_000;

export class GrpcServer {
  readonly #server: grpc.Server;
  #injector: grpc.ConnectionInjector | undefined;

  constructor(options: grpc.ChannelOptions = {}) {
    this.#server = new grpc.Server({ ...commonOptions, ...options });
  }

  /** `admit` runs before each call, and throws to refuse it. */
  add<Service extends DescService>(
    service: Service,
    handlers: GrpcHandlers<Service>,
    admit: (context: CallContext) => void = () => {},
  ): this {
    for (const method of service.methods) {
      const handler = (handlers as Record<string, unknown>)[method.localName];
      const enter = (call: ServerCall): CallContext => {
        const context = { peer: call.getAuthContext().sslPeerCertificate };
        admit(context);
        return context;
      };
      const { type, serve } = kindOf(method);
      const serveCall = serve(handler as never, enter) as grpc.UntypedHandleCall;
      this.#server.register(pathOf(method), serveCall, encoder(method.output), decoder(method.input), type);
    }
    return this;
  }

  /** Resolves with the port. Throws InvalidArgument when the address cannot be had. */
  listen(
    address: string,
    credentials: grpc.ServerCredentials = grpc.ServerCredentials.createInsecure(),
  ): Promise<number> {
    return new Promise<number>((resolve, reject) => {
      this.#server.bindAsync(address, credentials, (cause, bound) => {
        if (cause === null) resolve(bound);
        else reject(new HandoverError("InvalidArgument", `cannot listen on ${address}: ${cause.message}`, { cause }));
      });
    });
  }

  /** Serves a connection that another server has accepted. If it is a TLSSocket, calls know the caller's certificate. */
  accept(socket: Socket): void {
    this.#injector ??= this.#server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
    this.#injector.injectConnection(socket);
  }

  /** Gives running calls a moment to finish, and then cuts them off. */
  async close(): Promise<void> {
    await linger(new Promise((resolve) => this.#server.tryShutdown(resolve)));
    this.#server.forceShutdown();
  }
}

/** Connects on the first call. */
export function dialGrpc<Service extends DescService>(
  service: Service,
  address: string,
  credentials: grpc.ChannelCredentials = grpc.credentials.createInsecure(),
  options: grpc.ChannelOptions = {},
): GrpcClient<Service> {
  const client = new grpc.Client(address, credentials, { ...commonOptions, ...options });
  const channel: Channel = { client, address };
  const callers = service.methods.map((method) => [method.localName, kindOf(method).call(channel, method)]);
  return { ...Object.fromEntries(callers), close: () => client.close() } as GrpcClient<Service>;
}

interface Channel {
  readonly client: grpc.Client;
  readonly address: string;
}

type ServerCall = Pick<grpc.ServerUnaryCall<unknown, unknown>, "getAuthContext">;
type Enter = (call: ServerCall) => CallContext;

/** Both ends of one kind of RPC. The public types above put the message types back. */
interface Kind {
  readonly type: "unary" | "serverStream";
  readonly serve: (handler: never, enter: Enter) => unknown;
  readonly call: (channel: Channel, method: DescMethod) => unknown;
}

const unary: Kind = {
  type: "unary",
  serve:
    (handler: (request: unknown, context: CallContext) => unknown, enter: Enter) =>
    async (call: grpc.ServerUnaryCall<unknown, unknown>, respond: grpc.sendUnaryData<unknown>) => {
      try {
        respond(null, await handler(call.request, enter(call)));
      } catch (caught) {
        respond(toStatus(caught));
      }
    },
  call:
    ({ client, address }, method) =>
    (request: unknown, options: CallOptions = {}) =>
      new Promise((resolve, reject) => {
        const call = client.makeUnaryRequest(...route(method), request, deadline(options), (error, response) =>
          error === null ? resolve(response) : reject(fromStatus(error, address)),
        );
        cancelOnAbort(call, options);
      }),
};

const serverStreaming: Kind = {
  type: "serverStream",
  serve:
    (handler: (request: unknown, emit: (response: unknown) => void, context: CallContext) => unknown, enter: Enter) =>
    async (call: grpc.ServerWritableStream<unknown, unknown>) => {
      try {
        const emit = (response: unknown): void => {
          if (call.writable) call.write(response);
        };
        await handler(call.request, emit, enter(call));
        call.end();
      } catch (caught) {
        call.emit("error", toStatus(caught));
      }
    },
  call:
    ({ client, address }, method) =>
    async (request: unknown, each: (response: unknown) => void, options: CallOptions = {}) => {
      const call = client.makeServerStreamRequest(...route(method), request, deadline(options));
      cancelOnAbort(call, options);
      await new Promise((resolve, reject) => {
        call.on("data", (response) => {
          try {
            each(response);
          } catch (caught) {
            reject(caught);
            call.cancel();
          }
        });
        call.on("error", (error: grpc.ServiceError) => reject(fromStatus(error, address)));
        // An error is emitted before the end.
        call.on("end", resolve);
      });
    },
};

function kindOf(method: DescMethod): Kind {
  if (method.methodKind === "unary") return unary;
  if (method.methodKind === "server_streaming") return serverStreaming;
  throw new Error(`${method.name}: streams of requests are not supported`);
}

function linger(done: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timeout = setTimeout(resolve, lingerMs);
    void done.then(() => {
      clearTimeout(timeout);
      resolve();
    });
  });
}

function pathOf(method: DescMethod): string {
  return `/${method.parent.typeName}/${method.name}`;
}

function route(method: DescMethod): [string, (message: unknown) => Buffer, (bytes: Buffer) => unknown] {
  return [pathOf(method), encoder(method.input), decoder(method.output)];
}

function encoder(schema: DescMessage): (message: unknown) => Buffer {
  return (message) => {
    const bytes = toBinary(schema, create(schema, message as MessageInitShape<DescMessage>));
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  };
}

function decoder(schema: DescMessage): (bytes: Buffer) => unknown {
  return (bytes) => fromBinary(schema, bytes);
}

function deadline({ timeoutMs }: CallOptions): grpc.CallOptions {
  return timeoutMs === undefined ? {} : { deadline: Date.now() + timeoutMs };
}

function cancelOnAbort(call: grpc.ClientUnaryCall | grpc.ClientReadableStream<unknown>, { signal }: CallOptions): void {
  const cancel = (): void => call.cancel();
  if (signal?.aborted) return cancel();
  signal?.addEventListener("abort", cancel);
  call.on("status", () => signal?.removeEventListener("abort", cancel));
}
