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
contents:
  - src: bin/${ARCH}/rke2-steward
    dst: /usr/bin/rke2-steward
    expand: true
    file_info: {mode: 0755}
  - {src: systemd/rke2-steward.service, dst: /usr/lib/systemd/system/rke2-steward.service, file_info: &plain {mode: 0644}}

  - {dst: /usr/share/rke2-steward, type: dir, file_info: &folder {mode: 0755}}
  - {src: bin/share/steward.schema.json, dst: /usr/share/rke2-steward/steward.schema.json, file_info: *plain}
  - {src: packaging/monitoring/alerts.yaml, dst: /usr/share/rke2-steward/alerts.yaml, file_info: *plain}
  - {src: packaging/monitoring/dashboard.json, dst: /usr/share/rke2-steward/dashboard.json, file_info: *plain}

  - {src: bin/share/completion.bash, dst: /usr/share/bash-completion/completions/rke2-steward, file_info: *plain}
  - {src: bin/share/completion.fish, dst: /usr/share/fish/vendor_completions.d/rke2-steward.fish, file_info: *plain}
  - {src: bin/share/completion.zsh, dst: /usr/share/zsh/vendor-completions/_rke2-steward, file_info: *plain, packager: deb}
  - {src: bin/share/completion.zsh, dst: /usr/share/zsh/site-functions/_rke2-steward, file_info: *plain, packager: rpm}

  - {dst: /usr/share/doc/rke2-steward, type: dir, file_info: *folder}
  - {dst: /usr/share/doc/rke2-steward/docs, type: dir, file_info: *folder}
  - {dst: /usr/share/doc/rke2-steward/docs/guides, type: dir, file_info: *folder}
  - {dst: /usr/share/doc/rke2-steward/docs/reference, type: dir, file_info: *folder}
  - {dst: /usr/share/doc/rke2-steward/examples, type: dir, file_info: *folder}
  - {src: bin/share/man/man5/*, dst: /usr/share/man/man5/, file_info: *plain}
  - {src: bin/share/man/man8/*, dst: /usr/share/man/man8/, file_info: *plain}
  - {src: README.md, dst: /usr/share/doc/rke2-steward/README.md, file_info: *plain}
  - {src: CONTRIBUTING.md, dst: /usr/share/doc/rke2-steward/CONTRIBUTING.md, file_info: *plain}
  - {src: docs/guides/*.md, dst: /usr/share/doc/rke2-steward/docs/guides/, file_info: *plain}
  - {src: docs/reference/*.md, dst: /usr/share/doc/rke2-steward/docs/reference/, file_info: *plain}
  - {src: examples/steward.yaml, dst: /usr/share/doc/rke2-steward/examples/steward.yaml, file_info: *plain}

  - {src: packaging/copyright, dst: /usr/share/doc/rke2-steward/copyright, file_info: *plain, packager: deb}
  - {src: bin/share/THIRD-PARTY-LICENSES, dst: /usr/share/doc/rke2-steward/THIRD-PARTY-LICENSES, file_info: *plain, packager: deb}
  - {src: packaging/lintian-overrides, dst: /usr/share/lintian/overrides/rke2-steward, file_info: *plain, packager: deb}
  - {dst: /usr/share/licenses/rke2-steward, type: dir, file_info: *folder, packager: rpm}
  - {src: LICENSE, dst: /usr/share/licenses/rke2-steward/LICENSE, file_info: *plain, type: license, packager: rpm}
  - {src: bin/share/THIRD-PARTY-LICENSES, dst: /usr/share/licenses/rke2-steward/THIRD-PARTY-LICENSES, file_info: *plain, type: license, packager: rpm}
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
