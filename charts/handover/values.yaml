# The one image that runs the operator and the sidecars. Build it from the Dockerfile and push it to your registry.
image:
  repository: handover
  # The chart's appVersion when empty.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the pods of this chart, such as [{name: my-registry}].
imagePullSecrets: []

crds:
  # Turn off where something else applies the CRDs in files/.
  install: true

operator:
  # Every replica admits pods and enrols sidecars. One is elected to drive drains.
  replicas: 2
  logLevel: info
  # How long a finished automatic HostDrain stays.
  drainRetention: 1h
  # Holds back the eviction of a pod that has pinned objects or no store, and lets only a share of a fleet go at a time.
  evictionGuard: true
  ports:
    # A private GKE control plane reaches only 443 and 10250. With hostNetwork choose another, since this is the kubelet's.
    webhooks: 10250
    http: 8080
  # For a control plane that cannot reach pods, as on EKS with an overlay network.
  hostNetwork: false
  resources:
    requests: { cpu: 50m, memory: 192Mi }
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # When empty, replicas prefer different nodes.
  topologySpreadConstraints: []

# What is injected into pods with the label handover.dev/fleet. A change reaches only pods that start afterwards.
sidecar:
  # The Secrets have to exist in each game's namespace.
  imagePullSecrets: []
  # Replaces Kubernetes' default of 30. A pod that sets any other value keeps it.
  gracePeriodSeconds: 120
  # No limits, since a sidecar that is throttled or killed takes its host's objects with it.
  resources:
    requests: { cpu: 100m, memory: 128Mi }
  # Its limits in a pod whose own containers all have one, as under a quota. In a Guaranteed pod these are its requests too.
  limitsWhereNeeded: { cpu: 500m, memory: 1Gi }
  # Any option of `handover sidecar`, such as [{name: HANDOVER_LOG_LEVEL, value: debug}].
  env: []
  ports:
    mesh: 7700
    http: 7701
    localAdmin: 7702

# Where players connect, and where the HTTP API is. Each fleet that has either needs gateways of its own.
gateway:
  # Each entry makes a Deployment, a Service and a disruption budget named NAME-gateway, in a namespace that has to exist:
  #   - name: arena
  #     namespace: games
  #     ingress: { host: play.example.com, path: /, className: nginx, tlsSecretName: play-tls, annotations: {} }
  # An entry can also override any of the settings below.
  fleets: []
  # Turn off for gateways that serve only the HTTP API.
  players: true
  # The HTTP API, behind a ClusterIP Service named NAME-api.
  api:
    enabled: false
    # A Secret in the fleet's namespace, with a token under each key that begins with `token`.
    # When empty, the chart makes the Secret NAME-api. Name one of your own where Helm cannot read the cluster, as in Argo CD.
    secretName: ""
    port: 80
    # Who may connect, as the `from` of a NetworkPolicy. When empty, the pods of the fleet's namespace.
    from: []
  replicas: 2
  # Leaves the number of replicas to an autoscaler of your own.
  autoscaled: false
  # The addresses or CIDR ranges of the proxies whose X-Forwarded-For is believed, such as [10.0.0.0/8].
  trustedProxies: []
  # The sites whose pages may connect, besides the gateway's own, such as [https://example.com].
  origins: []
  # How long a terminating gateway goes on serving. Raise it for a load balancer that is slow to drop a pod.
  drainDelaySeconds: 5
  # Any option of `handover gateway`, such as [{name: HANDOVER_CALLS_PER_SECOND, value: "60"}].
  # The chart itself sets the origins, the proxies, the drain delay, the addresses and the tokens, and refuses them here.
  env: []
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  resources:
    requests: { cpu: 200m, memory: 192Mi }
  # The namespace's default when empty.
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

certificates:
  # Renewed after a quarter of this. The rest is how long the operator can be away.
  lifetime: 24h
  # How long each certificate authority signs. At least the lifetime.
  authorityRotation: 4320h

redis:
  external:
    # A Secret in the release's namespace. Its key `url` serves every fleet, a key `NAMESPACE_FLEET` serves one,
    # and `ca.crt` names a private authority. When empty, the chart runs a Redis of its own, with the settings below.
    secretName: ""
    # Make an ACL user for each fleet with `url`, which then has to be an admin's. When false, fleets share `url` and
    # can read each other's keys.
    createUsers: true
    # How many replicas must acknowledge a write before it counts. While fewer do, objects cannot save, start or move.
    confirmReplicas: 0
  # 3 pods fail over under Sentinel. 1 is for a laptop: its node cannot be drained while a fleet runs.
  replicas: 3
  image:
    repository: redis
    tag: 8.2-alpine
    digest: ""
    pullPolicy: IfNotPresent
  persistence:
    size: 8Gi
    # The cluster's default when empty.
    storageClassName: ""
  # For each pod. Redis's maxmemory is half of the memory limit.
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  # Redis owns its volume as this user. Set to null where the cluster assigns one, as OpenShift does.
  runAsUser: 65532
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # When empty, the pods prefer different nodes.
  affinity: {}

networkPolicy:
  # Only fleet pods reach enrolment, and only they, the operator and its own pods reach the bundled Redis.
  # Only those of gateway.api.from reach an HTTP API.
  enabled: true

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitors: false
  alerts: false
  # A ConfigMap with the label that Grafana's dashboard sidecar looks for.
  dashboard: false
  # Added to all three, for a Prometheus that selects by label.
  labels: {}
