/** A listener that throws is reported as any uncaught error is, and costs no other listener its turn. */
export function tell<Rest extends unknown[]>(listener: ((...rest: Rest) => unknown) | undefined, ...rest: Rest): void {
  try {
    listener?.(...rest);
  } catch (caught) {
    queueMicrotask(() => {
      throw caught;
    });
  }
}
