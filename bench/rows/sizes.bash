# shellcheck shell=bash
# Every power of two from 8 bytes, against UCX over shared memory. plot.sh draws these rows.
only_on_request

# latency_rows SIZE BYTES
latency_rows() {
	local verb target options=(-s "$2" -n $(((256 << 20) / ($2 + 4096))))
	figure "ucx_lat_$1" us ucx latency -t tag_lat "${options[@]}" -w 1000
	for verb in send write read; do
		target=()
		[[ $verb == send ]] && target=(at-most 1)
		figure "${verb}_lat_$1" us perftest latency "ib_${verb}_lat" "${options[@]}"
		row "$verb-latency-$1" "${verb}_lat_$1" "ucx_lat_$1" "${target[@]}"
	done
}

# bandwidth_rows SIZE BYTES
bandwidth_rows() {
	local verb target iterations=$(((2 << 30) / ($2 + 2048)))
	figure "ucx_bw_$1" MiB/s ucx bandwidth -t tag_bw -s "$2" -n "$iterations" -w $((iterations / 10))
	for verb in send write read; do
		target=()
		[[ $verb == send ]] && (($2 <= 64 << 10)) && target=(at-least 1)
		(($2 >= 8 << 20)) && target=(at-least 2)
		[[ $verb == write ]] && iterations=$(((2 << 30) / ($2 + 16384))) # a system call each
		figure "${verb}_bw_$1" MiB/s perftest bandwidth "ib_${verb}_bw" -s "$2" -n "$iterations" --noPeak
		row "$verb-bandwidth-$1" "${verb}_bw_$1" "ucx_bw_$1" "${target[@]}"
	done
}

for ((bytes = 8; bytes <= 64 << 10; bytes *= 2)); do
	latency_rows "$(numfmt --to=iec --format=%.0f "$bytes")" "$bytes"
done
for ((bytes = 8; bytes <= 64 << 20; bytes *= 2)); do
	bandwidth_rows "$(numfmt --to=iec --format=%.0f "$bytes")" "$bytes"
done
