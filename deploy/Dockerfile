# From the root of the project: docker build --file deploy/Dockerfile --tag flakeline:0.1.0 .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --package flakeline-server --package flakeline \
    && mkdir /programs && cp target/release/flakeline-server target/release/flakeline /programs

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /programs /usr/local/bin
USER 65532:65532
ENV FLAKELINE_HTTP__LISTEN=0.0.0.0:7680
EXPOSE 7680
ENTRYPOINT ["flakeline-server"]
CMD ["all"]
