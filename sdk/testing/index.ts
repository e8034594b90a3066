export { startTestFleet, type TestFleet, type TestFleetOptions, type TestHostOptions } from "./test-fleet.ts";
