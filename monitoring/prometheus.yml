# Scrapes examples/monitored_service.py. Copy the job that suits you.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: through-prometheus-client
    static_configs:
      - targets: ["127.0.0.1:9464"]

  # The example with --opentelemetry --port 9465. The metrics' names are the same, but the rules and the
  # dashboard need the attributes under their short names.
  - job_name: through-opentelemetry
    static_configs:
      - targets: ["127.0.0.1:9465"]
    metric_relabel_configs:
      - source_labels: [__name__, messaging_destination_name]
        regex: partitioners_.+;(.+)
        target_label: topic
      - source_labels: [__name__, messaging_destination_partition_id]
        regex: partitioners_.+;(.+)
        target_label: partition
      - source_labels: [__name__, messaging_consumer_group_name]
        regex: partitioners_[^;]+;(.+)
        target_label: group
      - source_labels: [__name__, messaging_kafka_message_key]
        regex: partitioners_[^;]+;(.+)
        target_label: key
      - action: labelmap
        regex: partitioners_(client|strategy|state|cause)
