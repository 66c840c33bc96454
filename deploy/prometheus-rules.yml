groups:
  - name: bestbefore
    rules:
      - alert: SeedCritical
        expr: bestbefore_seed_alert_severity == 2
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.seed }} has no usable data, a stopped job, or stale content that has escalated"
      - alert: SeedContentStale
        expr: >
          bestbefore_seed_status{status="STALE_CONTENT"} == 1
          and on (seed) bestbefore_seed_alert_severity > 0
        for: 10m
        labels: {severity: chat}
        annotations:
          summary: "{{ $labels.seed }} serves old content (cause: {{ $labels.cause }})"
      - alert: SeedIncomplete
        expr: >
          bestbefore_seed_status{status=~"COVERAGE_PARTIAL|REDIS_PARTIAL"} == 1
          and on (seed) bestbefore_seed_alert_severity > 0
        for: 10m
        labels: {severity: chat}
        annotations:
          summary: "{{ $labels.seed }} is incomplete or cannot be read (cause: {{ $labels.cause }})"
      - alert: SeedNearItsContentBudget
        expr: >
          (time() - bestbefore_seed_newest_item_timestamp_seconds)
          / bestbefore_seed_max_content_age_seconds > 0.9 < 1
          unless on (seed) bestbefore_seed_muted == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.seed }} has used {{ $value | humanizePercentage }} of its content budget"
      - alert: BestbeforeIsBlind
        expr: bestbefore_store_up == 0 or absent(bestbefore_store_up) or bestbefore_unread_files > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: bestbefore is down, or cannot read its store or a team's file
