#!/bin/sh
set -e
unit=rke2-steward.service

case "$1" in remove | 0) ;; *) exit 0 ;; esac

if [ -d /run/systemd/system ]; then
	systemctl stop "$unit" || true
fi
systemctl --quiet disable "$unit" || true

# dpkg takes a later install for an upgrade, which would leave the daemon disabled.
mkdir -p /var/lib/rke2-steward
chmod 700 /var/lib/rke2-steward
: >/var/lib/rke2-steward/removed
