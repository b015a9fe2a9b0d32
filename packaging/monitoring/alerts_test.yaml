# promtool test rules alerts_test.yaml
# Each alert is looked at once while it must be quiet, and once when it must fire.
rule_files: [alerts.yaml]
tests:
  - name: RKE2StewardDown
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="rke2-steward"}', values: 1+0x4 0+0x20}
      - {series: 'up{instance="a", job="other"}', values: 0+0x25}
    alert_rule_test: [{alertname: RKE2StewardDown, eval_time: 14m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardDown", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{instance="a", job="rke2-steward", severity="warning"}', value: 1}]

  - name: RKE2StewardFailing
    interval: 1m
    input_series:
      - {series: 'rke2_steward_up{instance="a"}', values: 1+0x4 0+0x20}
    alert_rule_test: [{alertname: RKE2StewardFailing, eval_time: 14m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardRollbackFailed
    interval: 1m
    input_series:
      - {series: 'rke2_steward_state{instance="a", state="stuck"}', values: 0+0x4 1+0x5}
      - {series: 'rke2_steward_state{instance="a", state="changing"}', values: 1+0x4 0+0x5}
    alert_rule_test: [{alertname: RKE2StewardRollbackFailed, eval_time: 5m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardRollbackFailed", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{instance="a", state="stuck", severity="critical"}', value: 1}]

  - name: RKE2StewardNodeBroken
    interval: 1m
    input_series:
      - {series: 'rke2_steward_state{instance="a", state="broken"}', values: 0+0x4 1+0x10}
    alert_rule_test: [{alertname: RKE2StewardNodeBroken, eval_time: 9m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardNodeBroken", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{instance="a", state="broken", severity="critical"}', value: 1}]

  - name: RKE2StewardStartDelayed
    interval: 1m
    input_series:
      - {series: 'rke2_steward_state{instance="a", state="changing"}', values: 0+0x4 1+0x40}
    alert_rule_test: [{alertname: RKE2StewardStartDelayed, eval_time: 34m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardStartDelayed", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{instance="a", state="changing", severity="warning"}', value: 1}]

  - name: RKE2StewardRolledBack
    interval: 1m
    input_series:
      - {series: 'rke2_steward_restarts_total{instance="a", outcome="rolled-back"}', values: 2+0x9 3+0x80}
      - {series: 'rke2_steward_restarts_total{instance="a", outcome="live"}', values: 0+1x90}
    alert_rule_test: [{alertname: RKE2StewardRolledBack, eval_time: 71m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardRolledBack", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{instance="a", outcome="rolled-back", severity="warning"}', value: 1}]

  - name: RKE2StewardPolicyNotLive
    interval: 1m
    input_series:
      - {series: 'rke2_steward_state{instance="a", state="held"}', values: 1+0x40}
      - {series: 'rke2_steward_state{instance="b", state="waiting"}', values: 1+0x40}
    alert_rule_test: [{alertname: RKE2StewardPolicyNotLive, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardPolicyNotLive", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="a", state="held", severity="warning"}', value: 1}]

  - name: RKE2StewardPolicyMissing
    interval: 1m
    input_series:
      - {series: 'rke2_steward_revision_info{instance="a", revision="r", running="r"}', values: 1+0x40}
      - {series: 'rke2_steward_revision_info{instance="b", revision="r", running="r"}', values: 1+0x40}
      - {series: 'rke2_steward_state{instance="b", state="refused"}', values: 1+0x40}
      - {series: 'rke2_steward_revision_info{instance="c", policy="p", revision="r", running="r"}', values: 1+0x40}
      - {series: 'rke2_steward_revision_info{instance="d"}', values: 1+0x40}
    alert_rule_test: [{alertname: RKE2StewardPolicyMissing, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardPolicyMissing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="a", revision="r", running="r", severity="warning"}', value: 1}]

  - name: RKE2StewardChangeBlocked
    interval: 1m
    input_series:
      - {series: 'rke2_steward_blocked{instance="a", gate="etcd"}', values: 1+0x70}
      - {series: 'rke2_steward_blocked{instance="a", gate="window"}', values: 1+0x70}
    alert_rule_test: [{alertname: RKE2StewardChangeBlocked, eval_time: 59m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardChangeBlocked", alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{gate="etcd", instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardLockHeld
    interval: 1m
    input_series:
      - {series: 'rke2_steward_lock_age_seconds{instance="a"}', values: 0+60x70}
      - {series: 'rke2_steward_lock_age_seconds{instance="b"}', values: 0+60x70}
    alert_rule_test: [{alertname: RKE2StewardLockHeld, eval_time: 60m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardLockHeld", alertstate="firing"})
        eval_time: 61m
        exp_samples: [{labels: '{severity="warning"}', value: 1}]

  - name: RKE2StewardConfigErrors
    interval: 1m
    input_series:
      - {series: 'rke2_steward_finding_info{instance="a", code="file-missing", severity="error"}', values: 1+0x40}
      - {series: 'rke2_steward_state{instance="a", state="refused"}', values: 0+0x40}
      - {series: 'rke2_steward_finding_info{instance="b", code="file-missing", severity="error"}', values: 1+0x40}
      - {series: 'rke2_steward_state{instance="b", state="refused"}', values: 1+0x40}
    alert_rule_test: [{alertname: RKE2StewardConfigErrors, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardConfigErrors", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{code="file-missing", instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardServersDiffer
    interval: 1m
    input_series:
      - {series: 'rke2_steward_finding_info{instance="a", code="servers-differ", severity="warning"}', values: 1+0x70}
      - {series: 'rke2_steward_finding_info{instance="b", code="servers-differ", severity="warning"}', values: 1+0x70}
    alert_rule_test: [{alertname: RKE2StewardServersDiffer, eval_time: 59m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardServersDiffer", alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{code="servers-differ", severity="warning"}', value: 1}]

  - name: RKE2StewardHandEdit
    interval: 1m
    input_series:
      - {series: 'rke2_steward_hand_edits{instance="a"}', values: 0+0x4 2+0x40}
    alert_rule_test: [{alertname: RKE2StewardHandEdit, eval_time: 34m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardHandEdit", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardBlockContested
    interval: 1m
    input_series:
      - {series: 'rke2_steward_repairs_total{instance="a"}', values: 0+0x69 1+0x9 2+0x9 3+0x9}
    alert_rule_test: [{alertname: RKE2StewardBlockContested, eval_time: 89m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardBlockContested", alertstate="firing"})
        eval_time: 90m
        exp_samples: [{labels: '{instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardRestartPending
    interval: 1m
    input_series:
      - {series: 'rke2_steward_restart_pending{instance="a"}', values: 1+0x1440}
    alert_rule_test: [{alertname: RKE2StewardRestartPending, eval_time: 23h59m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardRestartPending", alertstate="firing"})
        eval_time: 24h
        exp_samples: [{labels: '{instance="a", severity="info"}', value: 1}]

  - name: RKE2StewardNotProven
    interval: 1m
    input_series:
      - {series: 'rke2_steward_proof{instance="a", result="inconclusive"}', values: 1+0x30}
      - {series: 'rke2_steward_state{instance="a", state="live"}', values: 1+0x30}
      - {series: 'rke2_steward_proof{instance="b", result="passed"}', values: 1+0x30}
      - {series: 'rke2_steward_state{instance="b", state="live"}', values: 1+0x30}
      - {series: 'rke2_steward_proof{instance="c", result="failed"}', values: 1+0x30}
      - {series: 'rke2_steward_state{instance="c", state="live"}', values: 0+0x30}
    alert_rule_test: [{alertname: RKE2StewardNotProven, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardNotProven", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="a", result="inconclusive", severity="warning"}', value: 1}]

  - name: RKE2StewardPaused
    interval: 1m
    input_series:
      - {series: 'rke2_steward_paused{instance="a"}', values: 1+0x1440}
    alert_rule_test: [{alertname: RKE2StewardPaused, eval_time: 23h59m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardPaused", alertstate="firing"})
        eval_time: 24h
        exp_samples: [{labels: '{instance="a", severity="info"}', value: 1}]

  - name: RKE2StewardNamespaceLoosened
    interval: 1m
    input_series:
      - {series: 'rke2_steward_loosened_namespaces{instance="a", job="one"}', values: 2+0x10}
      - {series: 'rke2_steward_loosened_namespaces{instance="b", job="one"}', values: 2+0x10}
      - {series: 'rke2_steward_loosened_namespaces{instance="c", job="two"}', values: 0+0x10}
    alert_rule_test: [{alertname: RKE2StewardNamespaceLoosened, eval_time: 9m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardNamespaceLoosened", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="one", severity="warning"}', value: 1}]

  - name: RKE2StewardPodBreaksLevel
    interval: 1m
    input_series:
      - {series: 'rke2_steward_pods_breaking_level{instance="a", job="one"}', values: 2+0x10}
      - {series: 'rke2_steward_pods_breaking_level{instance="c", job="two"}', values: 0+0x10}
    alert_rule_test: [{alertname: RKE2StewardPodBreaksLevel, eval_time: 9m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardPodBreaksLevel", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="one", severity="warning"}', value: 1}]

  - name: RKE2StewardNamespaceContested
    interval: 1m
    input_series:
      - {series: 'rke2_steward_finding_info{instance="a", severity="warning", code="namespace-contested"}', values: 1+0x20}
    alert_rule_test: [{alertname: RKE2StewardNamespaceContested, eval_time: 19m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardNamespaceContested", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{code="namespace-contested", severity="warning"}', value: 1}]

  - name: RKE2StewardIssuerUnusable
    interval: 1m
    input_series:
      - {series: 'rke2_steward_finding_info{instance="a", severity="warning", code="issuer-unusable"}', values: 1+0x10}
    alert_rule_test: [{alertname: RKE2StewardIssuerUnusable, eval_time: 9m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardIssuerUnusable", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{code="issuer-unusable", instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardAuditEventsLost
    interval: 1m
    input_series:
      - {series: 'rke2_steward_finding_info{instance="a", severity="warning", code="audit-events-lost"}', values: 1+0x10}
    alert_rule_test: [{alertname: RKE2StewardAuditEventsLost, eval_time: 9m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardAuditEventsLost", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{code="audit-events-lost", instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardAuditLogSpace
    interval: 1m
    input_series:
      - {series: 'rke2_steward_finding_info{instance="a", severity="warning", code="audit-log-space"}', values: 1+0x10}
    alert_rule_test: [{alertname: RKE2StewardAuditLogSpace, eval_time: 9m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardAuditLogSpace", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{code="audit-log-space", instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardNextStartFails
    interval: 1m
    input_series:
      - {series: 'rke2_steward_next_start{instance="a", result="fails"}', values: 1+0x2}
      - {series: 'rke2_steward_next_start{instance="b", result="unknown"}', values: 1+0x2}
    alert_rule_test: [{alertname: RKE2StewardNextStartFails, eval_time: 1m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardNextStartFails", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{instance="a", result="fails", severity="critical"}', value: 1}]

  - name: RKE2StewardNextStartHarms
    interval: 1m
    input_series:
      - {series: 'rke2_steward_next_start{instance="a", result="harms"}', values: 1+0x30}
      - {series: 'rke2_steward_next_start{instance="b", result="harms"}', values: 1+0x30}
      - {series: 'rke2_steward_hand_edits{instance="b"}', values: 1+0x30}
    alert_rule_test: [{alertname: RKE2StewardNextStartHarms, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardNextStartHarms", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="a", result="harms", severity="warning"}', value: 1}]

  - name: RKE2StewardCertificateExpiring
    interval: 1m
    input_series:
      - {series: 'rke2_steward_certificate_expiry_timestamp_seconds{instance="a", kind="leaf", name="client-admin"}', values: 2000000+0x30}
      - {series: 'rke2_steward_certificate_expiry_timestamp_seconds{instance="a", kind="leaf", name="supervisor"}', values: 2000000+0x30}
      - {series: 'rke2_steward_certificate_expiry_timestamp_seconds{instance="b", kind="leaf", name="client-admin"}', values: 3000000+0x30}
    alert_rule_test: [{alertname: RKE2StewardCertificateExpiring, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardCertificateExpiring", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="a", kind="leaf", severity="critical"}', value: 1}]

  - name: RKE2StewardCAExpiring
    interval: 1m
    input_series:
      - {series: 'rke2_steward_certificate_expiry_timestamp_seconds{instance="a", kind="ca", name="server-ca"}', values: 30000000+0x30}
      - {series: 'rke2_steward_certificate_expiry_timestamp_seconds{instance="b", kind="leaf", name="client-admin"}', values: 30000000+0x30}
    alert_rule_test: [{alertname: RKE2StewardCAExpiring, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardCAExpiring", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="a", kind="ca", severity="warning"}', value: 1}]

  - name: RKE2StewardSnapshotOverdue
    interval: 1m
    input_series:
      - {series: 'rke2_steward_finding_info{instance="a", severity="warning", code="snapshot-overdue"}', values: 1+0x30}
    alert_rule_test: [{alertname: RKE2StewardSnapshotOverdue, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardSnapshotOverdue", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{code="snapshot-overdue", instance="a", severity="warning"}', value: 1}]

  - name: RKE2StewardEtcdNearQuota
    interval: 1m
    input_series:
      - {series: 'rke2_steward_etcd_database_bytes{instance="a"}', values: 85+0x30}
      - {series: 'rke2_steward_etcd_quota_bytes{instance="a"}', values: 100+0x30}
      - {series: 'rke2_steward_etcd_database_bytes{instance="b"}', values: 70+0x30}
      - {series: 'rke2_steward_etcd_quota_bytes{instance="b"}', values: 100+0x30}
    alert_rule_test: [{alertname: RKE2StewardEtcdNearQuota, eval_time: 29m}]
    promql_expr_test:
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="RKE2StewardEtcdNearQuota", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="a", severity="warning"}', value: 1}]
