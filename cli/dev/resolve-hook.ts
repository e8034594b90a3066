// Node's `resolve` hook, in a form that serves both on the app's thread and on the thread of hooks that Node 20 has.
import type { ResolveFnOutput, ResolveHookContext } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { isDependency, report, reportLoading } from "./reports.ts";
import { unalias } from "./tsconfigs.ts";

export function resolve<Result extends ResolveFnOutput | Promise<ResolveFnOutput>>(
  specifier: string,
  context: ResolveHookContext,
  next: (specifier: string, context: ResolveHookContext) => Result,
): Result {
  // loader.ts sees to `require`, which not every Node passes through this hook.
  if ([...context.conditions].includes("require")) return next(specifier, context);
  const importer = pathOf(context.parentURL);
  const path = importer && unalias(specifier, importer);
  const found = ({ url }: ResolveFnOutput): void => {
    const file = pathOf(url);
    if (file !== undefined) reportLoading(file);
  };
  try {
    const result = next(path === undefined ? specifier : pathToFileURL(path).href, context);
    if (result instanceof Promise) result.then(found, () => reportLack(importer));
    else found(result);
    return result;
  } catch (caught) {
    reportLack(importer);
    throw caught;
  }
}

export function reportLack(importer: string | undefined): void {
  if (importer && !isDependency(importer)) report({ kind: "lacking", file: importer });
}

function pathOf(url: string | undefined): string | undefined {
  return url?.startsWith("file:") ? fileURLToPath(url) : undefined;
}
