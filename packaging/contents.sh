#!/bin/sh
# Usage: contents.sh deb|rpm PROGRAM
# Prints the "contents" section that completes nfpm.yaml.
set -eu
kind=$1 program=$2
. packaging/files.sh

print_file() {
	mode=$1 source=$2 target=$3
	case "$kind:$target" in
	rpm:share/licenses/*) type=license ;;
	rpm:share/doc/* | rpm:share/man/*) type=doc ;;
	*) type=file ;;
	esac
	echo "  - {src: '$source', dst: '/usr/$target', type: $type, file_info: {mode: $mode}}"
}

is_own_folder() {
	case "$1" in
	*/rke2-steward | */rke2-steward/*) return 0 ;;
	*) return 1 ;;
	esac
}

# rpm removes only the folders that a package names. Those that other packages share must not be named.
print_own_folders() {
	target=$3
	folder=${target%/*}
	while is_own_folder "$folder"; do
		echo "  - {dst: '/usr/$folder', type: dir, file_info: {mode: 0755}}"
		folder=${folder%/*}
	done
}

echo "contents:"
each_file "$kind" "$program" print_own_folders | sort -u
each_file "$kind" "$program" print_file
