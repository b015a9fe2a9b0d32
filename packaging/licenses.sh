#!/usr/bin/env bash
# Prints the licence texts and notices of Go and of every module that is linked into the steward, on either architecture.
set -euo pipefail
export LC_ALL=C

# texts DIR lists the files of a folder that state a licence.
texts() {
	find "$1" -maxdepth 1 -type f ! -name '*.go' \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \)
}

# show TITLE FILE prints one text.
show() {
	printf '\n\n======== %s ========\n\n' "$1"
	tr -d '\r' <"$2"
}

# packages prints a line for each linked package of another module: that module, its folder, and the package's.
packages() {
	local format='{{with .Module}}{{if not .Main}}{{printf "%s %s\t%s\t%s" .Path .Version .Dir $.Dir}}{{end}}{{end}}'
	for arch in amd64 arm64; do
		GOOS=linux GOARCH=$arch go list -deps -f "$format" ./cmd/rke2-steward
	done | sort -u
}

# A module may hold code of others, whose text then lies in a folder between the package's and its own.
files() {
	packages | while IFS=$'\t' read -r module root dir; do
		while [ "$dir" != "$root" ]; do
			printf '%s\t%s\t%s\n' "$module" "$root" "$dir"
			dir=${dir%/*}
		done
		printf '%s\t%s\t%s\n' "$module" "$root" "$root"
	done | sort -u | while IFS=$'\t' read -r module root dir; do
		found=$(texts "$dir" | sort)
		if [ -z "$found" ] && [ "$dir" = "$root" ]; then
			echo "$module has no licence file, so it cannot be shipped." >&2
			exit 1
		fi
		[ -z "$found" ] || while read -r file; do
			printf '%s, %s\t%s\n' "$module" "${file#"$root"/}" "$file"
		done <<<"$found"
	done
}

echo "rke2-steward is linked with Go's standard library, and with the modules that are named below."
echo "The source of each is at its module path and version, and \`go mod download PATH@VERSION\` gets it."

# Distributions keep Go's own text elsewhere. golang.org/x/sys has the same one.
go=$(go env GOROOT)/LICENSE
[ -e "$go" ] || go=$(go list -m -f '{{.Dir}}' golang.org/x/sys)/LICENSE
show "Go, LICENSE" "$go"

files | while IFS=$'\t' read -r title file; do
	show "$title" "$file"
done
