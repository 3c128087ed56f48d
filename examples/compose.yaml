# RDMA writes between two containers, over RoCEv2, with no privileges:
#   docker compose -f examples/compose.yaml up --build
services:
  server:
    build: ..
    command: verbena run --netdev eth0 ib_write_bw --CPU-freq
    healthcheck:
      # perftest listens on TCP port 18515 (hex 4853), and would take a probe for its client.
      test: grep -qsE ':4853 [0:]+ 0A' /proc/net/tcp /proc/net/tcp6
      interval: 1s

  client:
    build: ..
    command: verbena run --netdev eth0 ib_write_bw --CPU-freq server
    depends_on:
      server:
        condition: service_healthy
