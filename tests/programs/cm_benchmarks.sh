#!/bin/bash
# The benchmarks that connect through librdmacm: perftest, qperf and fio.
source "$(dirname "$0")/stacks.bash"
require ib_{send,write,read,atomic}_bw ib_send_lat qperf fio

perftest_cm() {
	local common=("$@" -R --CPU-freq --iters 200 -p "$port")
	cm_duo "${common[@]}" -- "${common[@]}" 127.0.0.1 && has client.log '^ *[0-9]+ +[248]00 +[0-9.]+ +[0-9.]+\s'
}

qperf_cm() {
	local port destroys_early=1
	port=$(free_port)
	duo tcp_port_in 0A "$port" -- qperf -lp "$port" -- qperf 127.0.0.1 -lp "$port" -cm1 -t 1 "$@" quit &&
		equal "$(grep -cE '(latency|bw) += +[0-9]' client.log)" $#
}

# fio allows no RNR retry, so its server posts a receive for each of the 128 blocks.
fio_rdma() {
	local destroys_early=1 common=(fio --ioengine=rdma --port="$port" --bs=64k --size=8m)
	cm_duo "${common[@]}" --name=s --rw=read --iodepth=128 -- \
		"${common[@]}" --name=c --hostname=127.0.0.1 --verb="$1" --rw=write && has client.log 'err= 0'
}

for verb in send write read atomic; do
	check crossing requests 200 perftest_cm "ib_${verb}_bw"
done
check crossing requests 400 perftest_cm ib_send_lat
check crossing requests 400 perftest_cm ib_send_lat --connection UD
check crossing requests 800 perftest_cm ib_write_bw --qp 4
check crossing requests 10 qperf_cm rc_lat rc_rdma_read_bw
for verb in write read send; do
	check crossing bytes 8388608 fio_rdma "$verb"
done
