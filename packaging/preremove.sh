#!/bin/sh
# dpkg passes "remove" or "upgrade"; RPM the number of versions that will be left.
set -e
unit=rke2-steward.service
store=$DPKG_ROOT/var/lib/rke2-steward

case "$1" in remove | 0) ;; *) exit 0 ;; esac

# RKE2's uninstall script removes every RPM named rke2-*, and so no steward is left to see what it does next.
uninstalling_rke2() {
	pid=$$
	while [ "${pid:-0}" -gt 1 ]; do
		tr '\0' '\n' <"/proc/$pid/cmdline" | head -n 3 | grep -q 'rke2-uninstall\.sh$' && return 0
		pid=$(sed -n 's/^PPid:[[:space:]]*//p' "/proc/$pid/status")
	done 2>/dev/null
	return 1
}

# A change that lost its steward would leave an unproven revision armed, and the cluster's lock held.
# The daemon or command that makes one holds the store's lock until it is proven or rolled back.
if [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ]; then
	if [ -e "$store/lock" ]; then
		exec 9<"$store/lock"
		flock --wait 2 9 || echo "rke2-steward is at work; waiting up to 5 minutes for it to finish." >&2
		if ! flock --wait 300 9; then
			echo "rke2-steward was not removed, since a change is under way. See: rke2-steward status" >&2
			echo "Try again later, or undo the change with: rke2-steward rollback" >&2
			exit 1
		fi
	fi
	systemctl stop "$unit" || true
	if ! uninstalling_rke2 && ! rke2-steward sign-off; then
		echo "The cluster was not told of the removal, so it may go on showing this node's last report." >&2
	fi
	# sign-off leaves this unit if it could not take away the guard that holds the pods of new namespaces.
	unguard=rke2-steward-unguard.service
	if [ -e "/etc/systemd/system/$unguard" ]; then
		systemctl --quiet enable "$unguard" || true
		if systemctl --quiet is-active rke2-server.service; then
			systemctl start "$unguard" || true
		fi
		echo "$unguard removes that guard once the API server answers, and then deletes itself." >&2
	fi
fi
systemctl --quiet ${DPKG_ROOT:+--root="$DPKG_ROOT"} disable "$unit" || true

if [ -z "$DPKG_ROOT" ] && uninstalling_rke2; then
	rm -rf "$store/state.json" "$store/parts" "$store/saved" /run/rke2-steward
	echo "RKE2 is being uninstalled, so rke2-steward's history and its copies of tokens and passwords were deleted." >&2
fi

if grep -qs '^  "journal":' "$store/state.json"; then
	echo "Warning: a change of rke2-steward's is stuck, or waits for RKE2 to be started. It stays unfinished," >&2
	echo "and may hold the cluster's lock, until the package is installed again. A purge would delete its way back." >&2
fi

# dpkg takes a later install for an upgrade, which would leave the daemon disabled.
if [ "$1" = remove ]; then
	(umask 077 && mkdir -p "$store" && touch "$store/removed") || true
fi
