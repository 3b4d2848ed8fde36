# The whole system on one machine, fed by a synthetic fleet. See docs/deploy.md.
#   export GRAFANA_PASSWORD=...; docker compose -f deploy/compose.yaml up --build -d
name: metercast

x-metercast: &metercast
  image: metercast:compose
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes: ["cache:/var/cache/metercast", "fleet:/data:ro"]
  stop_grace_period: 90s
  restart: unless-stopped
  depends_on:
    kafka: {condition: service_healthy}
    simulate: {condition: service_completed_successfully}
  environment:
    METERCAST_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
    METERCAST_TOPICS_PARTITIONS: "6"
    METERCAST_DELIVERY_PERIOD: 15min
    METERCAST_TOTALS_METRICS_PORT: "9108"
    OMP_NUM_THREADS: "1"

x-ready: &ready
  test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9108/readyz', timeout=4)"]
  interval: 15s
  timeout: 5s
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    stop_grace_period: 60s
    ports: ["127.0.0.1:9094:9094"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9094,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A topic that the broker made up would have one partition, and no compaction.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 2m

  # Builds the image, and writes once: three weeks of history, 60 days to come, and feeders of 50 meters.
  simulate:
    <<: *metercast
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    restart: "no"
    depends_on: {}
    volumes: ["cache:/var/cache/metercast", "fleet:/data"]
    environment:
      METERS: ${METERS:-200}
    entrypoint: [sh, -ec]
    command:
      - |
        test -f meters.csv && exit
        start=$$(date -u -d "21 days ago" +%F)
        metercast simulate --meters "$$METERS" --days 81 --start "$$start" --output fleet.parquet
        seq "$$METERS" | awk 'BEGIN { print "meter_id,feeder" } { printf "sim-%06d,feeder-%d\n", $$1, ($$1 + 49) / 50 }' > meters.csv

  # The history at once, then each quarter-hour as it ends.
  feed:
    <<: *metercast
    command: [replay, fleet.parquet, --live]
    restart: on-failure
    tmpfs: []
    volumes: ["cache:/var/cache/metercast", "fleet:/data:ro", /tmp]  # a large file is sorted on disk

  worker:
    <<: *metercast
    command: [run]
    healthcheck: *ready
    deploy:
      replicas: ${WORKERS:-3}

  totals:
    <<: *metercast
    command: [totals, --meters-table, meters.csv]
    healthcheck: *ready

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD to a password for the user admin}
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/metercast.json

volumes:
  cache:
  fleet:
  kafka:
  prometheus:
  grafana:
