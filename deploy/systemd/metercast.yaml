# For /etc/metercast/metercast.yaml. Anyone may read it, so keep passwords out. docs/settings.md has every key.
timezone: UTC  # the meters' own zone; stored state depends on it, so set it before the first start
delivery_period: 1h  # how often the feed delivers; the alert on data age follows it
kafka:
  bootstrap_servers: 127.0.0.1:9092
  group_id: metercast
metrics:
  host: 127.0.0.1  # for a Prometheus on another host, an address that it can reach
