# Prometheus alert rules for rke2-steward. The first expects the scrape job to be named rke2-steward.
groups:
  - name: rke2-steward
    rules:
      - alert: RKE2StewardDown
        expr: up{job="rke2-steward"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The steward on {{ $labels.instance }} does not answer. The policy stays in force, and nothing is repaired or rolled back.
          runbook: Run `systemctl status rke2-steward` there. If it runs, check --web.listen-address and the scrape's credentials.

      - alert: RKE2StewardFailing
        expr: rke2_steward_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The steward on {{ $labels.instance }} fails each time that it looks at the node.
          runbook: Read the error in `journalctl -u rke2-steward`. A full disk or a damaged state.json is the usual cause.

      - alert: RKE2StewardRollbackFailed
        expr: rke2_steward_state{state="stuck"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A change failed on {{ $labels.instance }}, and so did its rollback. No other server will restart.
          runbook: Fix what `rke2-steward status` names there, then run `rke2-steward rollback`.

      - alert: RKE2StewardNodeBroken
        expr: rke2_steward_state{state="broken"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: RKE2 runs on {{ $labels.instance }}, and the node is not healthy.
          runbook: Read the error in `rke2-steward status`. If an edit caused it, `rke2-steward rollback` restores the last proven files.

      - alert: RKE2StewardNextStartFails
        expr: rke2_steward_next_start{result="fails"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: RKE2 on {{ $labels.instance }} would not get through its next start, or a reboot.
          runbook: Run `rke2-steward status` there. Its line "Next start" has the cause.

      - alert: RKE2StewardNextStartHarms
        expr: rke2_steward_next_start{result="harms"} == 1 unless ignoring (result) rke2_steward_hand_edits > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: RKE2's next start on {{ $labels.instance }} would stop something that works now.
          runbook: Run `rke2-steward plan` there. It shows the pending edits, and what they would do.

      - alert: RKE2StewardCertificateExpiring
        expr: min without (name) (rke2_steward_certificate_expiry_timestamp_seconds{kind="leaf"}) - time() < 30 * 86400
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: A certificate of RKE2's on {{ $labels.instance }} has less than 30 days left.
          runbook: Run `rke2-steward status` there. Most often `rke2-steward restart` renews it, and restart.renewCertificates sees to that next time.

      - alert: RKE2StewardCAExpiring
        expr: min without (name) (rke2_steward_certificate_expiry_timestamp_seconds{kind="ca"}) - time() < 365 * 86400
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A CA that {{ $labels.instance }} uses has less than a year left, and no restart renews it.
          runbook: Plan its rotation with `rke2 certificate rotate-ca`, as RKE2's documentation says.

      - alert: RKE2StewardSnapshotOverdue
        expr: max without (severity) (rke2_steward_finding_info{code="snapshot-overdue"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The newest etcd snapshot on {{ $labels.instance }} is older than its schedule allows.
          runbook: Look for the error with `journalctl -u rke2-server -g snapshot` there.

      - alert: RKE2StewardEtcdNearQuota
        expr: rke2_steward_etcd_database_bytes / rke2_steward_etcd_quota_bytes >= 0.8
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: etcd's database on {{ $labels.instance }} is near its quota, at which the cluster takes no more writes.
          runbook: Delete objects that are not needed and defragment, or raise quota-backend-bytes in etcd-arg.

      - alert: RKE2StewardRolledBack
        expr: increase(rke2_steward_restarts_total{outcome="rolled-back"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A change was rolled back on {{ $labels.instance }} in the last hour.
          runbook: Read why in `rke2-steward history`, and fix the policy or the edit.

      - alert: RKE2StewardPolicyNotLive
        expr: rke2_steward_state{state=~"refused|held"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The policy on {{ $labels.instance }} is {{ $labels.state }}, so an earlier one is in force.
          runbook: Fix what `rke2-steward status` reports, or try the same policy again with `rke2-steward apply --retry`.

      - alert: RKE2StewardNotProven
        expr: rke2_steward_proof{result!="passed"} == 1 and ignoring (result, state) rke2_steward_state{state="live"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The policy runs on {{ $labels.instance }}, and its proof is {{ $labels.result }}.
          runbook: Run `rke2-steward status --verify` there. It names what refuses the test pod, or the namespace that differs from the policy.

      - alert: RKE2StewardPolicyMissing
        expr: rke2_steward_revision_info{policy="", revision!=""} unless ignoring (revision, running, state) rke2_steward_state{state="refused"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: steward.yaml is gone or empty on {{ $labels.instance }}, and revision {{ $labels.revision }} stays in force.
          runbook: Put the file back, or remove what it brought with `rke2-steward release`.

      - alert: RKE2StewardChangeBlocked
        # The gates that are left out are closed on purpose, and a worker may wait long for its turn.
        expr: rke2_steward_blocked{gate!~"window|manual|paused|lock"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A change on {{ $labels.instance }} has waited for the gate "{{ $labels.gate }}" for an hour.
          runbook: The line "Waits for" in `rke2-steward status` says what would open it.

      - alert: RKE2StewardStartDelayed
        expr: rke2_steward_state{state=~"starting|changing"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: RKE2 on {{ $labels.instance }} has been {{ $labels.state }} for 30 minutes.
          runbook: Run `rke2-steward status` there. It names the join, the image import or the etcd fault that delays the start.

      - alert: RKE2StewardLockHeld
        # A change and its rollback take at most twice restart.timeout.
        expr: max without (instance) (rke2_steward_lock_age_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: One server has held the cluster's lock for over an hour.
          runbook: Find it with `rke2-steward status --cluster`, and bring it back. If it is gone for good, remove it from the cluster.

      - alert: RKE2StewardConfigErrors
        expr: rke2_steward_finding_info{severity="error", code!~"certificate-.*"} unless ignoring (severity, code, state) rke2_steward_state{state=~"refused|broken"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: RKE2's config on {{ $labels.instance }} has the error {{ $labels.code }}, which any restart or reboot would load.
          runbook: Run `rke2-steward check` there, and do as its fix says.

      - alert: RKE2StewardServersDiffer
        expr: max without (instance, severity) (rke2_steward_finding_info{code="servers-differ"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Servers have different policies or settings, so a pod's fate depends on which one answers.
          runbook: Compare them in `rke2-steward status --cluster`, and copy the same file to each.

      - alert: RKE2StewardNamespaceLoosened
        expr: max without (instance) (rke2_steward_loosened_namespaces) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Someone's labels have taken {{ $value }} namespaces below the Pod Security level that they should have.
          runbook: See which, and who did it, in `rke2-steward status` on a server. Remove the label, or allow it in the policy.

      - alert: RKE2StewardPodBreaksLevel
        expr: max without (instance) (rke2_steward_pods_breaking_level) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Pod Security level of their namespace would refuse {{ $value }} pods that are running.
          runbook: See which in `rke2-steward status` on a server. Find out who made them, and fix or delete them.

      - alert: RKE2StewardNamespaceContested
        expr: max without (instance, severity) (rke2_steward_finding_info{code="namespace-contested"})
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Something keeps undoing the policy's labels or node selector in a namespace.
          runbook: See its name in `rke2-steward status` on the servers, and make it agree with the policy.

      - alert: RKE2StewardIssuerUnusable
        expr: max without (severity) (rke2_steward_finding_info{code="issuer-unusable"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server cannot use an OIDC issuer, so its users cannot log in.
          runbook: See the cause in `rke2-steward status` on that server. RKE2's own rke2.yaml still works.

      - alert: RKE2StewardAuditEventsLost
        expr: max without (severity) (rke2_steward_finding_info{code="audit-events-lost"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Audit events do not reach the log.
          runbook: See the cause in `rke2-steward status` on that server. Free some space, or run `rke2-steward restart` if the log was moved.

      - alert: RKE2StewardAuditLogSpace
        expr: max without (severity) (rke2_steward_finding_info{code="audit-log-space"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The audit log's disk may fill. Events are then lost, or in strict mode the API server refuses requests.
          runbook: Free some space, or lower maxBackup or maxSize under audit.log in the policy.

      - alert: RKE2StewardHandEdit
        expr: rke2_steward_hand_edits > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A file that RKE2 generates was edited on {{ $labels.instance }}, and the next start will drop the edit.
          runbook: Keep it with `rke2-steward adopt --write`, or take it back.

      - alert: RKE2StewardBlockContested
        expr: increase(rke2_steward_repairs_total[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Something keeps undoing the steward's block or files on {{ $labels.instance }}.
          runbook: See which file in `rke2-steward history`, and have the tool that manages it leave it alone.

      - alert: RKE2StewardRestartPending
        expr: rke2_steward_restart_pending == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: RKE2's config on {{ $labels.instance }} has differed from what runs for a day, and any reboot would load it unproven.
          runbook: See the difference in `rke2-steward status`, and make it live with `rke2-steward restart`.

      - alert: RKE2StewardPaused
        expr: rke2_steward_paused == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: The steward on {{ $labels.instance }} has been paused for a day.
          runbook: If that is no longer meant, run `rke2-steward resume`, with --cluster if the cluster was paused.
