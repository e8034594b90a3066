/** Where `handover dev` takes the fleet commands, if the port is free. */
export const devAdminAddress = "127.0.0.1:7790";
/** Node's own default, where debuggers look first. */
export const inspectorPort = 9229;
