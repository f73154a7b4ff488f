telemetry:
  enabled: false

# By default each run would wait up to 5 seconds in the queue.
run_queue:
  dequeue_interval_seconds: 1
  max_concurrent_runs: 4
  tag_concurrency_limits:
    # Neither the night's runs nor a backfill take every slot, so changes go on flowing.
    - key: knowledge-pipeline/nightly
      limit: 2
    - key: dagster/backfill
      limit: 2

# A slow scan does not hold up a release.
sensors:
  use_threads: true
  num_workers: 4

retention:
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30
      success: 30
