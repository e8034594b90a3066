/** Resolves on Ctrl-C, SIGTERM or a closed terminal. If stopping then hangs, another signal ends the process. */
export function interrupted(): Promise<void> {
  let firstAtMs: number | undefined;
  return new Promise((resolve) => {
    const onSignal = (): void => {
      firstAtMs ??= performance.now();
      // Under npm one Ctrl-C comes twice: from the terminal, and passed on by npm.
      if (performance.now() - firstAtMs > 500) process.exit(130);
      resolve();
    };
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, onSignal);
  });
}
