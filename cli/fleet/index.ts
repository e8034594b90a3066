export { exportTo, importFrom, purge } from "./backup/commands.ts";
export { drain } from "./drain.ts";
export { withFleet } from "./fleet.ts";
export { hosts, status } from "./hosts.ts";
export { inspect } from "./inspect.ts";
export { destroy, move, objects, release } from "./objects.ts";
export { rebalance } from "./rebalance.ts";
export { judge } from "./releases.ts";
export { print } from "./text.ts";
