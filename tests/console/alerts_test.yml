rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  # A healthy pair loses its slave after 10 minutes, and its master after 20.
  - interval: 1m
    input_series:
      - {series: 'tandemq_serving{group="g",instance="a"}', values: 1x20 0x10}
      - {series: 'tandemq_in_sync{group="g",instance="a"}', values: 1x10 0x20}
      - {series: 'tandemq_nameservers{group="g",instance="a"}', values: 3x30}
      - {series: 'tandemq_nameservers_reachable{group="g",instance="a"}', values: 3x20 1x10}
      - {series: 'tandemq_serving{group="alone",instance="c"}', values: 1x30}
      - {series: 'tandemq_in_sync{group="alone",instance="c"}', values: 0x30}
      - {series: 'tandemq_nameservers{group="alone",instance="c"}', values: 0x30}
      - {series: 'tandemq_nameservers_reachable{group="alone",instance="c"}', values: 0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: [{labels: '{alertname="TandemQOneCopy"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="TandemQNoMaster"}', value: 1}
          - {labels: '{alertname="TandemQNameServerDown"}', value: 1}
          - {labels: '{alertname="TandemQNameServerMajorityLost"}', value: 1}
  # One consumer group has stopped, one is catching up, and one keeps close.
  - interval: 1m
    input_series:
      - {series: 'tandemq_consumer_group_lag{stream="s",consumer_group="stopped"}', values: 2000+100x40}
      - {series: 'tandemq_consumer_group_lag{stream="s",consumer_group="gaining"}', values: 9000-100x40}
      - {series: 'tandemq_consumer_group_lag{stream="s",consumer_group="close"}', values: 50x40}
    promql_expr_test:
      - expr: count by (alertname, consumer_group) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples: [{labels: '{alertname="TandemQConsumerGroupBehind",consumer_group="stopped"}', value: 1}]
  # A queue overflows for a while. Repeats are dropped all the time, which is no trouble.
  - interval: 1m
    input_series:
      - {series: 'tandemq_dropped_total{reason="overflow"}', values: 0x5 7x30}
      - {series: 'tandemq_dropped_total{reason="duplicate"}', values: 0+3x35}
    promql_expr_test:
      - expr: count by (alertname, reason) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="TandemQMessagesDropped",reason="overflow"}', value: 1}]
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
  # A former master has sends for a moment, and later the master refuses one.
  - interval: 1m
    input_series:
      - {series: 'tandemq_salvage_waiting{instance="a"}', values: 0x5 9 0x30}
      - {series: 'tandemq_salvage_refused_total{instance="a"}', values: 0x10 1x25}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 6m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="TandemQSalvage"}', value: 1}]
  # Broker a repairs its damage at once, and b cannot. Compaction fails once on a, and again and again on b.
  - interval: 1m
    input_series:
      - {series: 'tandemq_damaged{instance="a"}', values: 0x5 1 0x30}
      - {series: 'tandemq_damaged{instance="b"}', values: 0x5 1x30}
      - {series: 'tandemq_scrub_findings_total{instance="a"}', values: 0x5 1x30}
      - {series: 'tandemq_compaction_failures_total{instance="a"}', values: 0x5 1x30}
      - {series: 'tandemq_compaction_failures_total{instance="b"}', values: 0+4x35}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TandemQDamageFound",instance="a"}', value: 1}
          - {labels: '{alertname="TandemQDamaged",instance="b"}', value: 1}
          - {labels: '{alertname="TandemQCompactionFailing",instance="b"}', value: 1}
  # The scrub of a comes round every 22 hours, and that of b has stopped.
  - interval: 4m
    input_series:
      - {series: 'tandemq_scrub_passes_total{instance="a"}', values: 0x100 1x330 2x100}
      - {series: 'tandemq_scrub_passes_total{instance="b"}', values: 3x530}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 28h
        exp_samples: [{labels: '{alertname="TandemQScrubStalled",instance="b"}', value: 1}]
