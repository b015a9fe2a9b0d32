#!/bin/sh
# Usage: install.sh install|uninstall DESTDIR PREFIX
# For hosts without dpkg or rpm. Unlike the packages, it starts and stops nothing.
set -eu
action=$1 prefix=$3 root=$2$3

case "$prefix" in *[!A-Za-z0-9/._+-]* | [!/]*)
	echo "PREFIX goes into the unit, so it must be an absolute path with no spaces or other special characters." >&2
	exit 2
	;;
esac

. packaging/files.sh

put() { install -D -m "$1" "$2" "$root/$3"; }
take() { rm -f "$root/$3"; }

if [ "$action" = uninstall ]; then
	each_file plain bin/rke2-steward take
	# An uninstall needs no build, and without one the list has no man pages.
	rm -f "$root"/share/man/man8/rke2-steward*.8.gz "$root/share/man/man5/steward.yaml.5.gz"
	rm -rf "$root/share/rke2-steward" "$root/share/doc/rke2-steward"
	exit
fi

each_file plain bin/rke2-steward put
unit=lib/systemd/system/rke2-steward.service
sed -i "s|=/usr/|=$prefix/|" "$root/$unit" "$root/share/doc/rke2-steward/examples/steward.yaml"
echo "Installed in $root. To start the daemon, or its new version:"
echo "  systemctl enable $prefix/$unit && systemctl daemon-reload && systemctl restart rke2-steward"
