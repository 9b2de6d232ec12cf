# The builder image. Compilers come from the pinned toolchain, which is mounted read-only, so the
# base supplies only a shell, coreutils and a glibc of 2.28 or later.
# wheelbuilder sets BASE to the pin set's image, or to WHEELBUILDER_BASE_IMAGE.
ARG BASE=quay.io/pypa/manylinux_2_28_x86_64@sha256:0f9ea13290d1f6b5c77cffbade29e127b0b1905a240afa4d79a18f5276c1a08d
FROM ${BASE}

# Refuse an unfit base here, not in the middle of a build.
RUN set -eu; \
    for tool in bash env sed sort awk; do \
        command -v "$tool" >/dev/null || { echo "the base image lacks $tool" >&2; exit 1; }; \
    done; \
    minor="$(getconf GNU_LIBC_VERSION | sed 's/^glibc 2\.\([0-9]*\).*/\1/')"; \
    [ "$minor" -ge 28 ] || { echo "the base image needs glibc 2.28 or later" >&2; exit 1; }

LABEL org.opencontainers.image.title="wheelbuilder"
ENTRYPOINT []
CMD ["/bin/bash"]
