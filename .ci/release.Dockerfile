# The image of a release, around the static binaries that .ci/release has built. The Dockerfile at the top of the
# repository builds from source.

# .ci/release names a base with the public certificate authorities and no shell.
ARG BASE_IMAGE
FROM $BASE_IMAGE
ARG TARGETARCH
COPY $TARGETARCH/tenon /usr/local/bin/tenon
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/usr/local/bin/tenon"]
CMD ["serve"]
