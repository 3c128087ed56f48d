#!/bin/bash
# Checks that no file in src/ includes a header from a layer above its own.
set -euo pipefail
cd "$(dirname "$0")/../src"

layers=(base abi fabric device wire driver cm provider tools preload daemon cli) # from the bottom up

status=0
for folder in */; do
	if [[ " ${layers[*]} " != *" ${folder%/} "* ]]; then
		echo "src/$folder has no place among the layers in $0"
		status=1
	fi
done

below=
for layer in "${layers[@]}"; do
	below+=${below:+|}$layer
	[[ -d $layer ]] || continue
	if grep -rnE '^#\s*include "' "$layer" | grep -vE "include \"($below)/"; then
		echo "src/$layer may include only from ${below//|/, }, by paths that start at src/"
		status=1
	fi
done
exit "$status"
