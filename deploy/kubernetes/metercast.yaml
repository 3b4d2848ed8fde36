# Shared by the workers and totals. docs/settings.md has every key.
timezone: UTC  # the meters' own zone; stored state depends on it, so set it before the first start
delivery_period: 1h  # how often the feed delivers; the alert on data age follows it
kafka:
  bootstrap_servers: kafka.example:9093
  group_id: metercast
  # Files of the secret `kafka`. For a broker without SASL, remove the two sasl lines.
  # ssl_ca_file: /etc/metercast/secrets/ca.pem
  sasl_username: metercast
  sasl_password_file: /etc/metercast/secrets/password
metrics:
  host: 0.0.0.0
  port: 9108
totals:
  metrics_port: 9108
log:
  format: json
