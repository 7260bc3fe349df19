rule_files:
  - alerts.yml

scrape_configs:
  # One dashboard for each app: it reports on every worker.
  - job_name: qworker
    authorization:
      # Holds the value of QWORKER_DASHBOARD_TOKEN.
      credentials_file: /etc/prometheus/qworker-token
    static_configs:
      - targets: ["127.0.0.1:8765"]
