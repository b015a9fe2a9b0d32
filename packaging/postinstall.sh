#!/bin/sh
# dpkg passes "configure" and the version before, if any; RPM the number of versions now installed.
# No script of the package restarts RKE2, or touches its config.
set -e
unit=rke2-steward.service
mark=$DPKG_ROOT/var/lib/rke2-steward/removed

case "$1" in configure | 1 | 2) ;; *) exit 0 ;; esac

# An upgrade leaves a daemon that the operator disabled or stopped as it is.
action=try-restart
if [ "$1" = 1 ] || { [ "$1" = configure ] && [ -z "$2" ]; } || [ -e "$mark" ]; then
	systemctl --quiet ${DPKG_ROOT:+--root="$DPKG_ROOT"} enable "$unit" || true
	rm -f "$mark"
	action=restart
	echo "Run 'rke2-steward check' to see what this node enforces. It changes nothing."
fi

if [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ]; then
	# A removal may have left this unit, which would take away a guard that is about to be needed again.
	unguard=rke2-steward-unguard.service
	if [ -e "/etc/systemd/system/$unguard" ]; then
		systemctl --quiet disable --now "$unguard" || true
		rm -f "/etc/systemd/system/$unguard"
	fi
	systemctl daemon-reload || true
	invoke=$(command -v deb-systemd-invoke || echo systemctl) # which heeds policy-rc.d
	"$invoke" "$action" "$unit" || echo "rke2-steward did not start; see: journalctl -u $unit" >&2
fi
