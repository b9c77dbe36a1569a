FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION=devel
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOARCH=$TARGETARCH scripts/image-root.sh /out

FROM scratch
COPY --from=build /out/root/ /
# A new volume takes the owner of this directory.
COPY --from=build --chown=65532:65532 /out/state/ /var/lib/
USER 65532:65532
# A published port does not reach loopback.
ENV PATH=/usr/bin HOME=/tmp LITE_DATA_DIR=/var/lib/lite LITE_BIND_ADDRESS=0.0.0.0
VOLUME /var/lib/lite
EXPOSE 6443
HEALTHCHECK --interval=30s --timeout=10s --start-period=2m CMD ["/usr/bin/lite", "status"]
ENTRYPOINT ["/usr/bin/lite"]
CMD ["server"]
