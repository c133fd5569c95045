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
