# shellcheck shell=bash
# What `make bench` measures, and what it compares. The commands are the functions of tools.bash.

# figure NAME UNIT COMMAND...
figure ib_send_lat      us    perftest latency ib_send_lat -s 8 -n 500000
figure ib_send_lat_srq  us    perftest latency ib_send_lat -s 8 -n 500000 --use-srq
figure ib_send_lat_ud   us    perftest latency ib_send_lat -s 8 -n 500000 -c UD
figure ib_write_lat     us    perftest latency ib_write_lat -s 8 -n 100000
figure ib_write_lat_map us    perftest_on_files latency ib_write_lat -s 8 -n 500000
figure ib_send_bw       M/s   perftest message_rate ib_send_bw -s 8 -n 5000000
figure ib_send_bw_srq   M/s   perftest message_rate ib_send_bw -s 8 -n 5000000 --use-srq
figure ib_send_bw_ud    M/s   perftest message_rate ib_send_bw -s 8 -n 5000000 -c UD
figure ib_send_bw_1000  M/s   perftest message_rate ib_send_bw -s 8 -n 5000 -q 1000 --noPeak
figure ib_write_bw_8m   MiB/s perftest bandwidth ib_write_bw -s 8388608 -n 1000
figure ib_read_bw_8m    MiB/s perftest bandwidth ib_read_bw -s 8388608 -n 1000
figure rc_pingpong      us    pingpong_on_one_core -s 64 -n 20000
figure ucx_tag_lat      us    ucx latency -t tag_lat -s 8 -n 1000000
figure ucx_tag_bw       M/s   ucx message_rate -t tag_bw -s 8 -n 5000000
figure ucx_tag_bw_8m    MiB/s ucx bandwidth -t tag_bw -s 8388608 -n 500 -w 20
figure private_latency  us    own limits private_latency
figure post_latency     us    own sends post_latency
figure post_rate        M/s   own sends post_rate
figure wr_latency       us    own sends wr_latency
figure wr_rate          M/s   own sends wr_rate
figure many_qp_rate     M/s   own sends many_qp_rate
figure register_4k      us    own costs register_4k
figure register_1g      ms    own costs register_1g
figure populate_1g      ms    own costs populate_1g
figure resident         MiB   own costs resident
figure idle_cpu         %     own costs idle_cpu

# row NAME FIGURE PEER at-most|at-least FACTOR [PLUS]: the target is FACTOR * PEER + PLUS, or FACTOR if PEER is -.
row send-latency       ib_send_lat      ucx_tag_lat     at-most  1.5
row send-rate          ib_send_bw       ucx_tag_bw      at-least 0.7
row write-latency      ib_write_lat     private_latency at-most  1.0
row write-latency-mmap ib_write_lat_map ucx_tag_lat     at-most  1.5
row write-bandwidth    ib_write_bw_8m   ucx_tag_bw_8m   at-least 2
row read-bandwidth     ib_read_bw_8m    ucx_tag_bw_8m   at-least 2
row srq-latency        ib_send_lat_srq  ib_send_lat     at-most  1.25
row srq-rate           ib_send_bw_srq   ib_send_bw      at-least 0.8
row ud-latency         ib_send_lat_ud   ib_send_lat     at-most  1.25
row ud-rate            ib_send_bw_ud    ib_send_bw      at-least 0.8
row wr-latency         wr_latency       post_latency    at-most  1.25
row wr-rate            wr_rate          post_rate       at-least 0.8
row 1000-qps-rate      many_qp_rate     post_rate       at-least 0.5
row 1000-qps-perftest  ib_send_bw_1000  ib_send_bw      at-least 0.5
row one-core-pingpong  rc_pingpong      -               at-most  50
row register-4k        register_4k      -               at-most  10
row register-1g        register_1g      populate_1g     at-most  2 50
row resident-memory    resident         -               at-most  2
row idle-cpu           idle_cpu         -               at-most  0.05
