# shellcheck shell=bash
# More QPs, threads, SGEs and requests in a list, each against one of them.

figure many_qp_rate    M/s own sends many_qp_rate
figure ib_send_bw_1000 M/s perftest message_rate ib_send_bw -s 8 -n 5000 -q 1000 --noPeak
row send-1000-qps          many_qp_rate    post_rate  at-least 0.5
row send-1000-qps-perftest ib_send_bw_1000 ib_send_bw at-least 0.5
for qps in 10 100; do
	figure "ib_send_bw_$qps" M/s perftest message_rate ib_send_bw -s 8 -n $((3000000 / qps)) -q "$qps" --noPeak
	row "send-$qps-qps-perftest" "ib_send_bw_$qps" ib_send_bw
done

# An atomic is always 8 bytes.
for verb in write read atomic; do
	size=(-s 8)
	[[ $verb == atomic ]] && size=()
	figure "ib_${verb}_bw"      M/s perftest message_rate "ib_${verb}_bw" "${size[@]}" -n 300000
	figure "ib_${verb}_bw_1000" M/s perftest message_rate "ib_${verb}_bw" "${size[@]}" -n 300 -q 1000 --noPeak
	row "$verb-1000-qps" "ib_${verb}_bw_1000" "ib_${verb}_bw"
done

figure ib_send_bw_list  M/s perftest message_rate ib_send_bw -s 8 -n 4800000 --post_list 16
figure ib_write_bw_list M/s perftest message_rate ib_write_bw -s 8 -n 320000 --post_list 16
row send-list-of-16  ib_send_bw_list  ib_send_bw
row write-list-of-16 ib_write_bw_list ib_write_bw

for name in one_thread two_threads shared_qp four_sges; do
	figure "$name" M/s own writes "$name"
done
row write-4-sges         four_sges   one_thread
row write-2-threads      two_threads one_thread
row write-2-threads-1-qp shared_qp   one_thread
