export const defaultFleet = "default";
export const defaultAppVersion = "unversioned";
