# shellcheck shell=bash
# The other ways to send 8 bytes, each against plain RC.

figure ib_send_lat_srq us  perftest latency ib_send_lat -s 8 -n 500000 --use-srq
figure ib_send_bw_srq  M/s perftest message_rate ib_send_bw -s 8 -n 5000000 --use-srq
figure ib_send_lat_ud  us  perftest latency ib_send_lat -s 8 -n 500000 -c UD
figure ib_send_bw_ud   M/s perftest message_rate ib_send_bw -s 8 -n 5000000 -c UD
figure ib_send_lat_uc  us  perftest latency ib_send_lat -s 8 -n 500000 -c UC
figure ib_send_lat_xrc us  perftest latency ib_send_lat -s 8 -n 500000 -c XRC
figure wr_latency      us  own sends wr_latency
figure wr_rate         M/s own sends wr_rate

figure post_latency    us  own sends post_latency
figure post_rate       M/s own sends post_rate

row srq-latency ib_send_lat_srq ib_send_lat  at-most  1.25
row srq-rate    ib_send_bw_srq  ib_send_bw   at-least 0.8
row ud-latency  ib_send_lat_ud  ib_send_lat  at-most  1.25
row ud-rate     ib_send_bw_ud   ib_send_bw   at-least 0.8
row wr-latency  wr_latency      post_latency at-most  1.25
row wr-rate     wr_rate         post_rate    at-least 0.8
row uc-latency  ib_send_lat_uc  ib_send_lat
row xrc-latency ib_send_lat_xrc ib_send_lat
