import { type Runtime, Session } from "node:inspector";

// Reflection shows no private field. A native one shows in its class's source. A compiler turns one into a WeakMap or a
// WeakSet beside the class, whose name a minifier then hides among the others that stand next to `this`.

const name = String.raw`[\p{ID_Start}$_][\p{ID_Continue}$]*`;
const nativeField = new RegExp(String.raw`[\p{ID_Continue}$)\]]\??\.(#${name})`, "u");
const besideThis = new RegExp(
  String.raw`(?<![.\p{ID_Continue}$])(${name})\.(?:get|set|add|has)\(\s*this\s*[,)]|\(\s*this\s*,\s*(${name})\s*[,)]|\(\s*(${name})\s*,\s*this\s*[,)]`,
  "gu",
);
const handOver = Symbol.for("handover.inspected");

/** Names something in which the class keeps state of its instances where the codec cannot see it. */
export function privateStateOf(inspected: object): string | undefined {
  const source = Function.prototype.toString.call(inspected);
  const field = nativeField.exec(source)?.[1];
  if (field !== undefined) return `its private member ${field}`;
  const names = new Set(Array.from(source.matchAll(besideThis), ([, ...found]) => found.join("")));
  const table = names.size === 0 ? undefined : weakTableAmong(names, inspected);
  return table && `the private members that it keeps in ${table}`;
}

/** Only the inspector can tell what a variable in a function's scope holds. It answers at once on its own thread. */
function weakTableAmong(names: ReadonlySet<string>, inspected: object): string | undefined {
  const session = new Session();
  const ask = <Answer>(method: string, parameters: object): Answer => {
    let answer: unknown;
    session.post(method, parameters, (_error, result) => (answer = result));
    return answer as Answer;
  };
  const propertiesOf = (objectId?: string): Runtime.GetPropertiesReturnType =>
    ask("Runtime.getProperties", { objectId, ownProperties: true });
  session.connect();
  Reflect.set(globalThis, handOver, inspected);
  try {
    const expression = `globalThis[Symbol.for("${handOver.description}")]`;
    const { objectId } = ask<Runtime.EvaluateReturnType>("Runtime.evaluate", { expression }).result;
    const scopes = propertiesOf(objectId).internalProperties?.find((each) => each.name === "[[Scopes]]")?.value;
    const variables = propertiesOf(scopes?.objectId)
      .result.filter(({ value }) => value?.objectId !== undefined && value.description !== "Global")
      .flatMap(({ value }) => propertiesOf(value?.objectId).result);
    return [...names].find((each) =>
      /^weak(map|set)$/.test(variables.find((variable) => variable.name === each)?.value?.subtype ?? ""),
    );
  } finally {
    Reflect.deleteProperty(globalThis, handOver);
    session.disconnect();
  }
}
