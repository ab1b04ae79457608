FROM rust:1.95-bookworm AS build
# Empty leaves out the EC2 provider, and halves the time to build.
ARG FEATURES=aws
# The commit that `tenon --version` names. The build cannot look it up, because .git is not in the context:
#   docker build --build-arg TENON_COMMIT="$(git rev-parse HEAD)" .
ARG TENON_COMMIT=
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/target \
    cargo install --locked --path . --features "$FEATURES" --target-dir /target --root /out

# Has the C library and the public certificate authorities, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/tenon /usr/local/bin/tenon
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["tenon"]
CMD ["serve"]
