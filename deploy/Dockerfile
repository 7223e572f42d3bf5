# From the repository's root: docker build --file deploy/Dockerfile --tag infercanary .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bins && mkdir /state

# NVIDIA's runtime adds NVML, which needs glibc, so the image cannot be static.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/infercanary /source/target/release/infercanary-exporter /usr/local/bin/
COPY LICENSE /usr/share/doc/infercanary/
COPY --from=build --chown=65532:65532 /state /var/lib/infercanary
VOLUME /var/lib/infercanary
ENV XDG_STATE_HOME=/var/lib
ENV NVIDIA_DRIVER_CAPABILITIES=utility
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 10076
ENTRYPOINT ["/usr/local/bin/infercanary-exporter"]
CMD ["--config.file=/etc/infercanary/config.yaml", "--web.listen-address=:10076"]
