// A plugin for `buf generate`. It writes a Format and a `create` function for each message, as code with one statement for each field. The
// library walks the schema for every message instead, which took a third of a sidecar's time.
import { type DescField, type DescMessage, type DescOneof, ScalarType } from "@bufbuild/protobuf";
import { FeatureSet_FieldPresence } from "@bufbuild/protobuf/wkt";
import { createEcmaScriptPlugin, type GeneratedFile, type Printable, runNodeJs } from "@bufbuild/protoplugin";

const varint = 0;
const fixed64 = 1;
const delimited = 2;

/** How one value is read, written and filled in. */
interface Kind {
  readonly wireType: number;
  readonly read: Printable;
  readonly write: (value: string) => Printable;
  readonly create: (value: string) => Printable;
  /** For a scalar: its default, and the test for any other value. */
  readonly zero?: Printable;
  readonly isSet?: (value: string) => string;
}

function scalarKind(file: GeneratedFile, scalar: ScalarType): Kind {
  const kind = (method: string, wireType: number, zero: string): Kind => ({
    wireType,
    zero,
    read: `input.${method}(${method === "string" ? "true" : ""})`,
    write: (value) => `out.${method}(${value});`,
    create: (value) => value,
    isSet: (value) => `${value} !== ${zero}`,
  });
  if (scalar === ScalarType.UINT32) return kind("uint32", varint, "0");
  if (scalar === ScalarType.BOOL) return kind("bool", varint, "false");
  if (scalar === ScalarType.DOUBLE) return kind("double", fixed64, "0");
  if (scalar === ScalarType.STRING) return kind("string", delimited, '""');
  if (scalar !== ScalarType.BYTES) throw new Error(`the generator has no code for ${ScalarType[scalar]}`);
  const bytes = kind("bytes", delimited, "");
  return { ...bytes, zero: helper(file, "noBytes"), isSet: (value) => `${value}.length > 0` };
}

function kindOf(file: GeneratedFile, field: DescField): Kind {
  const { message } = field;
  if (field.enum !== undefined) {
    return { ...scalarKind(file, ScalarType.UINT32), read: ["input.uint32() as ", file.importShape(field.enum)] };
  }
  if (message === undefined) return scalarKind(file, field.scalar as ScalarType);
  const named = (verb: string): Printable => {
    const name = `${verb}${nameOf(message)}`;
    return message.file === field.parent.file ? name : file.import(name, `./${message.file.name}_format.ts`);
  };
  return {
    wireType: delimited,
    read: [named("read"), "(input, ", helper(file, "endOf"), "(input))"],
    write: (value) => withLength([named("write"), `(out, ${value});`]),
    create: (value) => [named("create"), `(${value})`],
  };
}

const nameOf = ({ name, parent }: DescMessage): string => (parent ? `${nameOf(parent)}_${name}` : name);
const helper = (file: GeneratedFile, name: string): Printable => file.import(name, "./../format/index.ts");
const tagOf = (number: number, wireType: number): number => number * 8 + wireType;
const isExplicit = ({ presence }: DescField): boolean => presence !== FeatureSet_FieldPresence.IMPLICIT;

function withLength(body: Printable): Printable {
  return ["{ const from = out.length; ", body, " out.uint32(out.length - from); }"];
}

function tagged(number: number, kind: Kind, value: string): Printable {
  return [kind.write(value), ` out.uint32(${tagOf(number, kind.wireType)});`];
}

function printWrite(file: GeneratedFile, member: DescField | DescOneof): void {
  const value = `message.${member.localName}`;
  if (member.kind === "oneof") {
    file.print(`  switch (${value}.case) {`);
    for (const field of member.fields) {
      const write = tagged(field.number, kindOf(file, field), `${value}.value`);
      file.print(`    case "${field.localName}": `, write, " break;");
    }
    return file.print("  }");
  }
  const kind = kindOf(file, member);
  const close = ` out.uint32(${tagOf(member.number, delimited)}); }`;
  const eachItem = `for (let i = ${value}.length - 1; i >= 0; i--) `;
  if (member.fieldKind === "map") {
    const key = tagged(1, scalarKind(file, member.mapKey), member.mapKey === ScalarType.STRING ? "key" : "Number(key)");
    const entry = withLength([tagged(2, kind, "value"), " ", key]);
    file.print(`  for (const [key, value] of Object.entries(${value}).reverse()) { `, entry, close);
  } else if (member.fieldKind !== "list") {
    const isSet = isExplicit(member) ? `${value} !== undefined` : kind.isSet?.(value);
    file.print(`  if (${isSet}) { `, tagged(member.number, kind, value), " }");
  } else if (member.packed) {
    file.print(`  if (${value}.length > 0) { `, withLength([eachItem, kind.write(`${value}[i]!`)]), close);
  } else file.print(`  ${eachItem}{ `, tagged(member.number, kind, `${value}[i]!`), " }");
}

function printRead(file: GeneratedFile, field: DescField): void {
  const kind = kindOf(file, field);
  const target = `message.${(field.oneof ?? field).localName}`;
  const print = (wireType: number, ...body: Printable[]): void =>
    file.print(`      case ${tagOf(field.number, wireType)}: `, body, " break;");
  const within = (before: Printable, each: Printable, after: Printable): Printable => [
    ["{ const end = ", helper(file, "endOf"), "(input); ", before, "while (input.pos < end) ", each],
    [" ", helper(file, "checkEnd"), "(input, end); ", after, "}"],
  ];
  if (field.oneof) print(kind.wireType, `${target} = { case: "${field.localName}", value: `, kind.read, " };");
  else if (field.fieldKind === "list") {
    const push = [`${target}.push(`, kind.read, ");"];
    print(kind.wireType, push);
    if (kind.wireType !== delimited) print(delimited, within("", push, ""));
  } else if (field.fieldKind === "map") {
    const key = scalarKind(file, field.mapKey);
    const entry = within(
      ["let key = ", key.zero ?? "", ", value = ", kind.zero ?? kind.create("{}"), "; "],
      [
        [`{ const tag = input.uint32(); if (tag === ${tagOf(1, key.wireType)}) key = `, key.read],
        [`; else if (tag === ${tagOf(2, kind.wireType)}) value = `, kind.read],
        ["; else ", helper(file, "skipField"), "(input, tag); }"],
      ],
      // Assigning would take the key "__proto__" for the prototype.
      `Object.defineProperty(${target}, key, { value, enumerable: true, writable: true, configurable: true }); `,
    );
    print(delimited, entry);
  } else print(kind.wireType, `${target} = `, kind.read, ";");
}

function emptyOf(file: GeneratedFile, member: DescField | DescOneof): Printable {
  if (member.kind === "oneof") return "{ case: undefined }";
  if (member.fieldKind === "list") return "[]";
  if (member.fieldKind === "map") return "{}";
  return isExplicit(member) ? "undefined" : (kindOf(file, member).zero ?? "");
}

function createdOf(file: GeneratedFile, member: DescField | DescOneof): Printable {
  const value = `init.${member.localName}`;
  const empty = emptyOf(file, member);
  if (member.kind === "oneof") {
    const cases = member.fields.map((field) => [
      `\n      ${value}?.case === "${field.localName}" ? { case: "${field.localName}", value: `,
      [kindOf(file, field).create(`${value}.value`), " } :"],
    ]);
    return [cases, " ", empty];
  }
  if (member.message === undefined) return [`${value} ?? `, empty];
  const { create } = kindOf(file, member);
  if (member.fieldKind === "list") return [`${value}?.map((item) => `, create("item"), ") ?? []"];
  if (member.fieldKind !== "map") return [`${value} && `, create(value)];
  return [`Object.fromEntries(Object.entries(${value} ?? {}).map(([key, item]) => [key, `, create("item"), "]))"];
}

function printFormat(file: GeneratedFile, message: DescMessage): void {
  const name = nameOf(message);
  const shape = file.importShape(message);
  const initShape = file.import("MessageInitShape", "@bufbuild/protobuf", true);
  const init = [initShape, "<typeof ", file.importSchema(message, true), ">"];
  const reader = file.import("BinaryReader", "@bufbuild/protobuf/wire");
  const literal = (valueOf: typeof emptyOf): Printable => [
    `{\n    $typeName: "${message.typeName}",`,
    message.members.map((member) => [`\n    ${member.localName}: `, valueOf(file, member), ","]),
    "\n  }",
  ];

  file.print(file.export("function", `create${name}`), "(init: ", init, "): ", shape, " {");
  file.print("  if (init.$typeName !== undefined) return init;");
  file.print("  return ", literal(createdOf), ";\n}\n");

  const writer = file.import("Writer", "./../format/index.ts", true);
  file.print(file.export("function", `write${name}`), "(out: ", writer, ", message: ", shape, "): void {");
  const numberOf = (member: DescField | DescOneof): number =>
    (member.kind === "field" ? member : member.fields[0]!).number;
  for (const member of message.members.toSorted((a, b) => numberOf(b) - numberOf(a))) printWrite(file, member);
  file.print("}\n");

  file.print(file.export("function", `read${name}`), "(input: ", reader, ", end: number): ", shape, " {");
  file.print("  const message: ", shape, " = ", literal(emptyOf), ";");
  file.print("  while (input.pos < end) {\n    const tag = input.uint32();\n    switch (tag) {");
  for (const field of message.fields) printRead(file, field);
  file.print("      default: ", helper(file, "skipField"), "(input, tag);\n    }\n  }");
  file.print("  ", helper(file, "checkEnd"), "(input, end);\n  return message;\n}\n");

  const format = file.import("Format", "./../format/index.ts", true);
  file.print(file.export("const", `${name}Format`), ": ", format, "<", shape, "> = {");
  file.print(`  write: write${name},`);
  // Cutting fields from a plain array is cheaper than cutting them from a Buffer.
  const plain = "new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length)";
  file.print(`  decode: (bytes) => read${name}(new `, reader, `(${plain}), bytes.length),\n};\n`);
}

runNodeJs(
  createEcmaScriptPlugin({
    name: "proto/format/generator.ts",
    version: "v1",
    generateTs(schema) {
      for (const source of schema.files) {
        const file = schema.generateFile(`${source.name}_format.ts`);
        file.preamble(source);
        for (const type of schema.typesInFile(source)) if (type.kind === "message") printFormat(file, type);
      }
    },
  }),
);
