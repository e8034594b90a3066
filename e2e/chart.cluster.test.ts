import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { driver } from "./drivers/index.ts";
import { Game, hostDrain, hostFleet, nameOf, podSpec, workload } from "./fixtures/game.ts";
import { helm, install, system, uninstall, until } from "./fixtures/kubectl.ts";

const scrape = (pod) => system.metrics(nameOf(pod), 8080);

describe("with the default values", () => {
  beforeAll(() => install());

  test.each([
    [{}, "exactly one of podName, nodeName and selector"],
    [{ podName: "a", nodeName: "b" }, "exactly one of podName, nodeName and selector"],
    [{ podName: "pod/a" }, /spec.podName.*bare name/],
    [{ selector: {} }, /spec.selector.*every pod/],
    [{ selector: { matchExpressions: [{ key: "a", operator: "In" }] } }, /matchExpressions\[0\].*need values/],
    [{ podName: "a", timeout: "90" }, /spec.timeout.*90s or 1m30s/],
    [{ podName: "a", timeout: "0s" }, /spec.timeout.*from 1s to 24h/],
    [{ podName: "a", mode: "RollingUpdate" }, /spec.targetVersion.*needs a targetVersion/],
    [{ podName: "a", maxConcurrent: 0 }, /spec.maxConcurrent.*greater than or equal to 1/],
    [{ podName: "a", whenEmpty: "delete" }, /spec.whenEmpty.*"Cordon", "Delete"/],
    [{ podName: "a", timout: "5s" }, /unknown field "(spec.)?timout"/],
  ])("the HostDrain %j is refused", async (spec, reason) => {
    await expect(system.apply(hostDrain("bad", spec))).rejects.toThrow(reason);
  });

  test.each([
    [{ probation: { share: "0.0%" } }, /spec.probation.share.*percentage above 0%/],
    [{ probation: { duration: "10" } }, /spec.probation.duration.*such as 10s/],
    [{ evictions: { share: "101%" } }, /spec.evictions.share.*up to 100%/],
    [{ rebalances: false }, /unknown field "(spec.)?rebalances"/],
  ])("the HostFleet %j is refused", async (spec, reason) => {
    await expect(system.apply(hostFleet(spec))).rejects.toThrow(reason);
  });

  test("a fleet that can have no pods says why, under a name made from its label", async () => {
    const game = await Game.open();
    await game.stopNewPods();
    await game.apply(workload({ replicas: 2, fleet: "Big_Game" }));
    const row = /big-game-\w{8} +0\/0 .*NoServingHost +FailedCreate .*exceeded quota/;
    await until("the HostFleet says so", async () => row.test(await game.run("get hostfleets -o wide")));
    const [operator] = await system.list("pods -l app.kubernetes.io/component=operator");
    expect(await scrape(operator)).toMatch(
      new RegExp(`fleet_problems\\{fleet="${game.namespace}/big-game-\\w+",reason="NoServingHost"\\} 1`),
    );
  });

  test.each([
    ["operator.replica=3", /operator.*'replica' not allowed/],
    ["certificates.lifetime=1d", /certificates\/lifetime.*does not match/],
    ["certificates.authorityRotation=1h", "authorityRotation must be at least certificates.lifetime"],
    ["operator.hostNetwork=true", "10250 is the kubelet's port"],
    ["operator.hostNetwork=true,operator.ports.webhooks=9443", "set networkPolicy.enabled=false"],
    ["sidecar.ports.http=7700", "three different ports"],
    ["gateway.fleets[0].name=arena,gateway.env[0].name=HANDOVER_DRAIN_DELAY", "use gateway.drainDelaySeconds"],
    ["gateway.fleets[0].name=arena,gateway.players=false", "need api.enabled"],
    ["redis.external.confirmReplicas=1", "the chart sets it for the bundled Redis"],
    ["redis.persistence.size=8GB", /persistence\/size.*does not match/],
  ])("the value %s is refused", async (setting, reason) => {
    await expect(helm("template", setting)).rejects.toThrow(reason);
  });

  test("a gateway can be left to an autoscaler, is no host by its labels, and on GKE gets a BackendConfig", async () => {
    const fleet =
      "gateway.fleets[0].name=arena,gateway.fleets[0].ingress.host=play.example.com,gateway.autoscaled=true";
    const gateways = await helm("template -s templates/gateways.yaml -a cloud.google.com/v1/BackendConfig", fleet);
    expect(gateways).not.toMatch(/replicas:|handover\.dev\/fleet/);
    for (const part of ["kind: BackendConfig", "cloud.google.com/backend-config", "kind: PodDisruptionBudget"]) {
      expect(gateways).toContain(part);
    }
  });

  test("a fleet with only the HTTP API has no Service for players, and can bring its own tokens", async () => {
    const fleet = ["name=arena", "players=false", "api.enabled=true", "api.secretName=mine"];
    const gateways = await helm(
      "template -s templates/gateways.yaml",
      ...fleet.map((each) => `gateway.fleets[0].${each}`),
    );
    expect(gateways).not.toMatch(/kind: Secret|targetPort: clients/);
    for (const part of ['secretName: "mine"', "targetPort: api", "kind: NetworkPolicy"])
      expect(gateways).toContain(part);
  });

  test("a HostDrain that names nothing says so, keeps its target and deletes cleanly", async () => {
    const game = await Game.open();
    await game.apply(hostDrain("nobody", { nodeName: "no-such-node" }));
    await game.run("wait hostdrain/nobody --for condition=Blocked");
    expect(await game.run("get hostdrain nobody -o wide")).toMatch(
      /Blocked .*NoMatchingHosts .*No pod in the namespace/,
    );
    await expect(game.apply(hostDrain("nobody", { nodeName: "other" }))).rejects.toThrow("cannot change");
    await game.run("delete hostdrain nobody --timeout 10s");
    expect(await game.run("explain hostdrain.spec.whenEmpty")).toContain("disruption budget");
  });

  test("the operator's metrics say that one replica leads", async () => {
    await until("exactly one of two leads", async () => {
      const texts = await Promise.all((await system.list("pods -l app.kubernetes.io/component=operator")).map(scrape));
      return ["0", "1"].every((leads) => texts.some((text) => text.includes(`\nhandover_operator_leader ${leads}\n`)));
    });
  });

  test("the webhook comes before a gateway, whichever way Helm or Argo CD sorts kinds", async () => {
    const rendered = await helm("template", "gateway.fleets[0].name=arena");
    const [webhook, gateway] = rendered.split("\n---\n").filter((one) => one.includes("\nkind: List\n"));
    expect(webhook).toMatch(/kind: MutatingWebhookConfiguration.*sync-wave: "-1"/s);
    expect(gateway).toContain("kind: Deployment");
  });

  test("a monitoring label replaces the chart's own", async () => {
    const rendered = await helm("template", "monitoring.dashboard=true", "monitoring.labels.grafana_dashboard=games");
    expect(rendered.match(/grafana_dashboard: .*/g)).toEqual(["grafana_dashboard: games"]);
  });

  test("the chart renders the same twice, and nothing in the cluster drifts from it", async () => {
    const everything = ["monitoring.podMonitors=true", "monitoring.alerts=true", "monitoring.dashboard=true"];
    expect(await helm("template", ...everything)).toBe(await helm("template", ...everything));
    const diff = ["kubectl", "diff", "--server-side", "--force-conflicts", "--field-manager", "gitops", "-f", "-"];
    expect(await driver.run(diff, await helm("template --no-hooks"))).toBe("");
  });
});

describe("after an uninstall", () => {
  afterAll(async () => {
    await uninstall();
    await system.run("delete secret handover-ca --ignore-not-found");
  });

  test("nothing blocks a pod, and a new install reports one that has no sidecar", async () => {
    await install();
    const game = await Game.open();
    await game.apply(hostDrain("left-behind", { podName: "none" }));
    await uninstall();
    const leftovers = "get mutatingwebhookconfigurations,validatingwebhookconfigurations,crds -o name";
    expect(await system.run(leftovers)).not.toContain("handover");
    const metadata = { name: "early", labels: { "handover.dev/fleet": "arena" } };
    await game.apply({ apiVersion: "v1", kind: "Pod", metadata, spec: podSpec({ command: ["sleep", "600"] }) });

    await system.run("delete secret handover-ca");
    await installWithShortCertificates();
    expect((await game.event("early", "NoSidecar")).type).toBe("Warning");
  });

  test("certificates and their authorities rotate under load, on an external Redis", async () => {
    await installWithShortCertificates();
    const game = await Game.underLoad({ replicas: 2 });
    const trusted = async (): Promise<string[]> => {
      const { webhooks } = await system.get("mutatingwebhookconfiguration handover");
      return atob(webhooks[0].clientConfig.caBundle).match(/BEGIN[^-]+-+[^-]+/g);
    };
    const first = await trusted();
    await until("no authority of the start is left", async () => !(await trusted()).some((one) => first.includes(one)));

    // A new pod and old ones have to accept each other, and the operator.
    // The finished drain is kept for only 5 s, so the watch for it begins at once.
    await game.run(`delete pod ${(await game.settled(2))[0]} --wait=false`);
    expect(await game.terminations(1)).toMatchObject([{ reason: "Emptied", parked: 0 }]);
    expect((await game.expectCleanLedger()).moves).toBeGreaterThan(0);
    await until("the finished drain is removed", async () => (await game.list("hostdrains")).length === 0);
  });
});

async function installWithShortCertificates(): Promise<void> {
  const { repository = "redis", tag = "8.2-alpine", pullPolicy } = driver.values.redis.image;
  const server = { image: `${repository}:${tag}`, imagePullPolicy: pullPolicy };
  const spec = podSpec({ ...server, command: ["redis-server", "--requirepass", "p@ss/word", "--dir", "/tmp"] });
  spec.securityContext.runAsUser = 65532;
  const metadata = { name: "own-redis", labels: { app: "own-redis" } };
  const url = `redis://:${encodeURIComponent("p@ss/word")}@own-redis.${system.namespace}.svc:6379\n`;
  await system.create();
  await system.apply(
    { apiVersion: "v1", kind: "Pod", metadata, spec },
    { apiVersion: "v1", kind: "Service", metadata, spec: { selector: metadata.labels, ports: [{ port: 6379 }] } },
    { apiVersion: "v1", kind: "Secret", metadata, stringData: { url } },
  );
  await install(
    "redis.external.secretName=own-redis",
    "certificates.lifetime=10s",
    "certificates.authorityRotation=10s",
    "operator.drainRetention=5s",
  );
}
