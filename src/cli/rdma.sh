#!/bin/sh
# Stands in for iproute2's `rdma` under `verbena run`. The real one asks the kernel, which knows nothing of
# the device. This one shows its link and its device, as sysfs describes them.
set -eu

name=verbena0
device=/sys/class/infiniband/$name
json=
object=

fail() {
	echo "verbena: rdma: $*" >&2
	exit 1
}

for word; do
	case $word in
	-j | --json | -jp | -pj | -jd | -dj) json=1 ;;
	-p | --pretty | -d | --details) ;;
	l | li | lin | link) object='link' ;;
	d | de | dev) object='dev' ;;
	sh | sho | show | list | lst | "$name" | "$name/" | "$name/1") ;;
	*) fail "cannot do '$word'; this stand-in has only: rdma [-j] link|dev [show [$name]]" ;;
	esac
done

case $object in
link)
	netdev=$(cat "$device/ports/1/gid_attrs/ndevs/0")
	if [ "$json" ]; then
		printf '[{"ifindex":0,"ifname":"%s","port":1,"state":"ACTIVE","physical_state":"LINK_UP","netdev":"%s"}]\n' \
			"$name" "$(printf %s "$netdev" | sed 's/["\\]/\\&/g')"
	else
		printf 'link %s/1 state ACTIVE physical_state LINK_UP netdev %s\n' "$name" "$netdev"
	fi
	;;
dev)
	firmware=$(cat "$device/fw_ver")
	guid=$(cat "$device/node_guid")
	if [ "$json" ]; then
		printf '[{"ifindex":0,"ifname":"%s","node_type":"ca","fw":"%s","node_guid":"%s","sys_image_guid":"%s"}]\n' \
			"$name" "$firmware" "$guid" "$guid"
	else
		printf '0: %s: node_type ca fw %s node_guid %s sys_image_guid %s\n' "$name" "$firmware" "$guid" "$guid"
	fi
	;;
*) fail "name an object: rdma [-j] link|dev [show [$name]]" ;;
esac
