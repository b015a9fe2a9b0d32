# shellcheck shell=sh
# The one list of the files that are shipped. install.sh and contents.sh read it.

# each_file LAYOUT PROGRAM VISIT calls VISIT MODE SOURCE TARGET for every file. TARGET is below the prefix.
# LAYOUT is deb, rpm, or plain for `make install`. PROGRAM is the binary to ship.
each_file() {
	layout=$1 program=$2 visit=$3

	"$visit" 0755 "$program" bin/rke2-steward
	"$visit" 0644 systemd/rke2-steward.service lib/systemd/system/rke2-steward.service
	"$visit" 0644 bin/share/completion.bash share/bash-completion/completions/rke2-steward
	"$visit" 0644 bin/share/completion.fish share/fish/vendor_completions.d/rke2-steward.fish
	for file in bin/share/steward.schema.json packaging/monitoring/alerts.yaml packaging/monitoring/dashboard.json; do
		"$visit" 0644 "$file" "share/rke2-steward/${file##*/}"
	done
	for file in bin/share/man/man5/* bin/share/man/man8/*; do
		"$visit" 0644 "$file" "${file#bin/}"
	done
	for file in README.md CHANGELOG.md CONTRIBUTING.md docs/guides/*.md docs/reference/*.md examples/steward.yaml; do
		"$visit" 0644 "$file" "share/doc/rke2-steward/$file"
	done

	case "$layout" in
	deb)
		"$visit" 0644 bin/share/completion.zsh share/zsh/vendor-completions/_rke2-steward
		"$visit" 0644 packaging/copyright share/doc/rke2-steward/copyright
		"$visit" 0644 bin/share/THIRD-PARTY-LICENSES share/doc/rke2-steward/THIRD-PARTY-LICENSES
		"$visit" 0644 packaging/lintian-overrides share/lintian/overrides/rke2-steward
		;;
	rpm)
		"$visit" 0644 bin/share/completion.zsh share/zsh/site-functions/_rke2-steward
		"$visit" 0644 LICENSE share/licenses/rke2-steward/LICENSE
		"$visit" 0644 bin/share/THIRD-PARTY-LICENSES share/licenses/rke2-steward/THIRD-PARTY-LICENSES
		;;
	plain)
		"$visit" 0644 bin/share/completion.zsh share/zsh/site-functions/_rke2-steward
		"$visit" 0644 LICENSE share/doc/rke2-steward/LICENSE
		"$visit" 0644 bin/share/THIRD-PARTY-LICENSES share/doc/rke2-steward/THIRD-PARTY-LICENSES
		;;
	*)
		echo "There is no layout named $layout." >&2
		exit 2
		;;
	esac
}
