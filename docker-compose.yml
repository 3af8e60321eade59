# A whole federation on one machine: `docker compose up`. See docs/deployment.md.
name: gradmesh

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 20m}}  # Podman refuses the driver `local`

x-gradmesh: &gradmesh
  <<: *confined
  image: gradmesh:local
  pull_policy: never  # `setup` builds it

x-checked: &checked {interval: 5s, timeout: 5s, retries: 3, start_period: 5m}

# The image has no curl, and bash starts far more quickly than Python.
x-ready: &ready
  <<: *checked
  test:
    - CMD
    - bash
    - -c
    - >-
      exec 3<>/dev/tcp/127.0.0.1/7480 && printf 'GET /readyz HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3
      && read -r _ status _ <&3 && [ "$$status" = 200 ]

x-member: &member
  GRADMESH_IDENTITY: /run/gradmesh/identity.pem
  GRADMESH_ORCHESTRATOR: orchestrator:7400

x-demo: &demo
  SITES: site-1,site-2,site-3,site-4
  DASHBOARD: http://localhost:${GRADMESH_DASHBOARD_PORT:-7480}

x-site: &site
  <<: *gradmesh
  command: [agent]
  environment:
    <<: *member
    GRADMESH_DATA: /run/gradmesh/rows.csv
    GRADMESH_LISTEN: 0.0.0.0:7401
    GRADMESH_HTTP: 127.0.0.1:7480  # for the health check; the orchestrator has every site's metrics
    GRADMESH_STATE: /var/lib/gradmesh
    GRADMESH_OPERATORS: ${GRADMESH_OPERATORS:-}
    GRADMESH_APPROVE: ${GRADMESH_APPROVE:-false}
    GRADMESH_MASKED_ONLY: ${GRADMESH_MASKED_ONLY:-}
    GRADMESH_PARAMETERS_PER_ROW: ${GRADMESH_PARAMETERS_PER_ROW:-}
  networks: [mesh]
  healthcheck: *ready
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}
    orchestrator: {condition: service_healthy}

services:
  # Fills each service's volume, and exits. It alone sees the authority's key.
  setup:
    <<: *gradmesh
    build: {context: ., dockerfile: deploy/Dockerfile}
    pull_policy: build
    entrypoint: [python, /opt/gradmesh/compose/prepare.py]
    environment: *demo
    user: "0:0"  # to hand each file to its one reader, which is the only power that it keeps
    cap_add: [CHOWN]
    network_mode: none
    volumes:
      - authority:/volumes/authority
      - orchestrator:/volumes/orchestrator
      - operator:/volumes/operator
      - prometheus:/volumes/prometheus
      - site-1:/volumes/site-1
      - site-2:/volumes/site-2
      - site-3:/volumes/site-3
      - site-4:/volumes/site-4

  orchestrator:
    <<: *gradmesh
    command: [orchestrator]
    environment:
      GRADMESH_IDENTITY: /run/gradmesh/identity.pem
      GRADMESH_LISTEN: 0.0.0.0:7400
      GRADMESH_HTTP: 0.0.0.0:7480
      GRADMESH_TOKEN_FILE: /run/gradmesh/token
      GRADMESH_STATE: /var/lib/gradmesh
    volumes: ["orchestrator:/run/gradmesh:ro", "orchestrator-state:/var/lib/gradmesh"]
    networks: [mesh, watch]
    ports: ["127.0.0.1:${GRADMESH_DASHBOARD_PORT:-7480}:7480"]
    healthcheck: *ready
    restart: unless-stopped
    depends_on:
      setup: {condition: service_completed_successfully}

  site-1:
    <<: *site
    volumes: ["site-1:/run/gradmesh:ro", "site-1-state:/var/lib/gradmesh"]
  site-2:
    <<: *site
    volumes: ["site-2:/run/gradmesh:ro", "site-2-state:/var/lib/gradmesh"]
  site-3:
    <<: *site
    volumes: ["site-3:/run/gradmesh:ro", "site-3-state:/var/lib/gradmesh"]
  site-4:
    <<: *site
    volumes: ["site-4:/run/gradmesh:ro", "site-4-state:/var/lib/gradmesh"]

  # Runs the methods one after another, and exits.
  demo:
    <<: *gradmesh
    entrypoint: [python, /opt/gradmesh/compose/demo.py]
    environment:
      <<: [*member, *demo]
      ITERATIONS: ${GRADMESH_DEMO_ITERATIONS:-1000}
    volumes: ["operator:/run/gradmesh:ro"]
    networks: [mesh]
    depends_on:
      orchestrator: {condition: service_healthy}

  # Your own commands, as in `docker compose run --rm operator doctor`.
  operator:
    <<: *gradmesh
    profiles: [manual]
    command: [status]
    environment: *member
    volumes: ["operator:/run/gradmesh:ro"]
    networks: [mesh]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    user: "65534:65534"  # the image's own user, to whom `setup` gives the token
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.size=1GB
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/run/gradmesh:ro
      - prometheus-state:/prometheus
    networks: [watch]
    ports: ["127.0.0.1:${GRADMESH_PROMETHEUS_PORT:-9090}:9090"]
    healthcheck:
      <<: *checked
      # Compose gives every container the client's proxy, and BusyBox's wget ignores no_proxy.
      test: [CMD, wget, -Y, "off", -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]
    restart: unless-stopped
    depends_on:
      orchestrator: {condition: service_healthy}

  # Read-only, with no account and so no password.
  grafana:
    <<: *confined
    image: grafana/grafana:12.2.0
    user: "472:0"  # the image's own user
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/gradmesh.json
      NO_PROXY: prometheus  # or its queries would go to the client's proxy
      no_proxy: prometheus
    volumes:
      - grafana-state:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/var/lib/grafana/dashboards:ro
    networks: [watch]
    ports: ["127.0.0.1:${GRADMESH_GRAFANA_PORT:-3000}:3000"]
    healthcheck:
      <<: *checked
      test: [CMD, wget, -Y, "off", -qO, /dev/null, "http://127.0.0.1:3000/api/health"]
    restart: unless-stopped
    depends_on:
      prometheus: {condition: service_healthy}

networks:
  mesh: {internal: true}  # the sites have no route to the outside
  watch:

volumes:
  authority:
  operator:
  orchestrator:
  orchestrator-state:
  prometheus:
  prometheus-state:
  grafana-state:
  site-1:
  site-1-state:
  site-2:
  site-2-state:
  site-3:
  site-3-state:
  site-4:
  site-4-state:
