#!/bin/bash
# What --netdev, --wire and --pcap open, refuse and record.
source "$(dirname "$0")/hosts.bash"
require rping ibv_devinfo ib_send_bw tshark capinfos ss

on_host() {
	"${on_server[@]}" "$VERBENA_BIN" run "$@"
}

# sockets_under OPTION...: the UDP sockets that are open while the device is.
sockets_under() {
	on_host "$@" -- sh -c 'ibv_devinfo >/dev/null && ss -Huan' | awk '{ print $4 }'
}

# refused PATTERN OPTION...: the command does not start.
refused() {
	! on_host "${@:2}" -- touch started 2>error.log && [[ ! -e started ]] && has error.log "^verbena: $1"
}

port_closes() {
	until [[ ! $("${on_server[@]}" ss -Huan) ]]; do sleep 0.1; done
}

counts_garbage() {
	"${on_client[@]}" bash -c "for size in 1 15 16 300 1400; do head -c \$size /dev/zero >/dev/udp/$server_ipv4/4791; done"
	await_server has_counted 5
}

has_counted() {
	(($("${on_server[@]}" "$VERBENA_BIN" status --json | jq .counters.packets_malformed) == $1))
}

# dissected FILE PATTERN...: Wireshark takes every packet for RoCE, and complains of none. Its guesses at what
# a payload holds are turned off.
dissected() {
	tshark -r "$1" -o ip.check_checksum:TRUE -o udp.check_checksum:TRUE --disable-protocol rpcordma --disable-protocol smb_direct \
		-T fields -e frame.protocols -e _ws.expert.message -e _ws.col.Info >"$1.txt" 2>tshark.log &&
		! grep -vP '^eth:ethertype:ip(v6)?:udp:infiniband[^\t]*\t\t' "$1.txt" && has "$1.txt" "${@:2}"
}

on_one_host() {
	local server_prefix=("${on_server[@]}" "$VERBENA_BIN" run --) client_prefix=()
	client_prefix=("${on_server[@]}" "$VERBENA_BIN" run "$@" --)
	rping_at "$server_ipv4" 3
}

survives_a_kill() {
	start_server ib_send_bw -F --run_infinitely -s 100 -p "$port"
	await_listener "$port" || return
	"${on_client[@]}" "$VERBENA_BIN" run --netdev eth0 --pcap killed.pcap -- \
		ib_send_bw -F --run_infinitely -s 100 -p "$port" "$server_ipv4" >/dev/null &
	local client=$!
	await_server has_grown killed.pcap
	{ kill -KILL "$client" && wait "$client"; } 2>/dev/null
	stop_server
	capinfos -c killed.pcap >capinfos.log && has capinfos.log 'Number of packets: +[1-9]'
}

has_grown() {
	[[ $(find "$1" -size +100k 2>/dev/null) ]]
}

check equal "$(sockets_under)" ''
check equal "$(sockets_under --wire)" ''
check equal "$(sockets_under --netdev eth0)" '*%eth0:4791'
check prints 'active_mtu:\s+1024' ibv_devinfo -v
check has client.log "GID\[ +0\]:\s+::ffff:$client_ipv4"
check port_closes
check refused "there is no interface 'eth7'" --netdev eth7
"${on_server[@]}" ip link add bare type veth peer name other
check refused 'interface bare is down or has no IP address' --netdev bare
check refused 'cannot write the --pcap file no/such.pcap' --pcap no/such.pcap
check refused "fault.loss cannot be '5'" -o fault.loss=5

start_server stdbuf -oL ibv_asyncwatch
await_server grep -q 'async event FD' server.log
check refused 'UDP port 4791 is in use on eth0' --fabric "$VERBENA_FABRIC-2" --netdev eth0
check refused "fabric '$VERBENA_FABRIC' is serving eth0; for lo," --netdev lo
check counts_garbage
stop_server

rping_messages=('CM: ConnectRequest' 'CM: ConnectReply' 'CM: ReadyToUse' 'RC Send Only' 'RC Acknowledge'
	'RC RDMA Read Request' 'RC RDMA Read Response Last' 'RC RDMA Write First')
check on_one_host --pcap local.pcap
check dissected local.pcap "${rping_messages[@]::5}"
client_prefix=("${on_client[@]}" "$VERBENA_BIN" run --netdev eth0 --pcap remote.pcap --)
check rping_at "$server_ipv6" 3
check dissected remote.pcap "${rping_messages[@]}"
check survives_a_kill
