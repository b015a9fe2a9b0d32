#!/bin/sh
# Usage: contents.sh deb|rpm PROGRAM
# Prints the "contents" section that completes nfpm.yaml.
set -eu
. packaging/files.sh

print_file() {
	case "$3" in
	share/licenses/*) type=license ;;
	*) type=file ;;
	esac
	echo "  - {src: '$2', dst: '/usr/$3', type: $type, file_info: {mode: $1}}"
}

# rpm removes only the folders that a package names. Those that other packages share must not be named.
print_own_folders() {
	folder=${3%/*}
	while [ "$folder" != "${folder#*/rke2-steward}" ]; do
		echo "  - {dst: '/usr/$folder', type: dir, file_info: {mode: 0755}}"
		folder=${folder%/*}
	done
}

echo "contents:"
each_file "$1" "$2" print_own_folders | sort -u
each_file "$1" "$2" print_file
