type Emit = (...rest: unknown[]) => boolean;

/**
 * Comes between an event of the process and its listeners, since a listener cannot keep an event from the others.
 * `handle` gets the event's arguments, and `emit` to pass them on, which is also returned.
 */
export function intercept(event: string, handle: (emit: Emit, ...rest: unknown[]) => boolean): Emit {
  const emitter: NodeJS.EventEmitter = process;
  const emit = emitter.emit.bind(emitter);
  const passOn: Emit = (...rest) => emit(event, ...rest);
  emitter.emit = (name: string | symbol, ...rest: unknown[]): boolean =>
    name === event ? handle(passOn, ...rest) : emit(name, ...rest);
  return passOn;
}
