# syntax=docker/dockerfile:1

# The versions are the Makefile's, which the tests run.
FROM scratch AS archives-amd64
ADD --checksum=sha256:97dbeb971be4ac4b27e3839976d9564c0fb35c6f3b1da89dd1e292d236af4096 \
    https://get.helm.sh/helm-v4.2.0-linux-amd64.tar.gz /helm.tar.gz
ADD --checksum=sha256:029a7f0f4e1932c52a0476cf02a0fd855c0bb85694b82c338fc648dcb53a819d \
    https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v5.8.1/kustomize_v5.8.1_linux_amd64.tar.gz /kustomize.tar.gz

FROM scratch AS archives-arm64
ADD --checksum=sha256:1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670 \
    https://get.helm.sh/helm-v4.2.0-linux-arm64.tar.gz /helm.tar.gz
ADD --checksum=sha256:0953ea3e476f66d6ddfcd911d750f5167b9365aa9491b2326398e289fef2c142 \
    https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v5.8.1/kustomize_v5.8.1_linux_arm64.tar.gz /kustomize.tar.gz

FROM archives-${TARGETARCH} AS archives

FROM python:3.11-slim AS build
ARG TARGETARCH
RUN python -m venv /opt/nodeopt
ENV PATH=/opt/nodeopt/bin:$PATH
WORKDIR /source
COPY --from=archives /helm.tar.gz /kustomize.tar.gz ./
RUN tar -xzf helm.tar.gz && tar -xzf kustomize.tar.gz \
    && install "linux-$TARGETARCH/helm" kustomize /opt/nodeopt/bin
COPY requirements.lock ./
RUN pip install --no-cache-dir --only-binary=:all: --requirement requirements.lock
# python-hcl2 caches its grammar in its own folder, which is read-only at run time.
RUN python -c "import hcl2; hcl2.loads('a = 1')"
COPY pyproject.toml app.yml README.md LICENSE ./
COPY bot bot
COPY renderers renderers
RUN pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
# git reads a mounted checkout, and the demo's. tini reaps the helm of a worker that was killed.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git tini \
    && rm -rf /var/lib/apt/lists/*
# The base image has no bytecode, and each worker would compile the standard library again.
RUN python -m compileall -q -x '/tests?/' /usr/local/lib/python3.11
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/nodeopt nodeopt
COPY --from=build /opt/nodeopt /opt/nodeopt
ENV PATH=/opt/nodeopt/bin:$PATH \
    NODEOPT_CONFIG=/etc/nodeopt/server.yml \
    NODEOPT_DATA_DIR=/var/lib/nodeopt \
    NODEOPT_HOST=0.0.0.0
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /var/lib/nodeopt
VOLUME /var/lib/nodeopt
EXPOSE 8080
ENTRYPOINT ["tini", "--", "nodeopt"]
CMD ["serve"]
