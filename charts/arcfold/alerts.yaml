# A Prometheus rule file. The chart replaces ARCFOLD_JOB with the job name of its PodMonitor.
groups:
  - name: arcfold
    rules:
      - alert: ArcfoldControllerUnavailable
        # No `for`: the controller has waited out a restart before it says so.
        expr: max by (part) (arcfold_controller_unavailable) == 1
        labels: { severity: critical }
        annotations:
          summary: arcfold has no {{ $labels.part }} at work, so no runner is started.
          description: Running jobs go on. Run `arcfold explain` for the fix.
      - alert: ArcfoldScaleSetNotReady
        # Without the reason, so that a change from one fault to another does not restart the wait.
        expr: max by (namespace, name) (arcfold_ready{reason!~"Serving|Paused|Deleting|ControllerUnavailable"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Scale set {{ $labels.namespace }}/{{ $labels.name }} has not been ready for 10 minutes.
          description: Run `arcfold explain {{ $labels.namespace }}/{{ $labels.name }}`.
      - alert: ArcfoldJobsWaiting
        expr: |
          max by (namespace, name) (arcfold_oldest_waiting_job_age_seconds) > 900
          and max by (namespace, name) (arcfold_waiting_jobs) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A job of {{ $labels.namespace }}/{{ $labels.name }} has waited over 15 minutes for a runner.
          description: Run `arcfold explain {{ $labels.namespace }}/{{ $labels.name }}`, which says why no runner takes it.
      - alert: ArcfoldAtMaxRunners
        # A share of the time, since a full set dips below its maximum between two jobs.
        expr: avg_over_time((max by (namespace, name) (arcfold_at_max_runners))[10m:30s]) >= 0.8
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: Scale set {{ $labels.namespace }}/{{ $labels.name }} has been at its maximum for over 20 minutes.
          description: Further jobs queue at GitHub, where no metric counts them. Raise maxRunners if they wait too long.
      - alert: ArcfoldJobsLost
        expr: sum(increase(arcfold_lost_jobs_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A runner died during its job in the last 15 minutes.
          description: The JobLost Event, or that line of a worker's log, names the set, the job and the cause.
      - alert: ArcfoldNotPolling
        expr: min by (namespace, name) (arcfold_seconds_since_last_poll) > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Scale set {{ $labels.namespace }}/{{ $labels.name }} has not heard from GitHub for 5 minutes.
          description: It gets no jobs meanwhile. Run `arcfold explain {{ $labels.namespace }}/{{ $labels.name }}`.
      - alert: ArcfoldFallingBehind
        expr: max(arcfold_fold_lag_seconds) > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Events wait over 30 seconds for a worker.
          description: Raise roles.work.replicas or the workers' CPU, and check Redis.
      - alert: ArcfoldCommandsFailing
        expr: sum(rate(arcfold_command_errors_total[5m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Calls to Kubernetes or GitHub keep failing.
          description: Run `arcfold status`, and read the workers' logs.
      - alert: ArcfoldRoleDown
        expr: |
          absent(up{job="ARCFOLD_JOB", container="watch"} == 1)
          or absent(up{job="ARCFOLD_JOB", container="listen"} == 1)
          or absent(up{job="ARCFOLD_JOB", container="work"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No pod of one of arcfold's three roles answers.
          description: No new runner starts meanwhile. The last log line of a pod that cannot start names the fix.
