FROM python:3.11-slim AS build
RUN python -m venv /opt/nodeopt
WORKDIR /source
COPY requirements.lock ./
RUN /opt/nodeopt/bin/pip install --no-cache-dir --requirement requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY bot bot
COPY renderers renderers
RUN /opt/nodeopt/bin/pip install --no-cache-dir --no-deps .
# python-hcl2 caches its grammar in its own folder, which the server cannot write.
RUN /opt/nodeopt/bin/python -c "import hcl2; hcl2.loads('a = 1')"

FROM python:3.11-slim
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
ENTRYPOINT ["nodeopt"]
CMD ["serve"]
