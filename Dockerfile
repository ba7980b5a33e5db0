FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path kafka-adapter --root /usr/local

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin tourbillon \
    && install --directory --owner tourbillon /var/lib/tourbillon
COPY --from=build /usr/local/bin/tourbillon /usr/local/bin/

# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
ENV DATA_DIR=/var/lib/tourbillon HTTP_LISTEN=0.0.0.0:8080
VOLUME /var/lib/tourbillon
EXPOSE 8080
ENTRYPOINT ["tourbillon"]
CMD ["relay"]
