# An image with Verbena and the usual RDMA tools:
#   docker build -t verbena .
#   docker run --rm verbena verbena run ibv_devinfo
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /src
RUN make -C /src package

FROM debian:bookworm-slim
COPY --from=build /src/build/verbena_*.deb /tmp/
RUN apt-get update && \
	apt-get install -y --no-install-recommends /tmp/verbena_*.deb ibverbs-utils rdmacm-utils perftest && \
	rm -rf /tmp/verbena_*.deb /var/lib/apt/lists/*
USER nobody
CMD ["verbena", "run", "ibv_devinfo"]
