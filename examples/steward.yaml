# yaml-language-server: $schema=/usr/share/rke2-steward/steward.schema.json
# An example for /etc/rancher/rke2/steward.yaml. Every section is optional, and
# what is not named stays as RKE2's own config has it.
version: 1

# Refuse privileged pods, outside kube-system.
podSecurity:
  enforce: baseline

# Pods of namespace "test" run only on nodes labelled env=test.
namespaces:
  test:
    nodeSelector: env=test
