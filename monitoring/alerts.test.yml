# promtool test rules alerts.test.yml
# Each case names its topics or groups for what happens to them. Those that are not expected must stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m
group_eval_order: [partitioners-producers, partitioners-consumers]

tests:
  - name: PartitionersPartitionSkew
    interval: 1m
    input_series:
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="skewed", partition="0"}
        values: 0+6000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="skewed", partition="1"}
        values: 0+600x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="skewed", partition="2"}
        values: 0+600x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="two", partition="0"}
        values: 0+6000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="two", partition="1"}
        values: 0+0x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="even", partition="0"}
        values: 0+6000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="even", partition="1"}
        values: 0+3000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="even", partition="2"}
        values: 0+3000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="trickle", partition="0"}
        values: 0+60x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="trickle", partition="1"}
        values: 0+0x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="one", partition="0"}
        values: 0+6000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="shared-out", partition="0"}
        values: 0+6000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="shared-out", partition="1"}
        values: 0+0x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="b", topic="shared-out", partition="0"}
        values: 0+0x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="b", topic="shared-out", partition="1"}
        values: 0+6000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="by-design", partition="0"}
        values: 0+6000x30
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="by-design", partition="1"}
        values: 0+0x30
      - series: partitioners_producer_partitions{job="shop", instance="a", topic="by-design", strategy="region"}
        values: 2x30
      - series: partitioners_producer_partitions{job="shop", instance="a", topic="skewed", strategy="java"}
        values: 3x30
    alert_rule_test:
      - alertname: PartitionersPartitionSkew
        eval_time: 10m
        exp_alerts: []
      - alertname: PartitionersPartitionSkew
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: shop, topic: skewed, severity: warning}
            exp_annotations:
              summary: One partition of "skewed" takes over three times as much as the others
              description: &PartitionSkew >-
                Run `partitioners audit` on the topic to find the heavy keys, and pin or spread them.
          - exp_labels: {job: shop, topic: two, severity: warning}
            exp_annotations:
              summary: One partition of "two" takes over three times as much as the others
              description: *PartitionSkew

  - name: PartitionersDeliveriesFailed
    interval: 1m
    input_series:
      - series: partitioners_producer_failed_records_total{job="shop", instance="a", topic="rose"}
        values: 0x20 3x40
      - series: partitioners_producer_failed_records_total{job="shop", instance="a", topic="first-seen"}
        values: _x21 3x40
      - series: partitioners_producer_failed_records_total{job="shop", instance="a", topic="none"}
        values: 0x60
      - series: partitioners_producer_failed_records_total{job="shop", instance="a", topic="long-ago"}
        values: 3x60
      - series: partitioners_producer_failed_records_total{job="shop", instance="a", topic="restarted"}
        values: 3x20 0x40
      - series: partitioners_producer_failed_records_total{job="shop", instance="a", topic="missed-scrapes"}
        values: 3x13 stale _x4 3x40
    alert_rule_test:
      - alertname: PartitionersDeliveriesFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: shop, topic: rose, severity: critical}
            exp_annotations:
              summary: Records for "rose" were not delivered
              description: &DeliveriesFailed >-
                The delivery callbacks have the errors, or else the producer's log.
          - exp_labels: {job: shop, topic: first-seen, severity: critical}
            exp_annotations:
              summary: Records for "first-seen" were not delivered
              description: *DeliveriesFailed
      - alertname: PartitionersDeliveriesFailed
        eval_time: 40m
        exp_alerts: []

  - name: PartitionersDeliveriesStalled
    interval: 1m
    input_series:
      - series: partitioners_producer_undelivered_records{job="shop", instance="a", topic="down"}
        values: 0x4 9x20
      - series: partitioners_producer_held_records{job="shop", instance="a", topic="down"}
        values: 0x25
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="down", partition="0"}
        values: 0+5x4 20x20
      - series: partitioners_producer_undelivered_records{job="shop", instance="a", topic="busy"}
        values: 9x25
      - series: partitioners_producer_held_records{job="shop", instance="a", topic="busy"}
        values: 0x25
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="busy", partition="0"}
        values: 0+5x25
      - series: partitioners_producer_undelivered_records{job="shop", instance="a", topic="idle"}
        values: 0x25
      - series: partitioners_producer_held_records{job="shop", instance="a", topic="idle"}
        values: 0x25
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="idle", partition="0"}
        values: 5x25
      - series: partitioners_producer_undelivered_records{job="shop", instance="a", topic="held"}
        values: 9x25
      - series: partitioners_producer_held_records{job="shop", instance="a", topic="held"}
        values: 9x25
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="held", partition="0"}
        values: 5x25
      - series: partitioners_producer_undelivered_records{job="shop", instance="a", topic="rare"}
        values: 0x8 1 0x15
      - series: partitioners_producer_held_records{job="shop", instance="a", topic="rare"}
        values: 0x25
      - series: partitioners_producer_acknowledged_records_total{job="shop", instance="a", topic="rare", partition="0"}
        values: 0x8 0 1x15
    alert_rule_test:
      - alertname: PartitionersDeliveriesStalled
        eval_time: 4m
        exp_alerts: []
      - alertname: PartitionersDeliveriesStalled
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: shop, instance: a, topic: down, severity: critical}
            exp_annotations:
              summary: No broker takes the records for "down"
              description: &DeliveriesStalled >-
                Check the brokers, the partitions' leaders and the login.

  - name: PartitionersRecordsHeld
    interval: 1m
    input_series:
      - series: partitioners_producer_held_records{job="shop", instance="a", topic="held"}
        values: 0 7x10
      - series: partitioners_producer_held_records{job="shop", instance="a", topic="moving"}
        values: 0 0 0 0 7 7 0
    alert_rule_test:
      - alertname: PartitionersRecordsHeld
        eval_time: 2m
        exp_alerts: []
      - alertname: PartitionersRecordsHeld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: shop, topic: held, severity: warning}
            exp_annotations:
              summary: Records for "held" are held in the producer
              description: &RecordsHeld >-
                A change of placement has not finished, or a lease cannot be renewed. The producer's log says
                which, and `partitioners show` has the change.

  - name: PartitionersConsumerLag
    interval: 1m
    input_series:
      - series: partitioners_consumer_lag_records{job="shop", instance="a", group="slow", topic="t", partition="0"}
        values: 50000x30
      - series: partitioners_consumer_handled_records_total{job="shop", instance="a", group="slow"}
        values: 0+600x30
      - series: partitioners_consumer_lag_records{job="shop", instance="a", group="stopped", topic="t", partition="0"}
        values: 2000x30
      - series: partitioners_consumer_handled_records_total{job="shop", instance="a", group="stopped"}
        values: 5x30
      - series: partitioners_consumer_lag_records{job="shop", instance="a", group="fast", topic="t", partition="0"}
        values: 50000x30
      - series: partitioners_consumer_handled_records_total{job="shop", instance="a", group="fast"}
        values: 0+60000x30
      - series: partitioners_consumer_lag_records{job="shop", instance="a", group="small", topic="t", partition="0"}
        values: 900x30
      - series: partitioners_consumer_handled_records_total{job="shop", instance="a", group="small"}
        values: 5x30
      - series: partitioners_consumer_lag_records{job="shop", instance="a", group="rebalancing", topic="t", partition="0"}
        values: 900x30
      - series: partitioners_consumer_lag_records{job="shop", instance="b", group="rebalancing", topic="t", partition="0"}
        values: 900x30
      - series: partitioners_consumer_handled_records_total{job="shop", instance="a", group="rebalancing"}
        values: 5x30
    alert_rule_test:
      - alertname: PartitionersConsumerLag
        eval_time: 8m
        exp_alerts: []
      - alertname: PartitionersConsumerLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, group: slow, severity: warning}
            exp_annotations:
              summary: Group "slow" is over 5 minutes behind
              description: &ConsumerLag >-
                Look for a stuck key or a slow handler. Otherwise add workers or members.
          - exp_labels: {job: shop, group: stopped, severity: warning}
            exp_annotations:
              summary: Group "stopped" is over 5 minutes behind
              description: *ConsumerLag

  - name: PartitionersKeyStuck
    interval: 1m
    input_series:
      - series: partitioners_consumer_oldest_stuck_age_seconds{job="shop", instance="a", group="stuck"}
        values: 0+60x10
      - series: partitioners_consumer_oldest_stuck_age_seconds{job="shop", instance="a", group="one-after-another"}
        values: 3x10
    alert_rule_test:
      - alertname: PartitionersKeyStuck
        eval_time: 4m
        exp_alerts: []
      - alertname: PartitionersKeyStuck
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: shop, group: stuck, severity: warning}
            exp_annotations:
              summary: A key of group "stuck" has been failing for over 5 minutes
              description: &KeyStuck >-
                Its later records wait behind it. The consumer's stats() has the key and the error.

  - name: PartitionersKeyParked
    interval: 1m
    input_series:
      - series: partitioners_consumer_oldest_parked_age_seconds{job="shop", instance="a", group="parked"}
        values: 0+60x20
      - series: partitioners_consumer_oldest_parked_age_seconds{job="shop", instance="a", group="came-back"}
        values: 0+60x10 0x10
    alert_rule_test:
      - alertname: PartitionersKeyParked
        eval_time: 10m
        exp_alerts: []
      - alertname: PartitionersKeyParked
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: shop, group: parked, severity: warning}
            exp_annotations:
              summary: A key of group "parked" has been parked for over 15 minutes
              description: &KeyParked >-
                `partitioners parked list` has the key and the error. Mend what fails, or skip the record.

  - name: PartitionersRecordsDead
    interval: 1m
    input_series:
      - series: partitioners_consumer_dead_records_total{job="shop", instance="a", group="rose"}
        values: 0x20 3x40
      - series: partitioners_consumer_dead_records_total{job="shop", instance="a", group="first-seen"}
        values: _x21 3x40
      - series: partitioners_consumer_dead_records_total{job="shop", instance="a", group="none"}
        values: 0x60
      - series: partitioners_consumer_dead_records_total{job="shop", instance="a", group="long-ago"}
        values: 3x60
      - series: partitioners_consumer_dead_records_total{job="shop", instance="a", group="restarted"}
        values: 3x20 0x40
      - series: partitioners_consumer_dead_records_total{job="shop", instance="a", group="missed-scrapes"}
        values: 3x13 stale _x4 3x40
    alert_rule_test:
      - alertname: PartitionersRecordsDead
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: shop, group: rose, severity: warning}
            exp_annotations:
              summary: Group "rose" has sent records to its dead-letter topic
              description: &RecordsDead >-
                Their headers have the errors.
          - exp_labels: {job: shop, group: first-seen, severity: warning}
            exp_annotations:
              summary: Group "first-seen" has sent records to its dead-letter topic
              description: *RecordsDead
      - alertname: PartitionersRecordsDead
        eval_time: 40m
        exp_alerts: []

  - name: PartitionersRecordsExpired
    interval: 1m
    input_series:
      - series: partitioners_consumer_expired_records_total{job="shop", instance="a", group="rose"}
        values: 0x20 3x40
      - series: partitioners_consumer_expired_records_total{job="shop", instance="a", group="first-seen"}
        values: _x21 3x40
      - series: partitioners_consumer_expired_records_total{job="shop", instance="a", group="none"}
        values: 0x60
      - series: partitioners_consumer_expired_records_total{job="shop", instance="a", group="long-ago"}
        values: 3x60
      - series: partitioners_consumer_expired_records_total{job="shop", instance="a", group="restarted"}
        values: 3x20 0x40
      - series: partitioners_consumer_expired_records_total{job="shop", instance="a", group="missed-scrapes"}
        values: 3x13 stale _x4 3x40
    alert_rule_test:
      - alertname: PartitionersRecordsExpired
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: shop, group: rose, severity: critical}
            exp_annotations:
              summary: Retention removed records before group "rose" read them
              description: &RecordsExpired >-
                The consumer's log has the offsets. Keep records for longer, or catch up.
          - exp_labels: {job: shop, group: first-seen, severity: critical}
            exp_annotations:
              summary: Retention removed records before group "first-seen" read them
              description: *RecordsExpired
      - alertname: PartitionersRecordsExpired
        eval_time: 40m
        exp_alerts: []

  - name: PartitionersConsumerUnhealthy
    interval: 1m
    input_series:
      - series: partitioners_consumer_status{job="shop", instance="a", group="no_broker", state="no_broker"}
        values: 1x10
      - series: partitioners_consumer_status{job="shop", instance="a", group="missing_topic", state="missing_topic"}
        values: 1x10
      - series: partitioners_consumer_status{job="shop", instance="a", group="outage", state="outage"}
        values: 1x10
      - series: partitioners_consumer_status{job="shop", instance="a", group="hung", state="hung"}
        values: 1x10
      - series: partitioners_consumer_status{job="shop", instance="a", group="stalled", state="stalled"}
        values: 1x10
      - series: partitioners_consumer_status{job="shop", instance="a", group="running", state="running"}
        values: 1x10
      - series: partitioners_consumer_status{job="shop", instance="a", group="paused", state="paused"}
        values: 1x10
      - series: partitioners_consumer_status{job="shop", instance="a", group="stopped", state="stopped"}
        values: 1x10
      - series: partitioners_consumer_status{job="shop", instance="a", group="changing", state="outage"}
        values: 1 0 1 0 1 0
      - series: partitioners_consumer_status{job="shop", instance="a", group="changing", state="stalled"}
        values: 0 1 0 1 0 1
      - series: partitioners_consumer_status{job="shop", instance="a", group="brief", state="no_broker"}
        values: 0 0 0 0 1 1
    alert_rule_test:
      - alertname: PartitionersConsumerUnhealthy
        eval_time: 1m
        exp_alerts: []
      - alertname: PartitionersConsumerUnhealthy
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: shop, instance: a, group: no_broker, severity: critical}
            exp_annotations:
              summary: A consumer of group "no_broker" is not working
              description: &ConsumerUnhealthy >-
                The dashboard shows its state. Its log and health() give the cause and the cure.
          - exp_labels: {job: shop, instance: a, group: missing_topic, severity: critical}
            exp_annotations:
              summary: A consumer of group "missing_topic" is not working
              description: *ConsumerUnhealthy
          - exp_labels: {job: shop, instance: a, group: outage, severity: critical}
            exp_annotations:
              summary: A consumer of group "outage" is not working
              description: *ConsumerUnhealthy
          - exp_labels: {job: shop, instance: a, group: hung, severity: critical}
            exp_annotations:
              summary: A consumer of group "hung" is not working
              description: *ConsumerUnhealthy
          - exp_labels: {job: shop, instance: a, group: stalled, severity: critical}
            exp_annotations:
              summary: A consumer of group "stalled" is not working
              description: *ConsumerUnhealthy
          - exp_labels: {job: shop, instance: a, group: changing, severity: critical}
            exp_annotations:
              summary: A consumer of group "changing" is not working
              description: *ConsumerUnhealthy

  - name: PartitionersConsumerNotJoined
    interval: 1m
    input_series:
      - series: partitioners_consumer_status{job="shop", instance="a", group="waiting", state="starting"}
        values: 1x20
      - series: partitioners_consumer_status{job="shop", instance="a", group="joined", state="starting"}
        values: 1 0x20
      - series: partitioners_consumer_status{job="shop", instance="a", group="never-run", state="new"}
        values: 1x20
    alert_rule_test:
      - alertname: PartitionersConsumerNotJoined
        eval_time: 5m
        exp_alerts: []
      - alertname: PartitionersConsumerNotJoined
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: shop, instance: a, group: waiting, severity: warning}
            exp_annotations:
              summary: A consumer has yet to join group "waiting"
              description: &ConsumerNotJoined >-
                Check its log, its rights to the group, and the group's coordinator.

  - name: PartitionersConsumerFailed
    interval: 1m
    input_series:
      - series: partitioners_consumer_status{job="shop", instance="a", group="left-dead", state="failed"}
        values: 0x20 1x40
      - series: partitioners_consumer_status{job="shop", instance="a", group="finished", state="stopped"}
        values: 1x60
      - series: partitioners_consumer_failed_runs_total{job="shop", instance="a", group="rose"}
        values: 0x20 3x40
      - series: partitioners_consumer_failed_runs_total{job="shop", instance="a", group="first-seen"}
        values: _x21 3x40
      - series: partitioners_consumer_failed_runs_total{job="shop", instance="a", group="none"}
        values: 0x60
      - series: partitioners_consumer_failed_runs_total{job="shop", instance="a", group="long-ago"}
        values: 3x60
      - series: partitioners_consumer_failed_runs_total{job="shop", instance="a", group="restarted"}
        values: 3x20 0x40
      - series: partitioners_consumer_failed_runs_total{job="shop", instance="a", group="missed-scrapes"}
        values: 3x13 stale _x4 3x40
    alert_rule_test:
      - alertname: PartitionersConsumerFailed
        eval_time: 12m
        exp_alerts: []
      - alertname: PartitionersConsumerFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: shop, group: left-dead, severity: critical}
            exp_annotations:
              summary: A consumer of group "left-dead" has ended with an error
              description: &ConsumerFailed >-
                run() or serve() raised it, and health() has it as the cause.
          - exp_labels: {job: shop, group: rose, severity: critical}
            exp_annotations:
              summary: A consumer of group "rose" has ended with an error
              description: *ConsumerFailed
          - exp_labels: {job: shop, group: first-seen, severity: critical}
            exp_annotations:
              summary: A consumer of group "first-seen" has ended with an error
              description: *ConsumerFailed
      - alertname: PartitionersConsumerFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: shop, group: left-dead, severity: critical}
            exp_annotations:
              summary: A consumer of group "left-dead" has ended with an error
              description: *ConsumerFailed
