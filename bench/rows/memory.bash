# shellcheck shell=bash
# Bulk transfers, memory that the peer can map, and registration.

figure ib_send_bw_8m    MiB/s perftest bandwidth ib_send_bw -s 8388608 -n 1000
figure ib_write_bw_8m   MiB/s perftest bandwidth ib_write_bw -s 8388608 -n 1000
figure ib_read_bw_8m    MiB/s perftest bandwidth ib_read_bw -s 8388608 -n 1000
figure ib_write_lat_map us    perftest_on_files latency ib_write_lat -s 8 -n 500000
figure register_4k      us    own costs register_4k
figure register_1g      ms    own costs register_1g

figure ucx_tag_bw_8m    MiB/s ucx bandwidth -t tag_bw -s 8388608 -n 500 -w 20
figure populate_1g      ms    own costs populate_1g

row send-bandwidth     ib_send_bw_8m    ucx_tag_bw_8m at-least 2
row write-bandwidth    ib_write_bw_8m   ucx_tag_bw_8m at-least 2
row read-bandwidth     ib_read_bw_8m    ucx_tag_bw_8m at-least 2
row write-latency-mmap ib_write_lat_map ucx_tag_lat   at-most  1.5
row register-4k        register_4k      -             at-most  10
row register-1g        register_1g      populate_1g   at-most  2 50

for count in 100k 1m; do
	figure "mr_time_$count"  us    own costs "mr_time_$count"
	figure "mr_bytes_$count" bytes own costs "mr_bytes_$count"
done
row million-mrs-time  mr_time_1m  mr_time_100k  at-most 1.25
row million-mrs-bytes mr_bytes_1m mr_bytes_100k at-most 1.25
