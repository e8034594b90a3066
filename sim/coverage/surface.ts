import { join, relative } from "node:path";
import * as ts from "typescript/ast";
import { API, type Checker, type Program, type Symbol, SymbolFlags, type Type } from "typescript/sync";

/** A place in the simulation's source. A member counts as exercised once one of its places has run. */
export interface Place {
  readonly file: string;
  readonly offset: number;
}

const root = join(import.meta.dirname, "../..");
const entryPoints = ["sdk/index.ts", "sdk/client/index.ts"];

/** Asks the compiler for every member of the public SDK, by name, and for the places where the simulation uses it. */
export function findUses(): Map<string, Place[]> {
  const api = new API({ cwd: root });
  try {
    const config = join(root, "tsconfig.json");
    const { program, checker } = api.createSnapshot({ openProjects: [config] }).getConfiguredProject(config)!;
    const names = publicMembers(program, checker);
    const uses = new Map(Array.from(names.values(), (name): [string, Place[]] => [name, []]));
    const words = new Set(Array.from(uses.keys(), (name) => name.split(/[. ]/).at(-1)));
    for (const file of program.getSourceFileNames().filter((name) => name.startsWith(join(root, "sim/")))) {
      walk(program.getSourceFile(file)!, (node) => {
        if (!ts.isIdentifier(node) || !words.has(node.text)) return true;
        const offset = offsetThatRuns(node);
        if (offset === undefined) return true;
        for (const symbol of meaningsOf(node, checker))
          for (const declaration of symbol.declarations)
            uses.get(names.get(declaration.resolve()!) ?? "")?.push({ file, offset });
        return true;
      });
    }
    return uses;
  } finally {
    api.close();
  }
}

/** `visit` returns whether to go on into the node. */
function walk(node: ts.Node, visit: (node: ts.Node) => boolean): void {
  if (visit(node)) node.forEachChild((child) => walk(child, visit));
}

/** The exported values, and the properties in exported declarations and anywhere in sdk/api/, by their declarations. */
function publicMembers(program: Program, checker: Checker): Map<ts.Node, string> {
  const names = new Map<ts.Node, string>();
  const addMembers = (declaration: ts.Node): void =>
    walk(declaration, (node) => {
      const { parent } = node;
      const isMember =
        ts.isPropertySignatureDeclaration(node) ||
        ts.isMethodSignatureDeclaration(node) ||
        ts.isPropertyDeclaration(node);
      if (isMember && ts.isIdentifier(node.name)) names.set(node, pathOf(node));
      // Nothing is ever read from a condition on types, or from a function's result or body.
      if (ts.isConditionalTypeNode(parent)) return node !== parent.extendsType;
      if (ts.isFunctionDeclaration(parent)) return ts.isParameterDeclaration(node);
      return !ts.isBlock(node);
    });
  for (const entry of entryPoints) {
    const module = checker.getSymbolAtLocation(program.getSourceFile(join(root, entry))!)!;
    for (const exported of checker.getExportsOfModule(module)) {
      const symbol = exported.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
      for (const declaration of symbol.declarations.map((each) => each.resolve()!)) {
        if (symbol.flags & SymbolFlags.Value) names.set(declaration, `${entry} ${exported.name}`);
        addMembers(declaration);
      }
    }
  }
  for (const file of program.getSourceFileNames().filter((name) => relative(root, name).startsWith("sdk/api/")))
    for (const statement of program.getSourceFile(file)!.statements) addMembers(statement);
  return names;
}

/** Such as `SessionOptions.client.graceMs`. */
function pathOf(node: ts.Node): string {
  const path: string[] = [];
  for (let each = node; !ts.isSourceFile(each); each = each.parent) {
    const { name } = each as { name?: ts.Node };
    if (name !== undefined && ts.isIdentifier(name) && !ts.isParameterDeclaration(each)) path.unshift(name.text);
  }
  return path.join(".");
}

/** What has to run for this mention to be a use: a function's body where one is given, and otherwise the mention. */
function offsetThatRuns(name: ts.Identifier): number | undefined {
  const { parent } = name;
  if (!ts.isObjectLiteralExpression(parent.parent) || (parent as { name?: ts.Node }).name !== name) {
    const isUse = ts.isExpression(parent) || ts.isBindingElement(parent);
    return isUse ? name.getStart() : undefined;
  }
  const value = ts.isPropertyAssignment(parent) ? parent.initializer : parent;
  if (ts.isArrowFunction(value) || ts.isMethodDeclaration(value)) return value.body?.getStart();
  // A hook that is given by name may never be called.
  return /^on[A-Z]/.test(name.text) && ts.isIdentifier(value) && name.text !== "onError" ? undefined : name.getStart();
}

/** The symbols that a name stands for, which for the key of a literal or a pattern are those of the type that it meets. */
function meaningsOf(name: ts.Identifier, checker: Checker): Symbol[] {
  const { parent } = name;
  const propertiesOf = (type: Type | undefined): Symbol[] => {
    if (type === undefined) return [];
    if (type.isUnionType()) return type.getTypes().flatMap(propertiesOf);
    return [checker.getPropertyOfType(type, name.text) ?? []].flat();
  };
  if (ts.isObjectLiteralExpression(parent.parent) && (parent as { name?: ts.Node }).name === name)
    return propertiesOf(checker.getContextualType(parent.parent));
  if (ts.isBindingElement(parent))
    return (parent.propertyName ?? parent.name) === name ? propertiesOf(checker.getTypeAtLocation(parent.parent)) : [];
  const symbol = checker.getSymbolAtLocation(name);
  if (symbol === undefined) return [];
  return [symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol];
}
