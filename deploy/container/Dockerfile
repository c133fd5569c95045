# From the top of the source tree: docker build --file deploy/container/Dockerfile --tag tandemq .
FROM debian:12-slim AS build
COPY . /source
RUN /source/deploy/package/build

FROM debian:12-slim
# The user is made before the package would make it, so that its number is known. A new volume takes over the
# owner of /var/lib/tandemq. The package's config files would only mislead: nothing here reads them.
RUN --mount=from=build,source=/source/build-package,target=/package \
    groupadd --gid 10001 tandemq && \
    useradd --uid 10001 --gid tandemq --home-dir /var/lib/tandemq --shell /usr/sbin/nologin tandemq && \
    install --directory --owner tandemq --group tandemq --mode 700 /var/lib/tandemq && \
    apt-get update && \
    apt-get install --yes --no-install-recommends /package/tandemq_*.deb ca-certificates libpq5 librabbitmq4 && \
    rm -rf /var/lib/apt/lists/* /etc/tandemq/*.conf
USER 10001:10001
VOLUME /var/lib/tandemq
# :: is every address of IPv4 and IPv6, or of IPv4 alone where the kernel has no IPv6.
ENV TANDEMQ_HOST=:: TANDEMQ_DATA=/var/lib/tandemq/data
EXPOSE 5672 7650 7651 8161 9876 10911 61613 61616
CMD ["tandemq-broker"]
