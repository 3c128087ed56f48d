# shellcheck shell=bash
# UCX, libfabric and Open MPI on the device, each against its own shared-memory transport.

figure ucx_rc_lat   us    ucx_on_device latency -t tag_lat -s 8 -n 300000
figure ucx_rc_bw    M/s   ucx_on_device message_rate -t tag_bw -s 8 -n 2000000
figure ucx_rc_bw_8m MiB/s ucx_on_device bandwidth -t tag_bw -s 8388608 -n 500 -w 20
figure fi_verbs     us    libfabric -p verbs -e msg -S 8 -I 200000
figure fi_shm       us    libfabric -p shm -e rdm -S 8 -I 200000
figure mpi_ucx      us    mpi_latency --mca pml ucx --mca btl self --mca pml_ucx_tls any \
	--mca pml_ucx_devices any -x UCX_TLS=rc_verbs,ud_verbs,self
figure mpi_vader    us    mpi_latency --mca pml ob1 --mca btl self,vader

row ucx-latency       ucx_rc_lat   ucx_tag_lat
row ucx-rate          ucx_rc_bw    ucx_tag_bw
row ucx-bandwidth     ucx_rc_bw_8m ucx_tag_bw_8m
row libfabric-latency fi_verbs     fi_shm
row mpi-latency       mpi_ucx      mpi_vader
