# shellcheck shell=bash disable=SC2034 # pair.bash reads two of its variables
# Two hosts made of network namespaces, for the tests and benchmarks of the wire. Source it after pair.bash.
# Each has an interface eth0, and the two are joined by a veth pair. An ordinary user can make them wherever
# the kernel allows user namespaces.

server_ipv4=192.0.2.1 client_ipv4=192.0.2.2
server_ipv6=2001:db8::1 client_ipv6=2001:db8::2
on_server=() on_client=() # prefixes that run a command on that host
PATH=$PATH:/usr/sbin:/sbin

# hold_namespace PREFIX...: keeps the prefix's namespace until this script ends, and sets $holder to a process in it.
hold_namespace() {
	local ready
	exec {ready}< <(exec "$@" sh -c "echo \$\$; exec tail --pid=$$ -s 0.2 -f /dev/null")
	read -r holder <&"$ready"
}

# configure_host PREFIX_NAME IPV4 IPV6
configure_host() {
	local -n prefix=$1
	"${prefix[@]}" ip -batch - <<-END
		link set lo up
		address add $2/24 dev eth0
		address add $3/64 dev eth0 nodad
		link set eth0 up
	END
}

make_hosts() {
	local holder enter=(nsenter --user --net --preserve-credentials --target)
	hold_namespace unshare --map-root-user --net || return
	on_server=("${enter[@]}" "$holder")
	hold_namespace "${on_server[@]}" unshare --net || return
	on_client=("${enter[@]}" "$holder")
	"${on_server[@]}" ip link add eth0 type veth peer name eth0 netns "$holder" &&
		configure_host on_server "$server_ipv4" "$server_ipv6" &&
		configure_host on_client "$client_ipv4" "$client_ipv6"
}

# Makes the clients of pair.bash look for their server on its host.
aim_at_server() {
	server_network=/proc/${on_server[-1]}/net
	server_address=$server_ipv4
}

set_mtu() {
	"${on_server[@]}" ip link set eth0 mtu "$1" && "${on_client[@]}" ip link set eth0 mtu "$1"
}
