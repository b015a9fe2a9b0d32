token: first-token
# BEGIN rke2-steward: generated from steward.yaml; edit that file instead
pod-security-admission-config-file: /etc/rancher/rke2/steward/e59663e64340/admission.yaml
kube-apiserver-arg+:
  - enable-admission-plugins-=NodeRestriction,PodNodeSelector
  - event-ttl=2h
  - audit-policy-file=/etc/rancher/rke2/steward/e59663e64340/audit.yaml
  - audit-log-path=/var/lib/rancher/rke2/server/logs/audit.log
  - audit-log-maxage=30
  - audit-log-maxbackup=10
  - audit-log-maxsize=100
  - permit-port-sharing=true
private-registry: /etc/rancher/rke2/steward/e59663e64340/registries.yaml
# END rke2-steward
