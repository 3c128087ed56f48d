#!/bin/bash
# Runs one command in a throw-away QEMU guest that has a Soft-RoCE device.
#
# Usage: rxe-vm.sh [--tap NAME --addr CIDR] [--cpus N] -- COMMAND...
#
#   --tap NAME   Attach the guest's NIC to this existing tap device. The guest
#                takes over the tap's MTU.
#   --addr CIDR  The guest's IPv4 address (without --tap: 192.0.2.1/24).
#   --cpus N     Number of guest CPUs (default 2; most verbs tools busy-poll).
#
# The guest runs Debian's kernel under software emulation; neither KVM nor root
# is needed. It sees the host's root file system read-only, the current
# directory read-write, and an empty /tmp, /run and /dev/shm. The device is
# rxe0 on eth0; GID index 1 is its IPv4 RoCEv2 GID. Without --tap, eth0 is a
# dummy interface and the guest has no link to anything.
#
# COMMAND runs as root, with no stdin and with only PATH, HOME and LANG set (use
# "env NAME=VALUE ..." for more). Its stdout, stderr and exit status become ours.
# Status 125 means that rxe-vm itself failed. Use timeout(1) to bound a run.
#
# Talking to rxe from the host (as root):
#   ip netns add roce
#   ip -n roce tuntap add tap0 mode tap
#   ip -n roce addr add 192.0.2.2/24 dev tap0
#   ip -n roce link set tap0 up
#   ip netns exec roce rxe-vm.sh --tap tap0 --addr 192.0.2.1/24 -- rping -s
# The first run downloads the kernel, so do "rxe-vm.sh -- true" outside the
# namespace beforehand.
#
# Environment:
#   RXE_VM_KERNEL   Kernel meta-package (default linux-image-amd64). What it
#                   names is kept in ${XDG_CACHE_HOME:-~/.cache}/rxe-vm; delete
#                   that directory to move to a newer kernel.
#   RXE_VM_MEM      Guest memory (default 2G).
#   RXE_VM_CONSOLE  File in which to keep the guest's kernel console.

set -euo pipefail

guest_path=$PATH
PATH=$PATH:/usr/sbin:/sbin
meta=${RXE_VM_KERNEL:-linux-image-amd64}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rxe-vm/$meta
tap='' addr='' cpus=2 mtu=1500 qemu_pid=''

die() { echo "rxe-vm: $*" >&2; exit 125; }
usage() { sed -n '2,/^$/s/^# \?//p' "$0"; }

# Quote the arguments for a POSIX shell.
quote() { local a; for a; do printf "'%s' " "${a//\'/\'\\\'\'}"; done; }

# Take PROGRAM:PACKAGE pairs and name every missing package at once.
require() {
	local pair missing=()
	for pair; do
		command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	((${#missing[@]} == 0)) ||
		die "missing packages; run: apt-get install ${missing[*]}"
}

# Print the dependencies of package $1 whose names match the regex $2.
depends() { apt-cache depends "$1" | sed -n "s/^ *Depends: \($2\)$/\1/p"; }

# Download the packages $2... and unpack them under $1. Nothing is installed.
unpack() {
	local dest=$1 deb
	shift
	echo "rxe-vm: fetching $*" >&2
	mkdir -p "$dest"
	(cd "$dest" && apt-get -qq download "$@") 2>"$tmp/log" ||
		die "cannot download $* (try apt-get update): $(cat "$tmp/log")"
	for deb in "$dest"/*.deb; do
		dpkg -x "$deb" "$dest"
		rm "$deb"
	done
}

fetch_kernel() {
	local image new=$cache/kernel.new
	image=$(depends "$meta" 'linux-image-.*') || true
	[[ $image ]] || die "apt does not know the package $meta (try apt-get update)"
	rm -rf "$new"
	unpack "$new" "$image"
	[[ -d $new/lib/modules ]] || ln -s usr/lib "$new/lib"
	depmod -b "$new" "${image#linux-image-}"
	mv "$new" "$cache/kernel"
}

# shellcheck disable=SC2317 # called by the EXIT trap
cleanup() {
	if [[ $qemu_pid ]]; then
		kill "$qemu_pid" 2>/dev/null || true
		wait "$qemu_pid" || true
	fi
	rm -rf "$tmp"
}

# ---- Arguments and prerequisites ----

while (($#)); do
	case $1 in
	--tap | --addr | --cpus)
		[[ ${2:-} ]] || die "$1 needs a value"
		declare "${1#--}=$2"
		shift 2 ;;
	-h | --help) usage; exit 0 ;;
	--) shift; break ;;
	*) die "unknown option $1 (the command goes after --; see --help)" ;;
	esac
done
(($#)) || die "no command given (see --help)"
[[ $cpus =~ ^[1-9][0-9]*$ ]] || die "--cpus needs a positive number"
[[ -z $tap || $addr ]] || die "--tap needs --addr"
addr=${addr:-192.0.2.1/24}
[[ $addr =~ ^([0-9]+\.){3}[0-9]+/[0-9]+$ ]] || die "--addr needs the form A.B.C.D/N"
cwd=$(pwd -P)
[[ $cwd != / ]] || die "will not share / read-write; change directory first"
[[ $(uname -m) == x86_64 ]] || die "the guest runs the host's programs, so the host must be x86-64"

require qemu-system-x86_64:qemu-system-x86 busybox:busybox-static cpio:cpio \
	modprobe:kmod rdma:iproute2 flock:util-linux apt-get:apt
! ldd "$(command -v busybox)" &>/dev/null ||
	die "busybox is not static; run: apt-get install busybox-static"
[[ -e /etc/libibverbs.d/rxe.driver ]] ||
	die "missing packages; run: apt-get install ibverbs-providers"

net=()
if [[ $tap ]]; then
	# QEMU would silently create a missing tap device, so check first.
	link=$(ip -d -o link show dev "$tap" 2>/dev/null) || true
	[[ $link == *'tun type tap'* ]] ||
		die "no tap device $tap in this network namespace (see --help)"
	mtu=${link#* mtu } mtu=${mtu%% *}
	# Derive the MAC from the address, so that guests can share a bridge.
	IFS=./ read -r a b c d _ <<<"$addr"
	mac=$(printf '02:00:%02x:%02x:%02x:%02x' "$a" "$b" "$c" "$d")
	net=(-netdev "tap,id=net,ifname=$tap,script=no,downscript=no"
		-device "virtio-net-pci,netdev=net,mac=$mac,romfile=")
fi

tmp=$(mktemp -d)
trap cleanup EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP
trap 'die "set-up failed at line $LINENO"' ERR
set -E

# ---- Kernel (cached; the lock lets several runs start together) ----

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
[[ -d $cache/kernel ]] || fetch_kernel
moddir=$(echo "$cache"/kernel/lib/modules/*)
release=${moddir##*/}
exec 9>&-

# ---- Initramfs: busybox, the modules, the job's settings, and /init ----

root=$tmp/initramfs
mkdir -p "$root"/{bin,dev,proc,sys,host,modules}
cp "$(command -v busybox)" "$root/bin/busybox"

# rxe asks the crypto API for its CRC, which modules.dep cannot know.
modules=(virtio_pci virtio_console virtio_net 9pnet_virtio 9p dummy veth
	crc32_generic rdma_rxe rdma_ucm ib_umad)
modprobe -C /dev/null -d "$cache/kernel" -S "$release" --show-depends -a "${modules[@]}" |
	awk '$1 == "insmod" && !seen[$0]++' | while read -r _ ko; do
		cp "$ko" "$root/modules/"
		echo "${ko##*/}"
	done >"$root/modules/order"

cat >"$root/job" <<END
tap=${tap:+1} addr=$addr mtu=$mtu name=$(quote "$(uname -n)")
cwd=$(quote "$cwd")
set -- $(quote "PATH=$guest_path" "HOME=$HOME" LANG=C.UTF-8 \
	/bin/sh -c '"$@"; exit $?' rxe-vm "$@")
END

cat >"$root/init" <<'END'
#!/bin/busybox sh
# Any failure ends init; the kernel then panics and QEMU exits with no status.
set -e
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
. /job
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
for ko in $(cat /modules/order); do insmod "/modules/$ko"; done

opts=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$opts,ro,cache=loose" root /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs dev /host/dev
mkdir -p /dev/shm /dev/pts
mount -t devpts devpts /host/dev/pts
for dir in tmp run dev/shm; do mount -t tmpfs tmpfs "/host/$dir"; done
mkdir -p "/host$cwd"
mount -t 9p -o "$opts,cache=mmap" cwd "/host$cwd"
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

hostname "$name"
if [ -n "$tap" ]; then ip link delete dummy0; else ip link set dummy0 name eth0; fi
# Without duplicate address detection the GID table is complete at once.
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip link set lo up
ip link set eth0 mtu "$mtu" multicast on up
ip addr add "$addr" dev eth0
rdma() { chroot /host /usr/bin/env PATH=/usr/bin:/usr/sbin:/sbin rdma "$@"; }
rdma link add rxe0 type rxe netdev eth0
chmod 666 /dev/infiniband/uverbs* /dev/infiniband/rdma_cm
ulimit -l unlimited

# Virtio ports 1 to 3 carry stdout, stderr and the status. A port can be open
# only once, so the command gets pipes. Its own PID namespace ends whatever it
# leaves running, which closes those pipes.
mkfifo /stdout /stderr
cat /stdout >"$(echo /dev/vport*p1)" &
cat /stderr >"$(echo /dev/vport*p2)" &
status=0
unshare -p -f --mount-proc=/host/proc chroot /host /usr/bin/env -i -C "$cwd" "$@" \
	</dev/null >/stdout 2>/stderr || status=$?
wait
sync
echo "$status" >"$(echo /dev/vport*p3)"
reboot -f
END
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$tmp/initrd"

# ---- Run ----

console=${RXE_VM_CONSOLE:-$tmp/console}
mkfifo "$tmp/stdout" "$tmp/stderr"
cat "$tmp/stdout" &
cat "$tmp/stderr" >&2 &
# Holding the pipes open lets both readers finish even if QEMU never starts.
exec 7>"$tmp/stdout" 8>"$tmp/stderr"

ports=() nr=0
for port in stdout stderr status; do
	ports+=(-chardev "file,id=$port,path=${tmp//,/,,}/$port"
		-device "virtserialport,chardev=$port,nr=$((++nr))")
done
share=security_model=none,multidevs=remap

qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot \
	-accel tcg -cpu max,la57=off -smp "$cpus" -m "${RXE_VM_MEM:-2G}" \
	-kernel "$cache/kernel/boot/vmlinuz-$release" -initrd "$tmp/initrd" \
	-append 'console=ttyS0 loglevel=4 panic=-1 mitigations=off cryptomgr.notests' \
	-serial "file:$console" -device virtio-serial-pci "${ports[@]}" \
	-virtfs "local,path=/,mount_tag=root,readonly=on,$share" \
	-virtfs "local,path=${cwd//,/,,},mount_tag=cwd,$share" \
	-nic none "${net[@]}" </dev/null &
qemu_pid=$!
wait "$qemu_pid" || true
qemu_pid=''
exec 7>&- 8>&-
wait

if [[ ! -s $tmp/status ]]; then
	[[ ! -s $console ]] || tail -n 40 "$console" >&2
	die "the guest stopped before the command finished"
fi
exit "$(<"$tmp/status")"
