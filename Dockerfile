FROM rust:1.95-bookworm AS build
# --no-default-features leaves out SQL, and most of the build's time.
ARG CARGO_FLAGS=
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path crates/panewise --root /installed $CARGO_FLAGS \
    && mkdir /installed/data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /installed/bin/panewise /usr/local/bin/panewise
COPY --from=build --chown=65532:65532 /installed/data /data
USER 65532:65532
# Beyond loopback it starts only with a token, or with PANEWISE_NO_AUTH=true.
ENV PANEWISE_LISTEN=0.0.0.0:9480 PANEWISE_DATA_DIR=/data PANEWISE_LOG_FORMAT=json
VOLUME /data
EXPOSE 9480
ENTRYPOINT ["/usr/local/bin/panewise"]
CMD ["serve"]
