# shellcheck shell=bash
# Starting up, and making and destroying each kind of object.

figure cold_devinfo  ms start_up ibv_devinfo
figure cold_transfer ms start_up "${build:?}/bench/objects" --first-completion
figure plain_start   ms wall_time env true
figure kernel_object us own limits kernel_object

row first-devinfo    cold_devinfo  -           at-most 30
row first-completion cold_transfer plain_start

for object in context pd channel cq qp connected_qp srq ah mr mw; do
	figure "create_$object" us own objects "$object"
	row "create-${object/_/-}" "create_$object" kernel_object
done
