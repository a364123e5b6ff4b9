ARG GO_IMAGE=golang:1.26
FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=unknown
RUN sh deploy/compose/rootfs.sh /rootfs

# `make local-images` builds this stage alone, from a rootfs made on the host.
FROM scratch
COPY --from=build /rootfs/ /
ENV PATH=/usr/local/bin ZONEINFO=/usr/share/zoneinfo.zip
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/manager"]
CMD ["--help"]
