import { expect, test } from "vitest";
import { costOfEviction } from "./guard.ts";
import { inject } from "./inject.ts";

const sidecar = {
  image: "handover:1",
  imagePullPolicy: "IfNotPresent",
  imagePullSecrets: [{ name: "shared" }, { name: "ours" }],
  resources: {},
  env: [],
  ports: { mesh: 7700, http: 7701, localAdmin: 7702 },
  gracePeriodSeconds: 120,
};
const injection = { sidecar, enrolAddress: "operator:9444", authorities: "PEM", preStopToken: "secret" };
const pod = (spec = {}, metadata = {}) => ({
  metadata: { labels: { "handover.dev/fleet": "arena", "pod-template-hash": "abc" }, ...metadata },
  spec: { terminationGracePeriodSeconds: 30, containers: [{ name: "app" }], ...spec },
});

function injected(original) {
  const result = structuredClone(original);
  for (const { path, value } of inject(original, injection).patch) {
    const keys = path.split("/").slice(1);
    const last = keys.pop();
    keys.reduce((parent, key) => parent[key], result)[last] = value;
  }
  return result;
}
const envOf = ({ spec }) => Object.fromEntries(spec.initContainers.at(-1).env.map(({ name, value }) => [name, value]));

test("the app gets the socket and the hook, and never the sidecar's token or key", () => {
  const result = injected(pod({ initContainers: [{ name: "proxy" }], imagePullSecrets: [{ name: "shared" }] }));
  const [app] = result.spec.containers;
  expect(result.spec.initContainers.map(({ name }) => name)).toEqual(["proxy", "handover"]);
  expect(app.volumeMounts.map(({ name }) => name)).toEqual(["handover-socket"]);
  expect(app.env).toEqual([{ name: "HANDOVER_SOCKET", value: envOf(result).HANDOVER_SOCKET }]);
  expect(app.lifecycle.preStop.httpGet.httpHeaders[0].value).toBe(`Bearer ${envOf(result).HANDOVER_PRESTOP_TOKEN}`);
  expect(result.spec.imagePullSecrets).toEqual(sidecar.imagePullSecrets);
  expect(envOf(result).HANDOVER_APP_VERSION).toBe("abc");
  expect(envOf(result).HANDOVER_REVISION).toBe("abc");
  expect(inject(result, injection)).toEqual({ patch: [] });
});

test.each([
  [30, 120],
  [10, 10],
  [600, 600],
])("a grace period of %i s becomes %i s, and the sidecar is told", (given, seconds) => {
  const result = injected(pod({ terminationGracePeriodSeconds: given }));
  expect([result.spec.terminationGracePeriodSeconds, envOf(result).HANDOVER_GRACE_PERIOD]).toEqual([
    seconds,
    `${seconds}s`,
  ]);
});

test.each(["handover.dev/container", "kubectl.kubernetes.io/default-container"])("%s names the app", (key) => {
  const lifecycle = { preStop: { sleep: { seconds: 5 } } };
  const containers = [{ name: "proxy" }, { name: "game", lifecycle }];
  const [proxy, game] = injected(pod({ containers }, { annotations: { [key]: "game" } })).spec.containers;
  expect(proxy).toEqual({ name: "proxy" });
  expect(game).toMatchObject({ lifecycle, env: [{ name: "HANDOVER_SOCKET" }] });
});

test("a pod on the node's network gets no plaintext admin port", () => {
  expect(envOf(injected(pod()))).toHaveProperty("HANDOVER_LOCAL_ADMIN", "127.0.0.1:7702");
  expect(envOf(injected(pod({ hostNetwork: true })))).not.toHaveProperty("HANDOVER_LOCAL_ADMIN");
});

test.each([
  [true, "ClusterFirst", "ClusterFirstWithHostNet"],
  [true, "None", "None"],
  [false, "ClusterFirst", "ClusterFirst"],
])("with hostNetwork %s, the DNS policy %s becomes %s", (hostNetwork, dnsPolicy, wanted) => {
  expect(injected(pod({ hostNetwork, dnsPolicy })).spec.dnsPolicy).toBe(wanted);
});

test.each([
  [pod({}, { labels: { "handover.dev/fleet": "" } }), "is empty"],
  [pod({}, { annotations: { "handover.dev/container": "gmae" } }), '"gmae", and the containers are: app'],
  [pod({ containers: [{ name: "handover" }] }), "the container name"],
  [pod({ containers: [{ name: "app", ports: [{ containerPort: 7701 }] }] }), "uses port 7701"],
])("a pod that cannot work is refused (%#)", (bad, reason) => {
  expect(inject(bad, injection).refusal).toContain(reason);
});

test.each([
  [{ units: 5, pinnedUnits: 0, storeReachable: true }, undefined],
  [{ units: 0, pinnedUnits: 0, storeReachable: false }, undefined],
  [{ units: 5, pinnedUnits: 0, storeReachable: false }, "StoreUnavailable"],
  [{ units: 5, pinnedUnits: 1, storeReachable: true }, "RelocationDisabled"],
])("evicting %j costs %s", (status, reason) => {
  expect(costOfEviction("a", status)?.split(":")[0]).toBe(reason);
});
