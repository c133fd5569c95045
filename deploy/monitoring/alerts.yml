# Alert rules for Prometheus. They expect both brokers of each group in a job named tandemq.
groups:
  - name: tandemq
    rules:
      - alert: TandemQNoMaster
        expr: max by (group) (tandemq_serving) == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "Group {{ $labels.group }} has no master; tandemq status says why"}
      - alert: TandemQBrokerDown
        expr: up{job="tandemq"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: TandemQOneCopy
        expr: tandemq_serving == 1 and tandemq_in_sync == 0 and tandemq_nameservers > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Group {{ $labels.group }} has one copy and cannot fail over"}
      - alert: TandemQNameServerDown
        expr: tandemq_nameservers_reachable < tandemq_nameservers
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not reach all name servers"}
      - alert: TandemQNameServerMajorityLost
        expr: 2 * tandemq_nameservers_reachable <= tandemq_nameservers and tandemq_nameservers > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} reaches too few name servers for a failover"}
      - alert: TandemQDiskFull
        expr: tandemq_disk_low == 1
        labels: {severity: critical}
        annotations: {summary: "Sends are refused because the disk of {{ $labels.instance }} is nearly full"}
      - alert: TandemQDiskFilling
        expr: predict_linear(tandemq_disk_free_bytes[30m], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.instance }} will be full within four hours"}
      - alert: TandemQCompactionFailing
        expr: increase(tandemq_compaction_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot give back disk space; its log says why"}
      - alert: TandemQDamaged
        expr: tandemq_damaged == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The data of {{ $labels.instance }} is damaged; tandemq status says what the repair waits for"}
      - alert: TandemQDamageFound
        expr: increase(tandemq_scrub_findings_total[1d]) > 0
        labels: {severity: warning}
        annotations: {summary: "The scrub has found damage on {{ $labels.instance }}; check its disk"}
      - alert: TandemQScrubStalled
        expr: increase(tandemq_scrub_passes_total[1h]) == 0
        for: 1d
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has not checked all of its data for a day"}
      - alert: TandemQCertificateExpiring
        expr: (tandemq_certificate_expiry_timestamp_seconds > 0) - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.instance }} ends within 30 days"}
      - alert: TandemQSlowConfirms
        expr: histogram_quantile(0.99, rate(tandemq_commit_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Confirms in group {{ $labels.group }} take over 250 ms"}
      - alert: TandemQOldMessages
        expr: tandemq_queue_oldest_age_seconds{queue!~".*DLQ.*|TandemQ.Scheduled"} > 3600
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.queue }}{{ $labels.subscription }} has a message that is over an hour old"}
      - alert: TandemQDeadLetters
        expr: tandemq_queue_waiting{queue=~".*DLQ.*"} > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.queue }} has dead letters"}
      - alert: TandemQMessagesDropped
        expr: increase(tandemq_dropped_total{reason=~"rejected|delivery_limit|overflow"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Group {{ $labels.group }} drops messages ({{ $labels.reason }}); its master's log says where"}
      - alert: TandemQSalvage
        expr: min_over_time(tandemq_salvage_waiting[2m]) > 0 or increase(tandemq_salvage_refused_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Fire-and-forget sends on {{ $labels.instance }} wait for a master, or it has refused them"}
      - alert: TandemQConsumerGroupBehind
        expr: tandemq_consumer_group_lag > 1000 and delta(tandemq_consumer_group_lag[15m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.consumer_group }} is behind in {{ $labels.stream }}, and not catching up"}
