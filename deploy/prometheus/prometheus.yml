global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [alerts.yml]

# Each name has an address for every replica, under Compose and as a headless Service of Kubernetes.
# The rules and the dashboard need job names that start with "metercast".
scrape_configs:
  - job_name: metercast
    dns_sd_configs:
      - {names: [worker], type: A, port: 9108, refresh_interval: 10s}
  - job_name: metercast-totals
    dns_sd_configs:
      - {names: [totals], type: A, port: 9108, refresh_interval: 10s}
