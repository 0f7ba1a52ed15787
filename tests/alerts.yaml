# For `promtool test rules`. In each case only the job `bad` may raise the alert.
rule_files: [../deploy/alerts.yaml]
tests:
  - name: RouterNotReady
    interval: 1m
    input_series:
      - {series: 'router_ready{job_name="bad"}', values: 1 0x10}
      - {series: 'router_ready{job_name="restarted"}', values: 1x5 0 0 0 1}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterNotReady}
      - eval_time: 8m
        alertname: RouterNotReady
        exp_alerts:
          - exp_labels: {severity: critical, job_name: bad}
            exp_annotations: {summary: The job has failed or is waiting out an outage. /readyz says which.}
  - name: RouterJobKeepsFailing
    interval: 1m
    input_series:
      - {series: 'router_job_failures_total{job_name="bad"}', values: 0+1x10}
      - {series: 'router_job_failures_total{job_name="once"}', values: 0x5 1x5}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterJobKeepsFailing}
      - eval_time: 10m
        alertname: RouterJobKeepsFailing
        exp_alerts:
          - exp_labels: {severity: critical, job_name: bad}
            exp_annotations: {summary: A job of a folder starts and fails again. /status has its error.}
  - name: RouterRecordsStuck
    interval: 1m
    input_series:
      - {series: 'router_oldest_unsettled_seconds{job_name="bad"}', values: 0+60x10}
      - {series: 'router_oldest_unsettled_seconds{job_name="paused"}', values: 0+60x10}
      - {series: 'router_oldest_unsettled_seconds{job_name="delayed"}', values: 0+60x10}
      - {series: 'router_paused{job_name="bad"}', values: 0x10}
      - {series: 'router_paused{job_name="paused"}', values: 1x10}
      - {series: 'router_partitions_delayed{job_name="delayed"}', values: 2x10}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterRecordsStuck}
      - eval_time: 8m
        alertname: RouterRecordsStuck
        exp_alerts:
          - exp_labels: {severity: critical, job_name: bad}
            exp_annotations: {summary: A record was read over five minutes ago and is still not written.}
  - name: RouterNothingCommits
    interval: 1m
    input_series:
      - {series: 'router_transactions_total{job_name="bad",result="aborted"}', values: 0+5x10}
      - {series: 'router_transactions_total{job_name="busy",result="aborted"}', values: 0+1x10}
      - {series: 'router_transactions_total{job_name="busy",result="committed"}', values: 0+9x10}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterNothingCommits}
      - eval_time: 10m
        alertname: RouterNothingCommits
        exp_alerts:
          - exp_labels: {severity: critical, job_name: bad, result: aborted}
            exp_annotations: {summary: Every transaction is aborted.}
  - name: RouterLagGrowing
    interval: 1m
    input_series:
      - {series: 'router_lag{job_name="bad",topic="t",partition="0"}', values: 0+5000x30}
      - {series: 'router_lag{job_name="catching-up",topic="t",partition="0"}', values: 900000-5000x30}
      - {series: 'router_lag{job_name="small",topic="t",partition="0"}', values: 0+5x30}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterLagGrowing}
      - eval_time: 25m
        alertname: RouterLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, job_name: bad}
            exp_annotations: {summary: The job falls further and further behind its input.}
  - name: RouterDeadLetters
    interval: 1m
    input_series:
      - {series: 'router_dead_letters_total{job_name="bad"}', values: 0x10 1x5}
      - {series: 'router_dead_letters_total{job_name="earlier"}', values: 0 9x15}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterDeadLetters}
      - eval_time: 15m
        alertname: RouterDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, job_name: bad}
            exp_annotations: {summary: Records are failing. `router dlq list` says why.}
  - name: RouterDiscardsEverything
    interval: 1m
    input_series:
      - {series: 'router_records_read_total{job_name="bad"}', values: 0+100x30}
      - {series: 'router_records_read_total{job_name="filter"}', values: 0+100x30}
      - {series: 'router_records_discarded_total{job_name="bad"}', values: 0+99x30}
      - {series: 'router_records_discarded_total{job_name="filter"}', values: 0+99x30}
      - {series: 'router_records_written_total{job_name="bad"}', values: 0x30}
      - {series: 'router_records_written_total{job_name="filter"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterDiscardsEverything}
      - eval_time: 30m
        alertname: RouterDiscardsEverything
        exp_alerts:
          - exp_labels: {severity: warning, job_name: bad}
            exp_annotations: {summary: The job reads but writes nothing. `router explain` says why.}
  - name: RouterReloadFailed
    interval: 1m
    input_series:
      - {series: 'router_reloads_total{job_name="bad",result="refused"}', values: 0 0 1x3}
      - {series: 'router_reloads_total{job_name="good",result="applied"}', values: 0+1x5}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterReloadFailed}
      - eval_time: 5m
        alertname: RouterReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, job_name: bad, result: refused}
            exp_annotations: {summary: The files are not what is running. A restart would run them.}
  - name: RouterRebalancing
    interval: 1m
    input_series:
      - {series: 'router_rebalances_total{job_name="bad"}', values: 0+2x15}
      - {series: 'router_rebalances_total{job_name="deployed"}', values: 0 2x15}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterRebalancing}
      - eval_time: 15m
        alertname: RouterRebalancing
        exp_alerts:
          - exp_labels: {severity: warning, job_name: bad}
            exp_annotations: {summary: Members of the group keep coming and going.}
  - name: RouterThrottled
    interval: 1m
    input_series:
      - {series: 'router_throttled_seconds_total{job_name="bad",side="output"}', values: 0+50x25}
      - {series: 'router_throttled_seconds_total{job_name="seldom",side="output"}', values: 0+1x25}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterThrottled}
      - eval_time: 25m
        alertname: RouterThrottled
        exp_alerts:
          - exp_labels: {severity: warning, job_name: bad, side: output}
            exp_annotations: {summary: A quota on the brokers holds the job back for over half of the time.}
  - name: RouterLeftPaused
    interval: 1m
    input_series:
      - {series: 'router_paused{job_name="bad"}', values: 1x65}
      - {series: 'router_paused{job_name="lately"}', values: 0x30 1x35}
    alert_rule_test:
      - {eval_time: 0m, alertname: RouterLeftPaused}
      - eval_time: 62m
        alertname: RouterLeftPaused
        exp_alerts:
          - exp_labels: {severity: warning, job_name: bad}
            exp_annotations: {summary: The job has been paused for an hour.}
