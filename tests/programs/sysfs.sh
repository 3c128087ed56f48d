#!/bin/bash
# The device's entries under /sys and /dev, as ordinary tools see them; and the stand-in for `rdma`.
source "$(dirname "$0")/lib.bash"
require ibv_devinfo rping jq ip unshare

device=/sys/class/infiniband/verbena0
port=$device/ports/1

under() {
	verbena run -- "$@"
}

agrees_with_the_verbs() {
	local rate
	rate=$(under cat $port/rate)
	prints "node_guid:\s+$(under cat $device/node_guid)$" ibv_devinfo -v &&
		has client.log "fw_ver:\s+$(under cat $device/fw_ver)$" 'board_id:\s+verbena$' \
			"port_cap_flags:\s+$(under cat $port/cap_mask)$" "gid_tbl_len:\s+$(under ls $port/gids | wc -l)$" &&
		equal "${rate%% *}" "$(awk '/active_width/ { w = $2 + 0 } /active_speed/ { print w * $2 }' client.log)"
}

rdma_names_the_first_gids_interface() {
	equal "$(under rdma link show -j | jq -r '.[] | "\(.ifname)/\(.port) \(.netdev)"')" \
		"verbena0/1 $(under ls $device/device/net)"
}

rdma_refuses_changes() {
	! run_client rdma link add rxe0 type rxe netdev lo && has client.log "cannot do 'add'"
}

other_paths_start_no_daemon() {
	verbena run --fabric "$VERBENA_FABRIC-idle" -- ls -l /sys/class/net/ /sys/class/misc /dev/null >/dev/null &&
		equal "$(VERBENA_FABRIC=$VERBENA_FABRIC-idle verbena status --json | jq .running)" false
}

# In a network namespace of its own, which starts with a loopback interface alone.
follows_the_hosts_addresses() {
	# shellcheck disable=SC2016 # the inner shell expands them
	prints '^lo lo 0000:0000:0000:0000:0000:ffff:c633:6407$' unshare --map-root-user --net bash -ec '
		ip link set lo up
		first=$(ls "$0/../../device/net")
		rping -s -C 1 &
		until "$VERBENA_BIN" status | grep -q listener; do sleep 0.02; done
		rping -c -a 127.0.0.1 -C 1 -V
		wait $!
		ip address add 198.51.100.7/32 dev lo
		until file=$(grep -l c633:6407 "$0"/gids/*); do sleep 0.02; done
		echo "$first $(<"$0/gid_attrs/ndevs/${file##*/}") $(<"$file")"' $port
}

check equal "$(under ls /sys/class/infiniband /dev/infiniband | xargs)" \
	'/dev/infiniband: rdma_cm uverbs0 /sys/class/infiniband: verbena0'
check equal "$(under cat $port/{state,link_layer,pkeys/0,gid_attrs/types/0} | xargs)" '4: ACTIVE Ethernet 0xffff RoCE v2'
check prints '^c.*uverbs0$' ls -l /dev/infiniband/uverbs0
check prints "^$port/state$" find /sys/class/infiniband -name state
check prints '/verbena0$' realpath /sys/class//infiniband/verbena0/
check prints '^verbena0$' bash -c 'cd /sys/class/infiniband_verbs && cat uverbs*/ibdev'
check under test -c /dev/infiniband/rdma_cm -a -w /dev/infiniband/uverbs0 -a ! -e $port/gid_attrs/types/31
check agrees_with_the_verbs
check rdma_names_the_first_gids_interface
check prints '^0: verbena0: node_type ca ' rdma dev
check rdma_refuses_changes
check other_paths_start_no_daemon
if unshare --map-root-user --net true; then
	check follows_the_hosts_addresses
fi
