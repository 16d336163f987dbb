# Alert rules for partitioners.metrics. After changing one, run: promtool test rules alerts.test.yml
#
# increase() misses what a counter holds when it is first scraped, so the rules for rare events also look for
# a series that is new and above zero.
groups:
  - name: partitioners-producers
    rules:
      - record: topic_partition:partitioners_producer_acknowledged_records:rate5m
        expr: sum by (job, client, topic, partition) (rate(partitioners_producer_acknowledged_records_total[5m]))

      # The busiest partition takes 10 records a second, and over three times the mean of the others.
      # The strategies that are uneven by design are left out.
      - alert: PartitionersPartitionSkew
        expr: |
          max by (job, client, topic) (topic_partition:partitioners_producer_acknowledged_records:rate5m) > 10
          and
          max by (job, client, topic) (topic_partition:partitioners_producer_acknowledged_records:rate5m) * (count by (job, client, topic) (topic_partition:partitioners_producer_acknowledged_records:rate5m) - 1)
            > 3 * (sum by (job, client, topic) (topic_partition:partitioners_producer_acknowledged_records:rate5m) - max by (job, client, topic) (topic_partition:partitioners_producer_acknowledged_records:rate5m))
          unless on (job, client, topic)
          partitioners_producer_partitions{strategy=~"region|weighted|single"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One partition of {{ $labels.topic | printf "%q" }} takes over three times as much as the others
          description: >-
            Run `partitioners audit` on the topic to find the heavy keys, and pin or spread them.

      - alert: PartitionersDeliveriesFailed
        expr: |
          sum by (job, client, topic) (
            increase(partitioners_producer_failed_records_total[10m]) > 0
            or (partitioners_producer_failed_records_total > 0 unless last_over_time(partitioners_producer_failed_records_total[1h] offset 10m))
          )
        labels: {severity: critical}
        annotations:
          summary: Records for {{ $labels.topic | printf "%q" }} were not delivered
          description: >-
            The delivery callbacks have the errors, or else the producer's log.

      # It comes before the records time out, which by default takes 5 minutes.
      - alert: PartitionersDeliveriesStalled
        expr: |
          sum by (job, instance, client, topic) (partitioners_producer_undelivered_records - partitioners_producer_held_records) > 0
          unless
          sum by (job, instance, client, topic) (rate(partitioners_producer_acknowledged_records_total[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No broker takes the records for {{ $labels.topic | printf "%q" }}
          description: >-
            Check the brokers, the partitions' leaders and the login.

      - alert: PartitionersRecordsHeld
        expr: |
          sum by (job, client, topic) (partitioners_producer_held_records) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Records for {{ $labels.topic | printf "%q" }} are held in the producer
          description: >-
            A change of placement has not finished, or a lease cannot be renewed. The producer's log says
            which, and `partitioners show` has the change.

  - name: partitioners-consumers
    rules:
      # Over 1,000 records, and over 5 minutes of work at the present rate. During a rebalance two members
      # may report one partition.
      - alert: PartitionersConsumerLag
        expr: |
          sum by (job, client, group) (max by (job, client, group, topic, partition) (partitioners_consumer_lag_records))
            > clamp_min(300 * sum by (job, client, group) (rate(partitioners_consumer_handled_records_total[5m])), 1000)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group | printf "%q" }} is over 5 minutes behind
          description: >-
            Look for a stuck key or a slow handler. Otherwise add workers or members.

      - alert: PartitionersKeyStuck
        expr: |
          max by (job, client, group) (partitioners_consumer_oldest_stuck_age_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: A key of group {{ $labels.group | printf "%q" }} has been failing for over 5 minutes
          description: >-
            Its later records wait behind it. The consumer's stats() has the key and the error.

      - alert: PartitionersKeyParked
        expr: |
          max by (job, client, group) (partitioners_consumer_oldest_parked_age_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: A key of group {{ $labels.group | printf "%q" }} has been parked for over 15 minutes
          description: >-
            `partitioners parked list` has the key and the error. Mend what fails, or skip the record.

      - alert: PartitionersRecordsDead
        expr: |
          sum by (job, client, group) (
            increase(partitioners_consumer_dead_records_total[10m]) > 0
            or (partitioners_consumer_dead_records_total > 0 unless last_over_time(partitioners_consumer_dead_records_total[1h] offset 10m))
          )
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group | printf "%q" }} has sent records to its dead-letter topic
          description: >-
            Their headers have the errors.

      - alert: PartitionersRecordsExpired
        expr: |
          sum by (job, client, group) (
            increase(partitioners_consumer_expired_records_total[10m]) > 0
            or (partitioners_consumer_expired_records_total > 0 unless last_over_time(partitioners_consumer_expired_records_total[1h] offset 10m))
          )
        labels: {severity: critical}
        annotations:
          summary: Retention removed records before group {{ $labels.group | printf "%q" }} read them
          description: >-
            The consumer's log has the offsets. Keep records for longer, or catch up.

      # The state is not a label, so that going from one to another does not start the wait again.
      - alert: PartitionersConsumerUnhealthy
        expr: |
          sum by (job, instance, client, group) (
            partitioners_consumer_status{state=~"no_broker|missing_topic|outage|hung|stalled"}
          ) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A consumer of group {{ $labels.group | printf "%q" }} is not working
          description: >-
            The dashboard shows its state. Its log and health() give the cause and the cure.

      - alert: PartitionersConsumerNotJoined
        expr: |
          sum by (job, instance, client, group) (partitioners_consumer_status{state="starting"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A consumer has yet to join group {{ $labels.group | printf "%q" }}
          description: >-
            Check its log, its rights to the group, and the group's coordinator.

      # The second half finds one that is run again, or dropped, after each failure.
      - alert: PartitionersConsumerFailed
        expr: |
          sum by (job, client, group) (partitioners_consumer_status{state="failed"}) > 0
          or
          sum by (job, client, group) (
            increase(partitioners_consumer_failed_runs_total[10m]) > 0
            or (partitioners_consumer_failed_runs_total > 0 unless last_over_time(partitioners_consumer_failed_runs_total[1h] offset 10m))
          )
        labels: {severity: critical}
        annotations:
          summary: A consumer of group {{ $labels.group | printf "%q" }} has ended with an error
          description: >-
            run() or serve() raised it, and health() has it as the cause.
