ARG GO_IMAGE=golang:1.26
FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# Without gRPC's debug pages the linker can drop unused methods, a seventh of the binary.
RUN CGO_ENABLED=0 go build -tags grpcnotrace -trimpath -ldflags='-s -w' -o /tendril ./cmd/tendril

# The node speaks netlink itself, so the image needs no shell and no `ip`.
FROM scratch
COPY --from=build /tendril /usr/bin/tendril
# A model or a collector may be behind a public CA.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/bin
VOLUME /var/lib/tendril
ENTRYPOINT ["tendril"]
CMD ["run"]
