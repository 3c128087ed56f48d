# shellcheck shell=bash
# Verbena and Linux Soft-RoCE, both in one emulated guest.
only_on_request

# versus ROW UNIT at-most|at-least FACTOR COMMAND...
versus() {
	figure "guest_$1" "$2" "${@:5}"
	figure "rxe_$1" "$2" on_soft_roce "${@:5}"
	in_guest "guest_$1" "rxe_$1"
	row "guest-$1" "guest_$1" "rxe_$1" "$3" "$4"
}

for verb in send write read; do
	versus "$verb-latency" us at-most 0.5 perftest latency "ib_${verb}_lat" -s 8 -n 1000
done
versus atomic-latency us at-most 0.5 perftest latency ib_atomic_lat -n 1000
for verb in send write read; do
	versus "$verb-bandwidth" MiB/s at-least 10 perftest bandwidth "ib_${verb}_bw" -s 65536 -n 1000 --noPeak
done
for object in pd cq qp connected_qp srq ah mr; do
	versus "${object/_/-}" us at-most 0.5 own objects "$object"
done
