# Prometheus alert rules. docs/on-call.md has the remedy for each. The thresholds are a start.
groups:
  - name: wasm-router
    rules:
      - alert: RouterNotReady
        expr: router_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: The job has failed or is waiting out an outage. /readyz says which.}
      - alert: RouterJobKeepsFailing
        expr: increase(router_job_failures_total[10m]) >= 3
        labels: {severity: critical}
        annotations: {summary: A job of a folder starts and fails again. /status has its error.}
      - alert: RouterRecordsStuck
        expr: router_oldest_unsettled_seconds > 300 unless (router_paused == 1 or router_partitions_delayed > 0)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: A record was read over five minutes ago and is still not written.}
      - alert: RouterNothingCommits
        expr: >-
          increase(router_transactions_total{result="aborted"}[5m]) > 0
          unless ignoring (result) increase(router_transactions_total{result="committed"}[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Every transaction is aborted.}
      - alert: RouterLagGrowing
        expr: >-
          sum without (topic, partition) (router_lag) > 10000
          and sum without (topic, partition) (deriv(router_lag[10m])) > 0
          unless (router_paused == 1 or router_partitions_delayed > 0)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The job falls further and further behind its input.}
      - alert: RouterDeadLetters
        expr: increase(router_dead_letters_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: Records are failing. `router dlq list` says why.}
      - alert: RouterDiscardsEverything
        expr: >-
          increase(router_records_read_total[30m]) > 1000
          and increase(router_records_written_total[30m]) == 0
          and increase(router_records_discarded_total[30m]) > 1000
        labels: {severity: warning}
        annotations: {summary: The job reads but writes nothing. `router explain` says why.}
      - alert: RouterReloadFailed
        expr: increase(router_reloads_total{result=~"refused|rolled_back"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: The files are not what is running. A restart would run them.}
      - alert: RouterRebalancing
        expr: increase(router_rebalances_total[15m]) > 10
        labels: {severity: warning}
        annotations: {summary: Members of the group keep coming and going.}
      - alert: RouterThrottled
        expr: rate(router_throttled_seconds_total[10m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A quota on the brokers holds the job back for over half of the time.}
      - alert: RouterLeftPaused
        expr: router_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: The job has been paused for an hour.}
