#!/bin/sh
# dpkg passes "remove" or "upgrade"; RPM the number of versions that will be left.
set -e
unit=rke2-steward.service
store=/var/lib/rke2-steward

case "$1" in remove | 0) ;; *) exit 0 ;; esac

# A change that lost its daemon would leave an unproven revision armed, and the cluster's lock held.
# Whoever makes a change holds the store's lock until it is proven or rolled back.
if [ -d /run/systemd/system ]; then
	if systemctl --quiet is-active "$unit" && [ -e "$store/lock" ]; then
		flock --wait 2 "$store/lock" true || echo "rke2-steward is at work; waiting up to 5 minutes for it to finish." >&2
		if ! flock --wait 300 "$store/lock" systemctl stop "$unit"; then
			echo "rke2-steward was not removed, since a change is under way. See: rke2-steward status" >&2
			echo "Try again later, or undo the change with: rke2-steward rollback" >&2
			exit 1
		fi
	fi
	systemctl stop "$unit" || true
fi
systemctl --quiet disable "$unit" || true

# dpkg takes a later install for an upgrade, which would leave the daemon disabled.
if [ "$1" = remove ]; then
	(umask 077 && mkdir -p "$store")
	: >"$store/removed"
fi
