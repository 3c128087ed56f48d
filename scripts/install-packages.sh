#!/bin/bash
# Usage: install-packages.sh JOB...
# Installs the packages that packages.txt lists for those jobs, if any are missing. Where it cannot, it says
# what is needed and lets the job try: the user may have the same programs from elsewhere.
set -euo pipefail

packages_for() {
	local job
	for job; do
		sed -n "s/^$job: //p" "$(dirname "$0")/packages.txt"
	done | tr ' ' '\n' | sort -u
}

is_installed() {
	dpkg-query --show --showformat='${Status}\n' "$1" 2>/dev/null | grep -q 'ok installed$'
}

apt_get() {
	local as_root=()
	((EUID == 0)) || as_root=(sudo)
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@"
}

if ! command -v apt-get >/dev/null; then
	echo "This is not Debian or Ubuntu. Install the equivalents of: $(packages_for "$@" | xargs)" >&2
	exit 0
fi

missing=()
for package in $(packages_for "$@"); do
	is_installed "$package" || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing missing packages: ${missing[*]}"
# One unreachable source fails the update, yet the others may have all that we need.
apt_get update || true
# rdma-core's tests are shipped as documentation, which container images tell dpkg to leave out.
if ! apt_get install -y --no-install-recommends \
	-o 'DPkg::Options::=--path-include=/usr/share/doc/rdma-core/*' "${missing[@]}" >/dev/null; then
	echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
fi
