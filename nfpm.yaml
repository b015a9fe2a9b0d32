# The Makefile adds the contents, which packaging/files.sh lists.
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
  Renders Pod Security, admission plugins, audit logging and single sign-on from
  one policy file into RKE2's config, and restarts RKE2 safely: checked first,
  one server at a time, proven live, and rolled back if not.
changelog: bin/share/changelog.yaml
scripts:
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
  postremove: packaging/postremove.sh
rpm:
  group: System/Management
  buildhost: rke2-steward.invalid # the default is this machine's name, which would make builds differ
overrides:
  rpm:
    depends: [systemd >= 239, util-linux]
  deb:
    depends: [systemd (>= 239), dbus | dbus-system-bus]
