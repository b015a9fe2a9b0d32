#!/bin/sh
# Usage: generate.sh GENERATOR DIR VERSION
# Writes what is shipped and not committed. GENERATOR is the steward, built with the tag "manual".
set -eu
generator=$1 dir=$2 version=$3

rm -rf "$dir"
"$generator" manual docs/reference/policy.md "$dir/man" "$(date -u -d "@$SOURCE_DATE_EPOCH" +%F)"
"$generator" schema >"$dir/steward.schema.json"
packaging/licenses.sh >"$dir/THIRD-PARTY-LICENSES"
for shell in bash zsh fish; do
	"$generator" completion "$shell" >"$dir/completion.$shell"
done

# Both kinds of package must have a changelog. The history itself is git's.
cat >"$dir/changelog.yaml" <<EOF
- semver: $version-1
  date: $(date -u -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)
  packager: The rke2-steward maintainers <maintainers@rke2-steward.invalid>
  deb: {urgency: medium, distributions: [stable]}
  changes: [{note: "Release $version."}]
EOF
