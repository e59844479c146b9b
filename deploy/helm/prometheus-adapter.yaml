# Values for the chart prometheus-community/prometheus-adapter: the metric that whelk's autoscaler
# reads. It is the mean time for which a pod's requests of the last minute waited for an instance,
# and 0 for a pod that had no request or has no model loaded.
rules:
  custom:
    - seriesQuery: whelk_queue_duration_seconds_count{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: .*, as: whelk_queue_seconds}
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(whelk_queue_duration_seconds_sum{<<.LabelMatchers>>}[1m]))
        / (sum by (<<.GroupBy>>) (rate(whelk_queue_duration_seconds_count{<<.LabelMatchers>>}[1m])) > 0)
        or 0 * max by (<<.GroupBy>>) (up{<<.LabelMatchers>>} == 1)
