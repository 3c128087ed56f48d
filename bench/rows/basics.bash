# shellcheck shell=bash
# Each verb over one RC connection, and what an idle device costs.

figure ib_send_lat      us    perftest latency ib_send_lat -s 8 -n 500000
figure ib_write_lat     us    perftest latency ib_write_lat -s 8 -n 100000
figure ib_read_lat      us    perftest latency ib_read_lat -s 8 -n 100000
figure ib_atomic_lat    us    perftest latency ib_atomic_lat -n 100000
figure ib_send_bw       M/s   perftest message_rate ib_send_bw -s 8 -n 5000000
figure rc_pingpong      us    pingpong 0 0 -s 64 -n 20000
figure rc_pingpong_e    us    pingpong 0 1 -e -n 20000
figure resident         MiB   own costs resident
figure idle_cpu         %     own costs idle_cpu

figure ucx_tag_lat      us    ucx latency -t tag_lat -s 8 -n 1000000
figure ucx_tag_bw       M/s   ucx message_rate -t tag_bw -s 8 -n 5000000
figure private_latency  us    own limits private_latency
figure eventfd_pingpong us    own limits eventfd_pingpong

row send-latency      ib_send_lat   ucx_tag_lat      at-most  1.5
row send-rate         ib_send_bw    ucx_tag_bw       at-least 0.7
row write-latency     ib_write_lat  private_latency  at-most  1.0
row read-latency      ib_read_lat   private_latency
row atomic-latency    ib_atomic_lat private_latency
row event-pingpong    rc_pingpong_e eventfd_pingpong at-most  1.3
row one-core-pingpong rc_pingpong   -                at-most  50
row resident-memory   resident      -                at-most  2
row idle-cpu          idle_cpu      -                at-most  0.05
