// Loaded first into every worker. The benchmark's programs import the product's source for its types, and run dist/.
import { registerHooks } from "node:module";

const checkout = new URL("../../", import.meta.url).href;
const product = /^((?:common|gateway|ledger|proto|sdk|sidecar)\/.*)\.ts$/;

registerHooks({
  resolve(specifier, context, next) {
    const resolved = next(specifier, context);
    const path = resolved.url.startsWith(checkout) ? product.exec(resolved.url.slice(checkout.length))?.[1] : undefined;
    return path === undefined ? resolved : next(`${checkout}dist/${path}.js`, context);
  },
});
