name: rke2-steward
arch: ${ARCH}
platform: linux
version: ${VERSION}
version_schema: none
release: 1
section: admin
priority: optional
maintainer: The rke2-steward maintainers <maintainers@rke2-steward.invalid>
license: Apache-2.0
description: |-
  Keeps an admission policy live on an RKE2 node
  Renders Pod Security and admission-plugin settings from one policy file into
  RKE2's config, and restarts RKE2 safely: checked first, one server at a time,
  proven live, and rolled back if not.
depends:
  - systemd
contents:
  - src: bin/${ARCH}/rke2-steward
    dst: /usr/bin/rke2-steward
    expand: true
    file_info: {mode: 0755}
  - src: systemd/rke2-steward.service
    dst: /usr/lib/systemd/system/rke2-steward.service
    file_info: {mode: 0644}
  - src: examples/steward.yaml
    dst: /usr/share/doc/rke2-steward/examples/steward.yaml
    file_info: {mode: 0644}
  - src: LICENSE
    dst: /usr/share/doc/rke2-steward/LICENSE
    file_info: {mode: 0644}
scripts:
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
  postremove: packaging/postremove.sh
