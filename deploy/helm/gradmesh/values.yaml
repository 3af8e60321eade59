# No image is published: build deploy/Dockerfile, and push it to a registry that your cluster trusts.
image: ""
imagePullSecrets: []

# Where the services listen. On an IPv6 cluster, "[::]".
bind: 0.0.0.0

orchestrator:
  # A Secret that you make, with the key orchestrator.pem and, if there is one, revoked.pem.
  secret: gradmesh-orchestrator
  # The claim for jobs and results.
  state: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  resources: {requests: {cpu: 100m, memory: 256Mi}}
  # More fields for the pod, such as nodeSelector.
  pod: {}

agents:
  # An agent joins only jobs of three sites or more, unless `args` lowers its --min-sites.
  count: 4
  # You make a Secret for each site: this name and -0, with the key site-0.pem; then -1, and so on.
  secret: gradmesh-sites
  # The claim for each site's checkpoints, log of jobs, secret, and record of the rows that jobs used.
  state: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  data:
    # Any volume that holds site-0.csv, site-1.csv and so on, of which each agent mounts its own.
    # SITE stands for the site's name, so {secret: {secretName: rows-SITE}} is a Secret for each site.
    # With none, each agent reads rows.csv on a claim of its own, data-RELEASE-agent-N, which you make and fill.
    volume: {}
    extension: csv
    claim: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  # In place of `data`: a Secret that you make, whose key `url` is a database's URL. SITE stands for the site's name.
  database: ""
  # The SELECT that makes the site's table. A database needs one; over a file, it reads the table `data`.
  query: ""
  # What else the network policy lets an agent reach, which must include its database:
  # [{to: [{ipBlock: {cidr: 192.0.2.7/32}}], ports: [{port: 5432}]}]
  egress: []
  # Run only jobs that one of these operators signed, such as [alice, bob]. With none, any operator's.
  operators: []
  # Hold each job until `kubectl exec RELEASE-agent-N-0 -- gradmesh approvals` approves it.
  approve: false
  # More options for `gradmesh agent`, such as [--min-count=10].
  args: []
  resources: {requests: {cpu: 250m, memory: 256Mi}}
  pod: {}
  # One site's own values for any of those from `database` on, such as {site-2: {approve: true}}.
  sites: {}

networkPolicy:
  enabled: true
  # Who may reach the orchestrator's gRPC port, besides the agents. `kubectl port-forward` needs no entry.
  operators:
    - podSelector: {matchLabels: {gradmesh/operator: "true"}}
  # Who may reach the HTTP ports, such as the namespace of your Prometheus.
  watchers: []
