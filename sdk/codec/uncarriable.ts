import { HandoverError, messageOf } from "../../common/error.ts";

const shownSteps = 24;

/** Thrown at a value that cannot be carried. Each container adds its step as the stack unwinds, so success pays nothing. */
export class Uncarriable extends Error {
  private readonly stepsOutward: string[] = [];

  /** Anything else comes of reading the value, such as a revoked Proxy or a Map in name only. */
  static from(caught: unknown): Uncarriable {
    return caught instanceof Uncarriable ? caught : new Uncarriable(`cannot be read: ${messageOf(caught)}`);
  }

  static under(step: string, caught: unknown): Uncarriable {
    const uncarriable = Uncarriable.from(caught);
    uncarriable.stepsOutward.push(step);
    return uncarriable;
  }

  toError(rootName: string): HandoverError {
    const steps = this.stepsOutward.toReversed();
    if (steps.length > shownSteps) steps.splice(shownSteps / 2, steps.length - shownSteps, "…");
    return new HandoverError("NotSerializable", `${rootName}${steps.join("")} ${this.message}`);
  }
}

export function cannotCarry(what: string): Uncarriable {
  return new Uncarriable(`is ${what}, which cannot be carried`);
}

export function propertyStep(key: string | symbol): string {
  if (typeof key === "symbol") return `[Symbol(${quote(key.description ?? "")})]`;
  return /^[A-Za-z_$][\w$]{0,63}$/.test(key) ? `.${key}` : `[${quote(key)}]`;
}

export function mapValueStep(key: unknown, position: number): string {
  if (typeof key === "string") return `.get(${quote(key)})`;
  return typeof key === "number" ? `.get(${key})` : `.values()[${position}]`;
}

export function unknownClass(prototype: object): Uncarriable {
  const owner: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  if (typeof owner !== "function") return cannotCarry("an object with a prototype of its own");
  return new Uncarriable(`is an instance of ${owner.name || "a nameless class"}, which is not a registered class`);
}

export function quote(text: string): string {
  return JSON.stringify(text.length > 64 ? `${text.slice(0, 64)}…` : text);
}
