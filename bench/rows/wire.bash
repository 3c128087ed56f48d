# shellcheck shell=bash
# Between two network namespaces on a veth pair, against the kernel's own UDP and TCP.

figure udp_latency us own limits udp_latency
for mtu in 9000 1500; do
	figure "iperf3_$mtu"         MiB/s tcp_between_hosts "$mtu"
	figure "wire_send_lat_$mtu"  us    between_hosts "$mtu" 0  latency   ib_send_lat -s 8 -n 100000
	figure "wire_send_bw_$mtu"   MiB/s between_hosts "$mtu" 0  bandwidth ib_send_bw -s 1048576 -n 4000
	figure "wire_write_bw_$mtu"  MiB/s between_hosts "$mtu" 0  bandwidth ib_write_bw -s 1048576 -n 4000
	figure "wire_lossy_bw_$mtu"  MiB/s between_hosts "$mtu" 1% bandwidth ib_write_bw -s 1048576 -n 1000
done
figure wire_read_bw_9000   MiB/s between_hosts 9000 0 bandwidth ib_read_bw -s 1048576 -n 4000
figure wire_write_lat_9000 us    between_hosts 9000 0 latency   ib_write_lat -s 8 -n 20000

row wire-latency       wire_send_lat_9000  udp_latency        at-most  1.5
row wire-send          wire_send_bw_9000   iperf3_9000        at-least 1
row wire-write         wire_write_bw_9000  iperf3_9000        at-least 1
row wire-loss          wire_lossy_bw_9000  wire_write_bw_9000 at-least 0.333
row wire-read          wire_read_bw_9000   iperf3_9000
row wire-write-latency wire_write_lat_9000 udp_latency
row wire-1500-latency  wire_send_lat_1500  udp_latency
row wire-1500-send     wire_send_bw_1500   iperf3_1500
row wire-1500-write    wire_write_bw_1500  iperf3_1500
row wire-1500-loss     wire_lossy_bw_1500  wire_write_bw_1500
