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

# each DO calls DO MODE SOURCE TARGET for every file.
each() {
	"$1" 755 bin/rke2-steward bin/rke2-steward
	"$1" 644 systemd/rke2-steward.service lib/systemd/system/rke2-steward.service
	"$1" 644 bin/share/completion.bash share/bash-completion/completions/rke2-steward
	"$1" 644 bin/share/completion.zsh share/zsh/site-functions/_rke2-steward
	"$1" 644 bin/share/completion.fish share/fish/vendor_completions.d/rke2-steward.fish
	for file in bin/share/steward.schema.json packaging/monitoring/alerts.yaml packaging/monitoring/dashboard.json; do
		"$1" 644 "$file" "share/rke2-steward/${file##*/}"
	done
	"$1" 644 bin/share/THIRD-PARTY-LICENSES share/doc/rke2-steward/THIRD-PARTY-LICENSES
	for file in LICENSE README.md CONTRIBUTING.md docs/*/*.md examples/steward.yaml; do
		"$1" 644 "$file" "share/doc/rke2-steward/$file"
	done
}

put() { install -D -m "$1" "$2" "$root/$3"; }
take() { rm -f "$root/$3"; }

if [ "$action" = uninstall ]; then
	each take
	rm -f "$root"/share/man/man8/rke2-steward*.8.gz "$root/share/man/man5/steward.yaml.5.gz"
	rm -rf "$root/share/rke2-steward" "$root/share/doc/rke2-steward"
	exit
fi

each put
for page in bin/share/man/*/*; do
	put 644 "$page" "${page#bin/}"
done
unit=lib/systemd/system/rke2-steward.service
sed -i "s|=/usr/|=$prefix/|" "$root/$unit" "$root/share/doc/rke2-steward/examples/steward.yaml"
echo "Installed in $root. To start the daemon, or its new version:"
echo "  systemctl enable $prefix/$unit && systemctl daemon-reload && systemctl restart rke2-steward"
