#!/bin/sh
# Runs the main job on a copy of the example handbook, in the folder named by the first argument.
set -eu
: "${1:?Name a folder for the demo.}"
examples=$(cd "$(dirname "$0")" && pwd)
if [ -n "$(ls -A "$1" 2>/dev/null)" ] && [ ! -f "$1/docs/equipment/etcher-alarms.md" ]; then
    echo "$1 holds something other than an earlier demo. Name a new folder." >&2
    exit 2
fi
rm -rf "$1"
cp -R "$examples/handbook" "$1"
cd "$1"

title() { printf '\n== %s\n' "$1"; }
show() { printf '\n$ %s\n' "$1"; eval "$1"; }

title "Build, check and release an index of five documents"
show 'kp sync'

title "Search it, in English and in Korean"
show 'kp search "recover from alarm E204" -k 1'
show 'kp search "필터는 언제 교체하나요" -k 1'

title "Edit one paragraph: one chunk is embedded"
sed 's/five minutes/ten minutes/' "$examples/handbook/docs/equipment/etcher-alarms.md" > docs/equipment/etcher-alarms.md
show 'kp plan'
show 'kp sync'
show 'kp search "coolant flow" -k 1'

title "hr/ is for group:hr alone: an outsider cannot find it"
show 'kp search "salary bands" --mode keyword'
show 'kp search "salary bands" --mode keyword --as group:hr -k 1'

printf '\nThe project is in %s. `make dev` shows it in the Dagster UI.\n' "$1"
