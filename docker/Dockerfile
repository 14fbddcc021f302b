# Build from the checkout's root: docker build -f docker/Dockerfile -t esstack .

# pytrec-eval-terrier has no wheel for ARM. Building it takes this image's compiler, and fetches trec_eval from GitHub.
FROM python:3.11-bookworm AS builder
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY mappings /source/mappings
COPY esstack /source/esstack
RUN python -m venv /opt/esstack \
    && /opt/esstack/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[serve]'

# The same Python and Debian as the builder's, so that what was compiled there runs here.
FROM python:3.11-slim-bookworm
COPY --from=builder /opt/esstack /opt/esstack
RUN useradd --create-home esstack && install --directory --owner esstack /data
USER esstack
WORKDIR /data
ENV PATH=/opt/esstack/bin:$PATH ESSTACK_HOME=/data/home HF_HOME=/data/hub
EXPOSE 8000
HEALTHCHECK --start-period=3m CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["esstack"]
